from dataclasses import replace

import numpy as np
import pytest

from cliptrace.core.intervals import Union
from cliptrace.core.match import Edits, Evidence, Hit, Span
from cliptrace.methods.default import scale
from cliptrace.methods.default.fusion import Fusion


def hit(media, start, end, offset=10, score=8, speed=1.0, alternatives=(), reference=1):
    spans = Span(start, end), Span(start + offset, end + offset)
    return Hit(reference, *spans, score, media, Edits(speed=speed), alternatives=alternatives)


def fused(*hits, recurs=False):
    rows = Fusion(-1, 2, lambda picture, shift: recurs)(hits)
    return sorted((h.media, *h.query_span, h.reference_span.start, h.score) for h in rows)


def test_sound_and_picture_on_one_line_add_up():
    both = fused(hit("audio", 0, 9, score=3), hit("video", 1, 10, offset=10.2))
    assert both == [("audio+video", 0, 10, 10, 12)]


def test_two_weak_media_make_one_sure_match():
    assert fused(hit("audio", 0, 9, score=1), hit("video", 0, 9, score=1))[0][-1] == 3


def test_a_weak_medium_does_not_widen_the_span():
    rows = fused(hit("audio", 0, 20, score=0), hit("video", 5, 15))
    assert [row[:3] for row in rows if row[-1] >= 2] == [("audio+video", 5, 15)]


@pytest.mark.parametrize("score", [1, 50])
def test_a_row_splits_where_one_medium_stops(score):
    rows = fused(hit("audio", 0, 600, score=900), hit("video", 0, 301, score=score))
    assert [row[:4] for row in rows] == [("audio", 301, 600, 311), ("audio+video", 0, 301, 10)]


@pytest.mark.parametrize(("support", "rows"), [(0.83, 2), (0.35, 1)], ids=["clean", "talked-over"])
def test_only_faint_sound_may_drop_out_before_the_picture_ends(support, rows):
    sound = replace(hit("audio", 0, 17), evidence=(Evidence("audio", Span(0, 17), (support,)),))
    assert len(fused(sound, hit("video", 0, 20))) == rows


def test_a_still_that_was_not_tried_at_the_place_of_the_sound_is_undecided():
    hits = hit("audio", 0, 9, score=30), hit("video", 0, 9, offset=50, speed=None)
    sound, _ = Fusion(-1, 2, lambda picture, shift: False)(hits)
    assert (sound.media, sound.undecided) == ("audio", True)


def test_holes_in_either_medium_leave_the_other():
    sounds = hit("audio", 0, 20), hit("audio", 25, 60)
    pictures = hit("video", 0, 40), hit("video", 44, 60)
    assert [row[:3] for row in fused(*sounds, *pictures)] == [
        ("audio", 40, 44),
        *(("audio+video", *span) for span in ((0, 20), (25, 40), (44, 60))),
        ("video", 20, 25),
    ]


def test_a_weak_moment_leaves_it_undecided_whether_the_picture_differs():
    sound, picture = Fusion(-1, 2, None)([hit("audio", 0, 30), hit("video", 4, 7, score=0)])
    assert (sound.media, sound.query_span, sound.undecided) == ("audio", (0, 30), True)
    assert picture.media == "video"


@pytest.mark.parametrize("seed", range(30))
def test_each_medium_is_claimed_for_its_own_seconds(seed):
    rng = np.random.default_rng(seed)
    edges = {medium: rng.uniform(2, 20, 8).cumsum().reshape(-1, 2) for medium in ("audio", "video")}
    rows = fused(*(hit(m, *span, score=rng.uniform(3, 40)) for m in edges for span in edges[m]))
    for medium, spans in edges.items():
        claimed = Union(row[1:3] for row in rows if medium in row[0])
        assert not any(claimed.gaps(Span(a + 1e-6, b - 1e-6)) for a, b in spans)
        assert not any(Union(spans + np.array([-1.2, 1.2])).gaps(span) for span in claimed)
    assert all(row[-1] >= 2 for row in rows)


@pytest.mark.parametrize("other", [hit("video", 0, 9, offset=30), hit("video", 0, 9, reference=2)])
def test_other_alignments_stay_apart(other):
    assert [row[0] for row in fused(hit("audio", 0, 9), other)] == ["audio", "video"]


def test_the_sound_corrects_the_time_of_a_slow_scene():
    assert fused(hit("audio", 0, 9), hit("video", 0, 9, offset=11.5, score=20), recurs=True) == [
        ("audio+video", 0, 9, 10, 29)
    ]


def test_a_still_picture_follows_the_sound_only_to_the_same_picture():
    still = hit("video", 0, 9, offset=50, score=20, speed=None)
    assert fused(hit("audio", 0, 9), still, recurs=True) == [("audio+video", 0, 9, 10, 29)]
    assert [row[0] for row in fused(hit("audio", 0, 9), still)] == ["audio", "video"]


def test_looping_sound_follows_the_picture():
    loop = hit("audio", 0, 9, offset=40, score=20, alternatives=(-30,))
    assert fused(loop, hit("video", 0, 9)) == [("audio+video", 0, 9, 10, 29)]


def test_a_few_shared_seconds_do_not_make_a_shared_song_a_full_copy():
    rows = fused(hit("audio", 0, 180, score=99), hit("video", 20, 25))
    assert [row[:3] for row in rows] == [
        ("audio", 0, 20),
        ("audio", 25, 180),
        ("audio+video", 20, 25),
    ]


def test_two_tracks_with_the_same_copy_give_one_row():
    assert fused(hit("audio", 0, 9), hit("audio", 0, 9, score=5)) == [("audio", 0, 9, 10, 8)]


def test_the_threshold_rises_with_the_index():
    hours = [0.01, 1, 1000]
    assert [scale.threshold("nofa", h) for h in hours] == pytest.approx([2, 2, 5])
    assert [scale.threshold("balanced", h) for h in hours] == pytest.approx([0, 0, 3])
