import librosa
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose

from cliptrace import synthetic
from cliptrace.audio.spectra import power_spectra
from cliptrace.methods.papers import activity, cepstra
from cliptrace.methods.papers.crim import audio as crim_audio
from cliptrace.methods.papers.crim import grid
from cliptrace.methods.papers.words import consistency, hamming, rasta, vocabulary

RATE = 8000
WINDOW = np.hamming(256).astype(np.float32)
FREQUENCIES = np.fft.rfftfreq(256, 1 / RATE)


@pytest.fixture(scope="module")
def sound():
    hiss = np.random.default_rng(0).normal(0, 1e-3, 2 * RATE).astype(np.float32)
    return synthetic.speech(1, 2, RATE) + hiss


@pytest.fixture(scope="module")
def power(sound):
    return power_spectra(sound, WINDOW, 80)


@pytest.fixture(scope="module")
def heard(power):
    centres, filters = rasta.bark_filters(FREQUENCIES)
    return rasta.loudness((power @ filters).astype(np.float64), centres)


def test_mfcc_equals_librosa(sound, power):
    bands = librosa.feature.melspectrogram(
        y=sound, sr=RATE, n_fft=256, hop_length=80, window=WINDOW,
        n_mels=24, fmin=64, fmax=3800, htk=True, norm=None,
    )  # fmt: skip
    expected = librosa.feature.mfcc(S=np.log(bands), n_mfcc=13)[:, : len(power)]
    found = cepstra.mfcc(power, cepstra.mel_filters(FREQUENCIES, 24, 64, 3800))
    assert_allclose(found, expected.T, atol=2e-3)
    slopes = librosa.feature.delta(expected, width=5, mode="nearest")
    assert_allclose(cepstra.deltas(found), slopes.T, atol=2e-3)


@pytest.mark.parametrize("count", [9, 60])
def test_gaussianising_gives_the_normal_quantile_of_the_rank(count):
    features = np.random.default_rng(0).integers(0, 30, (count, 2)).astype(np.float32)
    width, warped = min(count, 21), cepstra.gaussianise(features, 21)
    for t in range(count):
        start = np.clip(t - 10, 0, count - width)
        ranks = scipy.stats.rankdata(features[start : start + width], axis=0)[t - start]
        assert_allclose(warped[t], scipy.stats.norm.ppf((ranks - 0.5) / width), atol=1e-6)


def test_an_energy_word_has_a_bit_where_a_band_beats_the_next():
    assert cepstra.energy_differences(np.array([[3.0, 1, 2, 0]]), np.eye(4)).tolist() == [0b101]


def test_zeros_dither_and_pauses_are_not_active():
    noise = np.random.default_rng(0).normal(size=RATE).astype(np.float32)
    gains = [0, 1e-5, 0, 1e-3, 0, 0, 0.5, 1e-3]
    spectra = power_spectra(np.concatenate([gain * noise for gain in gains]), WINDOW, 80)
    levels = activity.levels_db(spectra, WINDOW)
    assert levels[610:690].mean() == pytest.approx(-6, abs=0.5)
    assert np.flatnonzero(activity.active(levels, 100)[50::100]).tolist() == [3, 6]


def test_streaming_gives_the_cepstra_of_the_whole():
    sound = synthetic.music(0, 45.003, RATE)
    extractor = crim_audio.CEPSTRA.extractor({})
    parts = [rows for block in np.array_split(sound, 37) for rows in extractor.push(block)]
    rows = np.concatenate([*parts, *extractor.finish()])
    assert np.array_equal(rows["frame"], np.arange(4501))
    assert_allclose(rows["cepstra"], crim_audio._describe(sound)["cepstra"], atol=0.02)


def test_bark_bands_are_flat_on_top_and_fall_10_and_25_db_per_bark():
    frequencies = np.linspace(0, 4000, 4001)
    centres, filters = rasta.bark_filters(frequencies)
    assert centres[[0, -1]] == pytest.approx([0, 4000])
    assert len(centres) == 17
    hz = 600 * np.sinh(np.arcsinh(centres[8] / 600) + np.array([-1.5, -0.4, 0.4, 1.5]) / 6)
    response = scipy.interpolate.make_interp_spline(frequencies, filters[:, 8], k=1)
    assert_allclose(10 * np.log10(response(hz)), [-10, 0, 0, -25], atol=0.01)


def test_rasta_filter_equals_scipy(power):
    bands = np.log(power @ rasta.bark_filters(FREQUENCIES)[1])
    numerator = [0.2, 0.1, 0, -0.1, -0.2]
    state = scipy.signal.lfilter(numerator, 1, bands[:4], axis=0, zi=np.zeros((4, 17)))[1]
    expected = scipy.signal.lfilter(numerator, [1, -0.94], bands[4:], axis=0, zi=state)[0]
    assert_allclose(rasta.rasta_filter(bands), np.vstack([np.zeros((4, 17)), expected]), atol=1e-4)


