"""The default method's kernels against plain NumPy, on seeded random input."""

import cv2
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal

from cliptrace import synthetic
from cliptrace.audio import spectra
from cliptrace.data import shipped
from cliptrace.matching import extents, votes
from cliptrace.methods.default.audio import peaks, words
from cliptrace.methods.default.audio.settings import PICKING
from cliptrace.methods.default.video import codes, geometry, insets, keypoints, thumbnails
from cliptrace.methods.default.video.warp import IntegralImages

SEEDS = pytest.mark.parametrize("seed", range(5))


def picture(seed, size=(320, 180)):
    return cv2.cvtColor(next(synthetic.frames(seed, 1, size=size)), cv2.COLOR_RGB2GRAY)


@SEEDS
def test_power_spectra_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=rng.integers(300, 30_000)).astype(np.float32)
    window = np.hanning(256).astype(np.float32)
    expected = scipy.signal.ShortTimeFFT(window, 64, 1).spectrogram(
        samples, p0=0, p1=-(-len(samples) // 64)
    )
    np.testing.assert_allclose(spectra.power_spectra(samples, window, 64), expected.T, atol=0.02)


@SEEDS
def test_flattening_equals_its_definition(seed):
    rng = np.random.default_rng(seed)
    log_power = rng.normal(size=(rng.integers(1, 300), 513)).astype(np.float32)
    relief = log_power - scipy.ndimage.uniform_filter1d(log_power, 17)
    steady = np.array([relief[max(0, t - 47) : t + 48].mean(0) for t in range(len(relief))])
    expected = relief - 0.7 * steady
    np.testing.assert_allclose(peaks.flatten(log_power)[:, 8:-8], expected[:, 8:-8], atol=1e-4)


@SEEDS
def test_peaks_are_the_strongest_local_maxima(seed):
    flat = np.random.default_rng(seed).normal(size=(200, 513)).astype(np.float32)
    tops = (flat == scipy.ndimage.maximum_filter(flat, 7, mode="nearest")) & (flat > 0.5)
    tops[:, : PICKING.low_bin] = tops[:, PICKING.high_bin :] = False
    frames, bins = tops.nonzero()
    rivals = (abs(frames[:, None] - frames) <= 31) & (flat[tops] > flat[tops][:, None])
    kept = rivals.sum(axis=1) < PICKING.tiers[-1]
    found = peaks.find_peaks(flat, flat)
    assert found["frame"].tolist() == frames[kept].tolist()
    assert abs(found["frequency"] / PICKING.sub_bins - bins[kept]).max() <= 0.5


@SEEDS
def test_the_spectrogram_holds_the_logs_of_the_powers(seed):
    samples = np.random.default_rng(seed).normal(size=4000).astype(np.float32) * 10.0 ** (1 - seed)
    power = spectra.power_spectra(samples, np.hanning(1025)[:-1].astype(np.float32), 128)
    np.testing.assert_allclose(peaks.spectrogram(samples), np.log(power + 1e-7), atol=2e-5)


def peaks_of(samples):
    log_power = peaks.spectrogram(samples)
    return peaks.find_peaks(peaks.flatten(log_power), log_power)


def test_silence_has_no_peaks():
    assert len(peaks_of(np.zeros(16_000, np.float32))) == 0


@pytest.mark.parametrize(
    ("stored", "asked", "bits"),
    [
        (words.stored_pairs, words.query_pairs, words.PAIR_BITS),
        (words.stored_triplets, words.query_triplets, words.TRIPLET_BITS),
    ],
)
@SEEDS
def test_a_query_asks_for_its_own_stored_words(stored, asked, bits, seed):
    found = peaks_of(np.random.default_rng(seed).normal(size=40_000).astype(np.float32))
    own, query = stored(found), asked(found)
    assert 0 <= query.keys.min() <= query.keys.max() < 1 << bits
    assert np.isin(own.keys << 16 | own.frames, query.keys << 16 | query.frames).mean() > 0.7


@SEEDS
def test_hough_peaks_equal_a_leaky_sum_per_cell(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(100, 40_000)
    cells, frames = rng.integers(-2000, 2000, count), np.sort(rng.integers(0, 500, count))
    weights = rng.random(count, np.float32)
    state, best = {}, {}
    for cell, frame, weight in zip(cells.tolist(), frames.tolist(), weights.tolist(), strict=True):
        level, then = state.get(cell, (0, frame))
        level = max(0, level - 0.01 * (frame - then)) + weight
        if cell in state:
            best[cell] = max(best.get(cell, 0), level)
        state[cell] = level, frame
    hough_peaks = votes.strongest(cells, frames, weights, 0.01, 20)
    assert hough_peaks.heights == pytest.approx(sorted(best.values(), reverse=True)[:20], rel=1e-4)
    assert (cells[hough_peaks.first] == cells[hough_peaks.last]).all()


@SEEDS
def test_best_run_is_the_best_of_all_stretches(seed):
    evidence = np.random.default_rng(seed).normal(-0.1, 1, 200).astype(np.float32)
    totals = np.append(0, evidence.cumsum())
    start, stop, total = extents.best_run(evidence)
    assert total == pytest.approx((totals - np.minimum.accumulate(totals)).max(), abs=1e-4)
    assert evidence[start:stop].sum() == pytest.approx(total, abs=1e-4)


def test_a_lucky_lead_in_is_not_part_of_a_strong_copy():
    evidence = np.repeat(np.float32([0.5, -0.1, 0.6]), [6, 20, 60])
    assert (extents.straggle(evidence), extents.straggle(evidence[::-1].copy())) == (26, 0)


def test_runs_bridge_a_short_gap_and_end_at_a_long_one():
    evidence = np.repeat(np.float32([1, -1, 1, -1, 1]), [30, 4, 30, 6, 30])
    assert extents.runs(evidence, 5.0, 1.0) == [(0, 64, 56.0), (70, 100, 30.0)]


@pytest.mark.parametrize(("slope", "offset"), [(1.0, 17), (0.8, -10), (1.25, 3)])
def test_best_line_finds_a_planted_line(slope, offset):
    evidence = np.random.default_rng(0).normal(-0.3, 0.1, (90, 140)).astype(np.float32)
    rows = np.arange(20, 80)
    evidence[rows, offset + (slope * rows + 0.5).astype(int)] = 1
    found = extents.best_line(evidence, np.array([1.0, 0.8, 0.9, 1.25]), 1.0, 0.0)
    assert found[:2] == (slope, offset)


@SEEDS
def test_nearest_code_equals_brute_force(seed):
    a, b = np.random.default_rng(seed).integers(0, 1 << 64, (2, 70), np.uint64)
    distances = np.bitwise_count(a[:, None] ^ b)
    indices, errors = codes.nearest(a, b)
    assert (indices.tolist(), errors.tolist()) == (
        distances.argmin(1).tolist(),
        distances.min(1).tolist(),
    )


def test_probes_are_every_way_to_flip_the_weak_bits():
    keys, owners, flips = codes.probes(np.uint64([0b1001 | 1 << 40, 7]), np.uint64([0b0011, 0]))
    assert sorted(zip(owners, keys, flips, strict=True)) == [
        *[(0, 8, 1), (0, 9, 0), (0, 10, 2), (0, 11, 1), (1, 7, 0)]
    ]


def test_a_mirror_image_has_the_mirrored_codes():
    coder, image = codes.Coder(shipped("codes")), picture(1, (321, 177))
    seen, flipped = (coder.code(i, 0, 100, query=True) for i in (image, image[:, ::-1]))
    assert np.median(codes.nearest(seen.codes[1], flipped.codes[0])[1]) <= 1
    assert np.bitwise_count(coder.recall(seen.rows).codes ^ seen.codes).mean() < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (9, 300), (40, 40)])
