"""Verify a placement frame by frame: find its lines in time, and the evidence along them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cliptrace.core.alignment import Alignment
from cliptrace.core.arrays import Array, Bools, Doubles, Floats
from cliptrace.matching.crowds import Verified
from cliptrace.matching.extents import runs
from cliptrace.matching.proposals import Proposal
from cliptrace.matching.tracking import REFERENCE_END, REFERENCE_START, SUPPORT, AlignmentTrack
from cliptrace.methods.default.video import score
from cliptrace.methods.default.video.fingerprint import THUMBNAILS
from cliptrace.methods.default.video.gate import REACH, Gate
from cliptrace.methods.default.video.geometry import is_plausible, oddness, project, rectangle
from cliptrace.methods.default.video.insets import WHOLE, Box
from cliptrace.methods.default.video.lines import Comparison, Line, Stretch, track
from cliptrace.methods.default.video.propose import Placement, Placer
from cliptrace.methods.default.video.settings import SCORING, VERIFYING
from cliptrace.methods.default.video.thumbnails import (
    CELLS,
    CENTRES,
    HEIGHT,
    RATE,
    WIDTH,
    is_test_card,
    motion,
    paired,
    texture,
)
from cliptrace.methods.default.video.warp import IntegralImages
from cliptrace.protocol import Fingerprint, IndexReader


class Pose(NamedTuple):
    """An alignment in frames, seen through a geometry."""

    geometry: Doubles
    alignment: Alignment
    inliers: int = 0
    settled: bool = False
    """Whether the line is exact, because it was followed in the window before."""
    aspect: float = 1.0
    """The shape of the query's picture."""


