"""Everything that is found out about two picture tracks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from cliptrace.comparison.findings import Findings, Piece
from cliptrace.comparison.path import Run, chunks, piece_of
from cliptrace.comparison.picture import detail, geometry, timing
from cliptrace.comparison.picture.frames import HEIGHT, MAX_HOLD_S, WIDTH, Still
from cliptrace.comparison.picture.marks import Inspector
from cliptrace.comparison.picture.pair import distance
from cliptrace.comparison.picture.patches import Patch
from cliptrace.comparison.picture.survey import survey
from cliptrace.comparison.results import Region
from cliptrace.comparison.sketch import Sketch
from cliptrace.core.arrays import Bytes, Ints
from cliptrace.media.closeup import pictures_at

MIN_STILLS, FETCHED_STILLS = 3, 5
MIN_CELL_PIXELS = 2.0
"""With fewer pixels across a cell, a thumbnail shows how its picture was scaled."""
LARGE_PIXELS = 600
"""From this width on, a thumbnail hides print that can be read."""
MIN_SUSPECTS, SUSPECT_S = 3, 120.0
"""So many suspects are read again in full, and one more for each so many seconds."""
MORE_BITS = 1.6


class PictureComparison:
    """Aligns when made. `finish` looks closely at what both have."""

    def __init__(self, stack: ExitStack, a: Sketch, b: Sketch, guide: Sequence[Piece]) -> None:
        assert a.frames
        assert b.frames
        self._sketches, self._whole = (a, b), (a.frames, b.frames)
        self._a, self._b = self._whole
        found = survey(*self._whole)
        self._placement = geometry.place(*self._whole, found, guide)
        if self._placement:
            # The frames that were paired by a first guess allow a better one.
            with ExitStack() as trial:
                found = survey(*geometry.viewed(trial, self._placement))
            self._placement = geometry.refine(self._placement, found.a, found.b)
            self._placement = self._placement if self._placement.possible else None
        if self._placement:
            self._a, self._b = geometry.viewed(stack, self._placement)
            found = survey(self._a, self._b)
        self._pair, self._runs = timing.align(self._a, self._b, found, guide)
        self.speed = self._pair.speed ** (-1 if self._pair.swapped else 1)

    @property
    def pieces(self) -> list[Piece]:
        pieces = (piece_of(self._pair, run) for run in self._runs)
        turned = (piece.swapped if self._pair.swapped else piece for piece in pieces)
        return sorted((p for p in turned if p.a.seconds and p.b.seconds), key=lambda p: p.b)

    @property
    def common(self) -> tuple[Region, Region] | None:
        return self._placement.regions if self._placement and self._runs else None

    def finish(self) -> Findings:
        a, b = self._whole
        frame_s = max(a.frame_s, b.frame_s)
        slack_s = 2 * self._pair.reach_s + frame_s / 2
        # Where the sound starts first, the first frame is held until the second is due.
        edge_s = slack_s + max(frame_s, *(min(MAX_HOLD_S, f.edges[1]) for f in (a, b)))
        findings = Findings(
            self.pieces, (a.seconds, b.seconds), (a.blank, b.blank), slack_s, edge_s
        )
        if not findings.pieces:
            return findings
        small = any(min(f.size[0] / WIDTH, f.size[1] / HEIGHT) < MIN_CELL_PIXELS for f in (a, b))
        soft = self._placement is not None or (small and a.size != b.size)
        large = not (soft or self._pair.loose) and min(max(a.size), max(b.size)) >= LARGE_PIXELS
        inspector = Inspector(self._a, self._b, loose=self._pair.loose, soft=soft, large=large)
        couples = sorted(map(self._couples, self._runs), key=lambda two: two[1][0])
        inspector.inspect(couples)
        in_a, in_b = np.concatenate(couples, axis=1)
        inspector.patches.extend(self._confirmed(inspector.suspects, in_a, in_b))
        geometry.describe(self._placement, a, b, findings)
        inspector.report(findings, self._placement)
        if self.speed != 1:
            findings.mark_all(f"speed x{self.speed:.3f}")
            findings.assets.both("its own speed")
        if self._pair.loose:
            timing.judge_rates(self._pair, couples, findings)
        spectra = detail.measure(self._stills(in_a, in_b, inspector))
        detail.judge(spectra, self._lavish(), findings.assets)
        inspector.report_sharper(findings.assets)
        return findings

    def _confirmed(self, suspects: list[Patch], in_a: Ints, in_b: Ints) -> Iterator[Patch]:
        """The likeliest suspects are read again, one at a time, and judged by their pixels."""
        count = MIN_SUSPECTS + int(self._b.seconds / SUSPECT_S)
        for patch in sorted(suspects, key=lambda patch: -patch.sums[2])[:count]:
            place = min(
                len(in_b) - 1, int(np.searchsorted(in_b, self._b.at(np.array(sum(patch.span) / 2))))
            )
            fetched = (
                self._fetch(side, n[place : place + 1]) for side, n in enumerate((in_a, in_b))
            )
            images = [still.luma() for stills in fetched for still in stills.values()]
            if len(images) == 2 and patch.shows_in(*images):
                yield patch

    def _lavish(self) -> int | None:
        codings = [sketch.picture_coding for sketch in self._sketches]
        a, b = (c.size / f.seconds for c, f in zip(codings, self._whole, strict=True))
        same_codec = codings[0].codec == codings[1].codec
        return int(b > a) if same_codec and max(a, b) > MORE_BITS * min(a, b) else None

    def _couples(self, run: Run) -> tuple[Ints, Ints]:
        """The frames of A and of B that show the same, without the query's repeats."""
        pair = self._pair
        found = [pair.partners(run.offset, *steps) for steps in chunks(pair, run)]
        ours, theirs = np.arange(run.first, run.last), np.maximum.accumulate(np.concatenate(found))
        if pair.loose and (fresh := ~pair.query.held[ours]).any():
            ours, theirs = ours[fresh], theirs[fresh]
        return (ours, theirs) if self._pair.swapped else (theirs, ours)

    def _stills(
        self, in_a: Ints, in_b: Ints, inspector: Inspector
    ) -> Iterator[tuple[Bytes, Bytes, Sequence[Region]]]:
        """Whole frames that show the same: those caught in passing, or else a few read again."""
        pairs = [] if self._placement else list(self._caught(in_a, in_b))
        if (
            len(pairs) < min(MIN_STILLS, *(len(sketch.stills) for sketch in self._sketches))
            or not pairs
        ):
            some = np.unique(
                ((np.arange(FETCHED_STILLS) + 0.5) / FETCHED_STILLS * len(in_a)).astype(int)
            )
            ours, theirs = self._fetch(0, in_a[some]), self._fetch(1, in_b[some])
            numbers = zip(in_a[some].tolist(), in_b[some].tolist(), strict=True)
            pairs = [(ours[m], theirs[n]) for m, n in numbers if m in ours and n in theirs]
        for one, other in pairs:
            images = [one.luma(), other.luma()]
            for side, view in enumerate(self._placement.views if self._placement else ()):
                extent = np.linalg.norm(np.diag(images[side].shape[::-1]) @ view[:2, :2], axis=0)
                width, height = np.maximum(8, np.rint(extent)).astype(int).tolist()
                images[side] = geometry.warp(images[side][None], view, (width, height))[0]
            yield images[0], images[1], inspector.regions_at(float(self._b.middles[other.number]))

    def _caught(self, in_a: Ints, in_b: Ints) -> Iterator[tuple[Still, Still]]:
        for one, other in zip(*(sketch.stills for sketch in self._sketches), strict=False):
            if (places := np.flatnonzero((in_a == one.number) | (in_b == other.number))).size:
                ours = self._a.signatures.pick(np.array([one.number, in_a[places[0]]]))
                theirs = self._b.signatures.pick(np.array([other.number, in_b[places[0]]]))
                caught, aligned = (distance(*two)[0] for two in zip(ours, theirs, strict=True))
                if caught <= min(1.2 * aligned + 0.05, 3 * self._pair.noise.distance + 0.5):
                    yield one, other

    def _fetch(self, side: int, numbers: Ints) -> dict[int, Still]:
        wanted = np.unique(numbers).tolist()
        pictures = pictures_at(
            self._sketches[side].path, self._whole[side].middles[wanted].tolist()
        )
        return {n: Still(n, picture.planes()) for n, picture in zip(wanted, pictures, strict=False)}