def test_tiny_or_flat_images_have_no_keypoints(shape):
    assert len(keypoints.detect(np.full(shape, 90, np.uint8), 50).shapes) == 0


@SEEDS
def test_geometry_is_recovered_from_keypoints(seed):
    rng, coder, image = np.random.default_rng(seed), codes.Coder(shipped("codes")), picture(seed)
    angle = rng.uniform(-180, 180)
    warp = cv2.getRotationMatrix2D((160, 90), -angle, rng.uniform(0.8, 1.3))
    stored = coder.code(image, 0, 100, query=False)
    query = coder.code(cv2.warpAffine(image, warp, (320, 180)), 0, 250, query=True)
    closest, errors = codes.nearest(stored.codes[0], query.codes[0])
    order = errors.argsort()
    frames = (codes.lafs_of(rows[order]) for rows in (query.rows[closest], stored.rows))
    fitted, inliers, _ = geometry.fit(*frames)
    assert inliers > 15
    assert geometry.orientation(fitted, 16 / 9) == (False, pytest.approx(angle, abs=1.5))
    np.testing.assert_allclose(geometry.project(fitted, np.array([[0.5, 0.5]])), 0.5, atol=0.01)


@SEEDS
def test_a_warped_thumbnail_is_an_area_average(seed):
    image = picture(seed, (160, 90))
    seen = IntegralImages(image[None]).thumbnails(
        np.array([0]), geometry.rectangle(0.75, 0, 0.25, 0.5)
    )
    part = image[:45, 40:120][:, ::-1].astype(np.float32)
    expected = cv2.resize(part, (24, 16), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(seen.reshape(16, 24), expected, atol=0.2)


def test_cells_outside_the_frame_are_unseen():
    seen = IntegralImages(picture(0)[None]).thumbnails(
        np.array([0]), geometry.rectangle(-1, 0, 1, 1)
    )
    assert np.isnan(seen.reshape(16, 24)).mean(axis=0).tolist() == [1] * 12 + [0] * 12


@SEEDS
def test_a_rough_geometry_is_improved(seed):
    frames, at = IntegralImages(picture(seed)[None]), np.array([0])
    true = geometry.rectangle(0.1, 0.1, 0.8, 0.9)
    wanted = thumbnails.texture(frames.thumbnails(at, true))
    better = frames.improve(at, geometry.rectangle(0.115, 0.08, 0.81, 0.885), wanted, 8)
    np.testing.assert_allclose(geometry.corners(better), geometry.corners(true), atol=0.005)


def test_bars_and_horizons_have_no_texture():
    rng = np.random.default_rng(0)
    across, down = np.tile(rng.random(24), 16), np.repeat(rng.random(16), 24)
    assert abs(thumbnails.texture(200 * np.stack([across, down]))).max() < 1e-3


@SEEDS
def test_an_inset_is_found_anywhere(seed):
    x, y = np.random.default_rng(seed).integers(5, 45, 2)
    back, front = (
        np.array([f[..., 1] for f in synthetic.frames(s, 3.5, 2, size)])
        for s, size in ((seed, (160, 90)), (seed + 9, (64, 36)))
    )
    back[:, y : y + 36, x : x + 64] = front
    assert insets.find_boxes(back, 1) == [(x / 160, y / 90, (x + 64) / 160, (y + 36) / 90)]


def test_a_burst_of_votes_counts_less_than_as_many_spread_out():
    cells, frames = np.repeat([1, 2], 4), np.array([10, 10, 11, 12, 0, 10, 20, 30])
    hough_peaks = votes.strongest(cells, frames, np.ones(8, np.float32), 0.0, 2, burst=(3, 0.25))
    assert (cells[hough_peaks.last].tolist(), hough_peaks.heights.tolist()) == ([2, 1], [4.0, 1.75])
