"""Sets of time ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from cliptrace.match import Span


class Union:
    """The seconds that some spans cover."""

    __slots__ = ("_edges",)

    def __init__(self) -> None:
        self._edges: list[float] = []  # start, end, start, end, ... in order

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


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of the union."""
    return sum(map(Union().add, spans))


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
