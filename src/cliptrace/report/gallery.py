"""Frames and spectrograms of matches, side by side."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cliptrace.core.errors import MediaError
from cliptrace.core.match import Match, Span
from cliptrace.files.formats import clock
from cliptrace.report.exhibits import JOB, Exhibits, Wish
from cliptrace.report.figures import between
from cliptrace.report.markup import tag
from cliptrace.report.outline import outline
from cliptrace.workers.pool import OnProgress, Pool

FRAMES = {"audio": 0, "video": 4, "audio+video": 3}
SPECTROGRAM_S = 8.0


class Source(NamedTuple):
    path: str
    sha256: str | None
    """None for a query that is not a reference."""


type Sources = tuple[Source, Source]
"""A match's query and reference."""


class Gallery:
    """Say which matches to `illustrate`, `gather` their pictures, and then draw them."""

    def __init__(self, folder: Path, names: Mapping[str, str], frames: int | None = None) -> None:
        self.exhibits: dict[Source, Exhibits] = {}
        self._folder, self._names, self._frames = folder, names, frames
        self._wanted: dict[Source, list[Wish]] = {}

    def measure(self, source: Source) -> None:
        """Get a file's hash and length, even without pictures."""
        self._wanted.setdefault(source, [])

    def want(self, source: Source, wishes: Iterable[Wish]) -> None:
        self._wanted.setdefault(source, []).extend(wishes)

    def illustrate(self, match: Match, sources: Sources) -> None:
        for side, source in enumerate(sources):
            self.want(source, (pair[side] for pair in self._wishes(match)))

    def gather(self, pool: Pool, progress: OnProgress | None) -> None:
        work = {
            source: pool.submit(JOB, source.path, self._folder, source.sha256, wishes)
            for source, wishes in self._wanted.items()
        }
        for done, (source, future) in enumerate(work.items(), 1):
            try:
                self.exhibits[source] = future.result()
            except MediaError as error:
                self.exhibits[source] = Exhibits(problem=error.cause)
            if progress:
                progress(done / len(work))

    def pictures(
        self, match: Match, sources: Sources, *, swapped: bool = False, outlined: bool = True
    ) -> Iterator[Element]:
        """The query is on the left, unless `swapped`."""
        for wishes in self._wishes(match):
            sides = []
            for source, wish, on_reference in zip(sources, wishes, (False, True), strict=True):
                drawn = outlined and not wish.sound
                region = outline(match, on_reference=on_reference) if drawn else None
                sides.append(self.picture(source, wish, region))
            yield tag("div.pair", sides[::-1] if swapped else sides)

    def picture(self, source: Source, wish: Wish, region: Element | None) -> Element:
        found = self.exhibits[source]
        when = between(wish.span) if wish.sound else clock(wish.span.start)
        caption = f"{self._names[source.path]} \u00b7 {when}"
        kind = "figure.sound" if wish.sound else "figure"
        if (jpeg := found.jpegs.get(wish)) is None:
            why = "Cannot be decoded here" if found.online else "The file is offline"
            return tag(kind, tag("div.absent", why), tag("figcaption", caption))
        if not found.online:
            caption += " \u00b7 stored thumbnail"
        image = tag("img", alt=f"{'Spectrogram' if wish.sound else 'Frame'} of {caption}")
        image.set("src", f"data:image/jpeg;base64,{b64encode(jpeg).decode()}")
        return tag(kind, tag("div.frame", image, region), tag("figcaption", caption))

    def _wishes(self, match: Match) -> list[tuple[Wish, Wish]]:
        """Corresponding moments of query and reference."""

        def both(start: float, end: float, *, sound: bool) -> tuple[Wish, Wish]:
            query, reference = (
                Wish(Span(s.start + start * s.seconds, s.start + end * s.seconds), sound)
                for s in (match.query_span, match.reference_span)
            )
            return query, reference

        count = FRAMES[match.media] and (self._frames or FRAMES[match.media])
        pairs = [both((i + 0.5) / count, (i + 0.5) / count, sound=False) for i in range(count)]
        if "audio" in match.media:
            half = SPECTROGRAM_S / max(SPECTROGRAM_S, match.query_span.seconds) / 2
            pairs.append(both(0.5 - half, 0.5 + half, sound=True))
        return pairs
