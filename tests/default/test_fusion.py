import pytest

from cliptrace.core.match import Edits, Hit, Span
from cliptrace.methods.default import scale
from cliptrace.methods.default.fusion import fuse


def hit(media, start, end, offset=10, score=8, speed=1.0, alternatives=(), reference=1):
    spans = Span(start, end), Span(start + offset, end + offset)
    return Hit(reference, *spans, score, media, Edits(speed=speed), alternatives=alternatives)


def fused(*hits):
    rows = fuse(hits, chance=-1, sure=2)
    return sorted((h.media, *h.query_span, h.reference_span.start, h.score) for h in rows)


def test_sound_and_picture_on_one_line_add_up():
    both = fused(hit("audio", 0, 9, score=3), hit("video", 1, 10, offset=10.2))
    assert both == [("audio+video", 0, 10, 10, 12)]


def test_two_weak_media_make_one_sure_match():
    assert fused(hit("audio", 0, 9, score=1), hit("video", 0, 9, score=1))[0][-1] == 3


def test_a_weak_medium_does_not_widen_the_span():
    assert fused(hit("audio", 0, 20, score=0), hit("video", 5, 15))[0][1:3] == (5, 15)


@pytest.mark.parametrize("other", [hit("video", 0, 9, offset=30), hit("video", 0, 9, reference=2)])
def test_other_alignments_stay_apart(other):
    assert [row[0] for row in fused(hit("audio", 0, 9), other)] == ["audio", "video"]


def test_the_sound_corrects_the_time_of_a_slow_scene():
    assert fused(hit("audio", 0, 9), hit("video", 0, 9, offset=11.5, score=20)) == [
        ("audio+video", 0, 9, 10, 29)
    ]


def test_a_still_picture_follows_the_sound():
    still = hit("video", 0, 9, offset=50, score=20, speed=None)
    assert fused(hit("audio", 0, 9), still) == [("audio+video", 0, 9, 10, 29)]


def test_looping_sound_follows_the_picture():
    loop = hit("audio", 0, 9, offset=40, score=20, alternatives=(-30,))
    assert fused(loop, hit("video", 0, 9)) == [("audio+video", 0, 9, 10, 29)]


def test_a_few_shared_seconds_do_not_make_a_shared_song_a_full_copy():
    rows = fused(hit("audio", 0, 180, score=99), hit("video", 20, 25))
    assert rows == [("audio", 0, 180, 10, 99), ("video", 20, 25, 30, 8)]


def test_two_tracks_with_the_same_copy_give_one_row():
    assert fused(hit("audio", 0, 9), hit("audio", 0, 9, score=5)) == [("audio", 0, 9, 10, 8)]


def test_the_threshold_rises_with_the_index():
    hours = [0.01, 1, 1000]
    assert [scale.threshold("nofa", h) for h in hours] == pytest.approx([2, 2, 5])
    assert [scale.threshold("balanced", h) for h in hours] == pytest.approx([0, 0, 3])
