"""The one mapping between a query's time and a reference's."""

from typing import Any, NamedTuple, Self


class Alignment(NamedTuple):
    """Reference time = `reference` + `speed` * (query time - `query`).

    Both times are in one unit, such as seconds or frames, and may be numbers or arrays.
    """

    query: float
    reference: float
    speed: float = 1.0

    @classmethod
    def through(cls, query_span: tuple[float, float], reference_span: tuple[float, float]) -> Self:
        """The alignment that lays one range exactly on the other."""
        (query, query_end), (reference, reference_end) = query_span, reference_span
        return cls(query, reference, (reference_end - reference) / (query_end - query))

    def to_reference(self, time: Any) -> Any:
        return self.reference + self.speed * (time - self.query)

    def to_query(self, time: Any) -> Any:
        return self.query + (time - self.reference) / self.speed

    def centred(self, time: float) -> Alignment:
        """The same line, pivoting on another moment of the query."""
        return Alignment(time, self.to_reference(time), self.speed)

    def delayed(self, delay: float) -> Alignment:
        """The alignment of a copy that comes this much later in the query."""
        return Alignment(self.query + delay, self.reference, self.speed)

    def apart(self, other: Alignment, time: float) -> float:
        """How much later in the reference this alignment is than the other, at a query time."""
        return float(self.to_reference(time) - other.to_reference(time))