def test_loudness_weights_equal_their_analogue_filter():
    centres = rasta.bark_filters(FREQUENCIES)[0]
    response = scipy.signal.freqs_zpk([0, 0, -1200], [-400, -400, -3100], 1, centres[1:-1])[1]
    expected = np.pad((5 * abs(response) ** 2) ** 0.33, 1, "edge")
    assert_allclose(rasta.loudness(np.full((1, 17), 5.0), centres)[0], expected)


def test_autocorrelation_is_the_cosine_transform_of_the_spectrum(heard):
    assert_allclose(rasta.autocorrelation(heard), scipy.fft.idct(heard, 1)[:, :9], atol=1e-12)


def test_levinson_equals_scipy(heard):
    correlations = rasta.autocorrelation(heard)
    for r, predictor, error in zip(correlations, *rasta.levinson(correlations), strict=True):
        assert_allclose(predictor[1:], -scipy.linalg.solve_toeplitz(r[:-1], r[1:]), atol=1e-9)
        assert error == pytest.approx(predictor @ r)


def test_predictor_cepstra_are_those_of_the_all_pole_spectrum(heard):
    predictors, errors = rasta.levinson(rasta.autocorrelation(heard[::20]))
    found = rasta.predictor_cepstra(predictors, errors)
    for predictor, error, cepstrum in zip(predictors, errors, found, strict=True):
        response = scipy.signal.freqz(1, predictor, 4096, whole=True)[1]
        expected = scipy.fft.ifft(np.log(error * abs(response) ** 2)).real[:9]
        assert_allclose(cepstrum, expected, atol=1e-8)


def test_rasta_plp_ignores_volume(power):
    plain = rasta.rasta_plp(power, FREQUENCIES)
    assert plain[10:].std(axis=0).min() > 0.01
    assert_allclose(rasta.rasta_plp(power * 100, FREQUENCIES), plain, atol=1e-3)


def test_grid_cells_are_means_and_mirror_by_permutation():
    pictures = np.random.default_rng(0).integers(0, 256, (2, 40, 40, 3), np.uint8)
    assert len(set(grid.INSETS)) == 15
    corner = grid.cell_means(pictures, grid.Region(28, 0, 12))
    assert corner[1, 2, 6] == pytest.approx(pictures[1, 3:6, 34:37, 2].mean(), abs=1e-3)
    mirrored = grid.cell_means(pictures[:, :, ::-1])
    assert_allclose(mirrored, grid.cell_means(pictures)[..., grid.MIRRORED], atol=1e-3)


def test_grids_are_normalised_over_ten_frames_and_stills_are_left_out():
    grids = np.random.default_rng(0).uniform(0, 255, (40, 3, 16)).astype(np.float32)
    grids[20:] = grids[20]
    normalised = grid.normalise(grids)
    assert_allclose(normalised.values[10], scipy.stats.zscore(grids[5:15])[5], atol=1e-4)
    assert normalised.moving.tolist() == [True] * 25 + [False] * 15
    levels = grid.discretise(normalised)
    kept = np.argsort(-abs(grids[10, 0] - grids[5:15, 0].mean(axis=0)))[:7]
    assert set(np.flatnonzero(levels[10, 0])) == set(kept)
    assert np.array_equal(levels[10, 0, kept], np.floor(normalised.values[10, 0, kept]) + 4)
    assert not levels[25:].any()


def test_two_layers_with_every_branch_probed_find_the_nearest_leaves():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(1500, 6)).astype(np.float32)
    top, leaves = vocabulary.two_layers(vectors, 8, 5, rng)
    distances = scipy.spatial.distance.cdist(vectors, leaves.reshape(40, 6))
    words = vocabulary.assign_two_layers(vectors, top, leaves, probes=8, count=3)
    assert_allclose(np.take_along_axis(distances, words, 1), np.sort(distances)[:, :3], atol=1e-5)
    untrained = scipy.spatial.distance.cdist(vectors, vectors[:40])
    assert distances.min(axis=1).mean() < 0.9 * untrained.min(axis=1).mean()


def test_signatures_differ_with_the_angle_between_residuals():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200, 128))
    directions = hamming.random_directions(128, rng)
    own, near, far = (hamming.signatures(v, directions) for v in (a, a + b, b))
    assert np.bitwise_count(own ^ near).mean() == pytest.approx(16, abs=1)
    assert np.bitwise_count(own ^ far).mean() == pytest.approx(32, abs=1)


def test_geometry_checks_tell_a_moved_picture_from_chance():
    rng = np.random.default_rng(0)
    places, axes, strays, stray_axes = rng.uniform(-0.5, 0.5, (4, 30, 2)) @ [1, 1j]
    change = 0.6 * np.exp(3.14j)
    moved = change * places + 0.2
    others = np.r_[moved[:20], strays[20:]], np.r_[change * axes[:20], stray_axes[20:]]
    agreeing = consistency.same_shift(places, axes, *others)
    assert agreeing[:20].all()
    assert agreeing[20:].sum() <= 2
    assert consistency.pattern_entropy(places, moved) == 0
    assert consistency.pattern_entropy(places, strays) > 0.7
