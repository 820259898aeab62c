import numpy as np
import pytest
from scipy.special import expit

from cliptrace import Options, Span, training
from cliptrace.core.match import Hit
from cliptrace.methods.papers.crim import audio as crim_audio
from cliptrace.methods.papers.crim import fused as crim
from cliptrace.methods.papers.late_fusion import join_fragments, pair_media
from cliptrace.methods.papers.words import audio as words_audio
from cliptrace.methods.papers.words import fused as words
from cliptrace.methods.papers.words import video as words_video


def hit(reference, start, end, score, media="audio", offset=100):
    return Hit(reference, Span(start, end), Span(start + offset, end + offset), score, media)


def test_fragments_join_only_along_one_alignment():
    apart = [hit(1, 40, 50, 7, offset=20), hit(1, 80, 90, 9), hit(2, 32, 40, 3)]
    joined = join_fragments([hit(1, 20, 32, 50), hit(1, 32, 40, 30), *apart])
    assert set(joined) == {hit(1, 20, 40, 80), *apart}


def test_the_pool_keeps_the_best_of_overlapping_hits():
    hits = [hit(1, 0, 10, 50), hit(1, 1, 10, 70), hit(2, 0, 10, 60)]
    assert set(crim_audio.POOL.fuse(hits, None, Options())) == set(hits[1:])


def test_both_media_are_claimed_only_where_both_match():
    hits = [hit(1, 0, 600, 6000), hit(1, 0, 301, 100, "video")]
    pairs = [(*p.hit.query_span, p.hit.media, p.audio, p.video) for p in pair_media(hits)]
    assert pairs == [(0, 301, "audio+video", 6000, 100), (301, 600, "audio", 2990, 0)]


def test_crim_adds_counts_and_prefers_both_media():
    later = hit(3, 30, 40, 90)
    hits = [hit(1, 0, 9, 60), hit(1, 1, 10, 100, "video"), hit(2, 0, 10, 500), later]
    both = hit(1, 0, 10, 60 + crim.VIDEO_WEIGHT * 100, "audio+video")
    assert crim.fuse(hits, None, Options()) == [both, later]


def test_a_chance_match_in_both_media_does_not_hide_a_copy():
    hits = [hit(1, 0, 8, 10), hit(1, 2, 10, 10, "video"), hit(2, 0, 10, 500)]
    assert crim.fuse(hits, None, Options()) == hits[2:]


@pytest.mark.parametrize(
    ("fusion", "both", "sound_only"),
    [
        ("average", 0.65, 0.25),
        ("max", 0.8, 0.5),
        ("multiply", 0.4, 0),
        ("logistic", expit(-1 + 1 + 2.4), 0.5),
    ],
)
def test_the_four_fusions(fusion, both, sound_only):
    audio, video = words_audio.THRESHOLDS.nofa, 2 * words_video.THRESHOLDS.nofa
    hits = [hit(1, 0, 9, audio), hit(1, 0, 9, video, "video"), hit(2, 0, 9, audio)]
    fused = words.combine(hits, Options(fusion=fusion, fusion_weights=(-1, 2, 3)))
    assert [h.media for h in fused] == ["audio+video", "audio"]
    assert [h.score for h in fused] == pytest.approx([100 * both, 100 * sound_only])


def test_logistic_regression_recovers_its_weights():
    rng = np.random.default_rng(0)
    scores = rng.random((20_000, 2))
    right = rng.random(len(scores)) < expit(-3 + scores @ [2, 5])
    assert training.logistic_regression(scores, right) == pytest.approx((-3, 2, 5), abs=0.2)
