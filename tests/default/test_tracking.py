"""From the support along alignments to copies."""

import numpy as np
import pytest

from cliptrace.matching.tracking import AlignmentTrack, Tracker
from cliptrace.methods.default.audio.score import RULES

CELL_S = 0.064


def line(offset, *stretches):
    """Each stretch is its seconds and its support per cell."""
    support = np.concatenate([np.full(round(s / CELL_S), level) for s, level in stretches])
    at = np.arange(len(support)) * CELL_S
    times = at, at + CELL_S, at + offset, at + offset + CELL_S
    return AlignmentTrack(1, 1, np.column_stack([*times, support, 0 * at, 0 * at]), None)


def copies(*tracks):
    tracker = Tracker(RULES)
    tracker.update(tracks, 0, 99, lambda _: (), None)
    return np.array(sorted((*c.query_span, c.reference_span.start) for c in tracker.copies()))


def test_a_faint_repeat_does_not_paper_over_a_hole():
    true = line(60, (5, 0.83), (1.6, -0.12), (5, 0.83))
    repeat = line(30, (5, 0.5), (1.6, -0.12), (5, 0.5))
    assert copies(true, repeat) == pytest.approx(np.array([(0, 5, 60), (6.6, 11.6, 66.6)]), abs=0.1)


@pytest.mark.parametrize(("gap_s", "pieces"), [(2, 1), (5, 2)])
def test_a_copy_under_a_voice_may_drop_out_briefly(gap_s, pieces):
    assert len(copies(line(0, (9, 0.35), (gap_s, -0.08), (9, 0.35)))) == pieces


def test_another_ending_is_not_added_to_a_copy():
    assert copies(line(0, (9, 0.83), (1.4, -0.03))) == pytest.approx(np.array([(0, 9, 0)]), abs=0.1)