class VideoVerifier:
    """Tests placements against one window, whose first frame is at frame `origin`.

    `boxes` are the rectangles seen in the window. Each may hold a copy, or cover part of one.
    """

    def __init__(
        self,
        index: IndexReader,
        images: IntegralImages,
        origin: int,
        aspect: float,
        boxes: Sequence[Box],
    ) -> None:
        self._index, self._images, self._origin, self._aspect = index, images, origin, aspect
        self._boxes = boxes
        self._usual = np.array(
            [
                rectangle(*sides)
                for a, top, b, bottom in (WHOLE, *boxes)
                for sides in ((a, top, b, bottom), (b, top, a, bottom))
            ]
        )
        self._explained: dict[int, Bools] = defaultdict(lambda: np.zeros(len(images), np.bool_))
        self.tracks: list[AlignmentTrack[Pose]] = []
        self.verified = Verified()

    def test(self, stored: Fingerprint, proposal: Proposal[Placer], rank: int) -> bool:
        """True at once if the fingerprint has been found over nearly all of these frames."""
        known = self._explained.get(stored.id)
        span = slice(proposal.start - self._origin, proposal.stop + 1 - self._origin)
        if known is not None and known[span].mean() > VERIFYING.explained_share:
            return True
        placement = proposal.guess(rank)
        return placement is not None and self._admit(stored, placement)

    def _admit(self, stored: Fingerprint, placement: Placement) -> bool:
        """Follow a placement, if the frames around it are alike. True if that explains more."""
        known = self._explained[stored.id].sum()
        first, pixels = self._fetch(
            stored, placement.reference_frame - REACH, placement.reference_frame + REACH + 1
        )
        query_row, column = placement.query_frame - self._origin, placement.reference_frame - first
        if column < len(pixels) and is_plausible(placement.geometry, self._aspect):
            gate = Gate(self._images, texture(pixels), query_row, self._aspect)
            if found := gate.admit(placement.geometry, column, placement.inliers, self._usual):
                alignment = Alignment(placement.query_frame, first + found.column)
                self.follow(stored, Pose(found.geometry, alignment, placement.inliers))
        return bool(self._explained[stored.id].sum() > known)

    def follow(self, stored: Fingerprint, state: Pose) -> None:
        """Follow every line that a pose's geometry reveals near its own."""
        pose, frames = state, len(self._images)
        slack = VERIFYING.slack_frames + frames // VERIFYING.slack_divisor
        low, high = pose.alignment.to_reference(np.array([0, frames]) + self._origin)
        first, pixels = self._fetch(stored, int(low) - slack, int(high) + slack)
        if not len(pixels) or not is_plausible(pose.geometry, self._aspect):
            return
        reference = Stretch(texture(pixels) * ~is_test_card(pixels)[:, None], motion(pixels))
        explained = self._explained[stored.id]
        skipped = explained.copy()
        own = round(low - first) if pose.settled else None
        comparison, line = self._settle(pose.geometry, reference, skipped, own)
        for attempt in range(VERIFYING.lines):
            if line.total < VERIFYING.least_totals[attempt > 0]:
                return
            line, cells = self._cells(comparison, line, reference, pose.inliers)
            times = cells[:, REFERENCE_START : REFERENCE_END + 1]
            times[:] = (times + first / RATE).clip(0, stored.frames / RATE)
            _, offset, speed = line.alignment
            alignment = Alignment(self._origin, offset + first, speed)
            settled = Pose(comparison.geometry, alignment, pose.inliers, True, self._aspect)
            self.tracks.append(AlignmentTrack(stored.reference, stored.id, cells, settled))
            support = cells[:, SUPPORT].astype(np.float32)
            found = runs(support, score.RULES.drop, score.RULES.least_support)
            for start, stop, _ in found:
                rows = line.rows[start:stop]
                skipped[rows] = True
                if score.score(cells[start:stop]) > VERIFYING.explained:
                    explained[rows] = True
                    self.verified.add(stored.id, *(rows[[0, -1]] + self._origin).tolist())
            if not explained.any() or not found or skipped.mean() > VERIFYING.done_share:
                return
            line = comparison.best_line(skipped)

    def _settle(
        self, geometry: Doubles, reference: Stretch, skipped: Bools, own: int | None
    ) -> tuple[Comparison, Line]:
        """Improve the geometry along the best line, and the line under that geometry, in turn."""
        comparison = Comparison(self._images, geometry, reference)
        line = comparison.best_line(skipped, own)
        for _ in range(VERIFYING.rounds):
            if line.total < VERIFYING.least_totals[0]:
                break
            spread = np.linspace(line.run.start, line.run.stop - 1, VERIFYING.sampled_frames)
            few = np.unique(spread.astype(np.int64))
            rows, columns = line.rows[few], line.columns[few]
            wanted = reference.textures[columns]
            better = self._images.improve(rows, comparison.geometry, wanted, VERIFYING.steps)
            seen = self._images.thumbnails(rows, better)
            correlation = paired(texture(seen), wanted, ~np.isnan(seen))[0]
            gain = (correlation - comparison.correlation[rows, columns]).mean()
            if gain < VERIFYING.least_gain or not is_plausible(better, self._aspect):
                break
            comparison = Comparison(self._images, better, reference)
            line = comparison.best_line(skipped, own)
            if gain < VERIFYING.settled_gain:
                break
        return comparison, line

    def _cells(
        self, comparison: Comparison, line: Line, reference: Stretch, inliers: int
    ) -> tuple[Line, Doubles]:
        """The evidence along a line. Reference times count from the first thumbnail fetched."""
        geometry, seen = comparison.geometry, comparison.seen[line.rows]
        correlation = comparison.correlation[line.rows, line.columns]
        cost = SCORING.odd_cost * oddness(geometry, self._aspect)
        percentile, bar = VERIFYING.tracking_below
        moves = (
            inliers >= VERIFYING.tracking_inliers and np.percentile(correlation, percentile) < bar
        )
        if moves and (tracked := track(self._images, comparison, line, reference, correlation)):
            (line, seen), cost = tracked, cost + SCORING.tracking_cost
            outdone = np.zeros(len(seen), np.bool_)
        else:
            outdone = comparison.outdone(line)
        textures, motions = reference.at(line.columns)
        seen[:, self._covered(geometry, seen[line.run], textures[line.run])] = np.nan
        measured = score.measure(seen, textures, motions, line.run)
        support = score.support(measured, float(np.median(measured[line.run, 0])))
        support[outdone] = -1
        edges = np.append(line.rows, line.rows[-1] + 1)
        times = (edges + self._origin) / RATE
        along = (line.alignment.to_reference(edges - 0.5) + 0.5) / RATE
        cost += SCORING.speed_cost * (line.alignment.speed != 1)
        constants = np.tile((inliers, cost), (len(seen), 1))
        columns = times[:-1], times[1:], along[:-1], along[1:], support, measured, constants
        return line, np.column_stack(columns)

    def _covered(self, geometry: Doubles, seen: Floats, textures: Floats) -> Bools:
        """The cells under boxes in which nothing of the reference shows."""
        covered = np.zeros(CELLS, np.bool_)
        ours, places = texture(seen), project(geometry, CENTRES)
        both, power = (ours * textures).sum(axis=0), (ours**2 + textures**2).sum(axis=0) / 2
        reach = VERIFYING.cover_reach * np.ptp(places, axis=0) / (WIDTH, HEIGHT)
        for box in self._boxes:
            under = ((places > box[:2] - reach) & (places < box[2:] + reach)).all(axis=1)
            hidden = both[under].sum() < VERIFYING.cover_correlation * power[under].sum()
            if hidden and (covered | under).mean() < VERIFYING.max_covered:
                covered |= under
        return covered

    def _fetch(self, stored: Fingerprint, start: int, stop: int) -> tuple[int, Array]:
        pixels = self._index.rows(THUMBNAILS, stored.id, start, stop)["pixels"]
        return max(0, start), pixels
