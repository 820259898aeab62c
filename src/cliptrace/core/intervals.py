"""Sets of time ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from cliptrace.core.match import Span


class Union:
    """The seconds that some spans cover."""

    __slots__ = ("_edges",)

    def __init__(self, spans: Iterable[tuple[float, float]] = ()) -> None:
        self._edges: list[float] = []  # start, end, start, end, ... in order
        self.update(spans)

    def __iter__(self) -> Iterator[Span]:
        """Its separate spans, in order."""
        return map(Span, self._edges[::2], self._edges[1::2], strict=True)

    @property
    def seconds(self) -> float:
        return sum(span.seconds for span in self)

    def within(self, span: Span) -> list[Span]:
        """The parts of a span that are covered."""
        return self._parts(span, covered=True)

    def gaps(self, span: Span) -> list[Span]:
        """The parts of a span that are not."""
        return self._parts(span, covered=False)

    def overlap(self, span: Span) -> float:
        """How many of a span's seconds are covered."""
        return sum(part.seconds for part in self.within(span))

    def add(self, span: tuple[float, float]) -> float:
        """Cover a span. Returns how many of its seconds are new."""
        start, end = span
        if end <= start:
            return 0.0
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        low, high = low - low % 2, high + high % 2
        held = 0.0
        if touched := self._edges[low:high]:
            start, end = min(start, touched[0]), max(end, touched[-1])
            held = sum(touched[1::2]) - sum(touched[::2])
        self._edges[low:high] = start, end
        return end - start - held

    def update(self, spans: Iterable[tuple[float, float]]) -> None:
        for span in spans:
            self.add(span)

    def _parts(self, span: Span, *, covered: bool) -> list[Span]:
        low, high = bisect_right(self._edges, span.start), bisect_left(self._edges, span.end)
        edges = [span.start, *self._edges[low:high], span.end]
        parts = list(map(Span, edges, edges[1:], strict=False))[(low + covered) % 2 :: 2]
        return [part for part in parts if part.start < part.end]


def overlapping(left: Sequence[Span], right: Sequence[Span]) -> Iterator[tuple[int, int]]:
    """The places of every two spans that share some time, without trying all pairs."""
    sides = left, right
    starts = sorted(
        (span, side, place)
        for side, spans in enumerate(sides)
        for place, span in enumerate(spans)
        if span.start < span.end
    )
    running: list[list[int]] = [[], []]
    for span, side, place in starts:
        others = sides[1 - side]
        running[1 - side] = [i for i in running[1 - side] if others[i].end > span.start]
        for other in running[1 - side]:
            yield (other, place) if side else (place, other)
        running[side].append(place)


def crowded(spans: Sequence[Span]) -> set[int]:
    """The places of the spans that overlap another."""
    found: set[int] = set()
    furthest = None
    for place in sorted(range(len(spans)), key=spans.__getitem__):
        if furthest is not None and spans[furthest].overlap(spans[place]) > 0:
            found.update((furthest, place))
        if furthest is None or spans[place].end > spans[furthest].end:
            furthest = place
    return found
