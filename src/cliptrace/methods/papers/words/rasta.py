"""RASTA-PLP (Hermansky and Morgan), one function per stage. Frames are rows."""

import numpy as np
import scipy.fft

from cliptrace.core.arrays import Array, Doubles, Floats
from cliptrace.core.jit import kernel
from cliptrace.methods.papers.cepstra import POWER_FLOOR

ORDER = 8
POLE = 0.94
LIFTER = 0.6


def rasta_plp(power: Floats, frequencies: Array) -> Floats:
    """`ORDER` + 1 cepstra per frame. They forget how the signal began in about 100 frames."""
    centres_hz, filters = bark_filters(frequencies)
    bands = np.exp(rasta_filter(np.log(np.maximum(power @ filters, POWER_FLOOR))))
    predictors, errors = levinson(autocorrelation(loudness(bands, centres_hz)))
    cepstra = predictor_cepstra(predictors, errors)
    cepstra[:, 1:] *= np.arange(1, ORDER + 1) ** LIFTER
    return cepstra.astype(np.float32)


def bark_filters(frequencies: Array) -> tuple[Doubles, Floats]:
    """Critical bands at most one Bark apart: centres in Hz, and weights (frequencies, bands)."""
    barks = 6 * np.arcsinh(frequencies / 600)
    centres = np.linspace(0, barks[-1], int(np.ceil(barks[-1])) + 1)
    distances = barks[:, None] - centres
    weights = 10 ** np.minimum(0, np.minimum(distances + 0.5, -2.5 * (distances - 0.5)))
    return 600 * np.sinh(centres / 6), weights.astype(np.float32)


@kernel
def rasta_filter(log_bands: Floats) -> Doubles:
    """Band-pass each band along time. The first four frames only prime the filter, and give 0."""
    x, y = log_bands, np.zeros(log_bands.shape)
    for t in range(4, len(x)):
        for b in range(x.shape[1]):
            slope = 0.2 * (x[t, b] - x[t - 4, b]) + 0.1 * (x[t - 1, b] - x[t - 3, b])
            y[t, b] = slope + POLE * y[t - 1, b]
    return y


def loudness(bands: Doubles, centres_hz: Doubles) -> Doubles:
    """Equal-loudness weights and a cube root. The cut-off edge bands repeat their neighbours."""
    f2 = centres_hz**2
    heard: Doubles = (bands * (f2 / (f2 + 1.6e5)) ** 2 * (f2 + 1.44e6) / (f2 + 9.61e6)) ** 0.33
    heard[:, [0, -1]] = heard[:, [1, -2]]
    return heard


def autocorrelation(spectra: Doubles) -> Doubles:
    return np.ascontiguousarray(scipy.fft.irfft(spectra)[:, : ORDER + 1], np.float64)


@kernel
def levinson(correlations: Doubles) -> tuple[Doubles, Doubles]:
    """Per frame, the prediction polynomial 1, a1, a2... and the power of its error."""
    predictors, errors = np.zeros(correlations.shape), correlations[:, 0].copy()
    for t in range(len(correlations)):
        r, a = correlations[t], predictors[t]
        a[0] = 1
        for m in range(1, len(r)):
            reflection = 0.0
            for i in range(m):
                reflection -= a[i] * r[m - i] / errors[t]
            for i in range(m // 2 + 1):
                a[i], a[m - i] = a[i] + reflection * a[m - i], a[m - i] + reflection * a[i]
            errors[t] *= 1 - reflection**2
    return predictors, errors


def predictor_cepstra(predictors: Doubles, errors: Doubles) -> Doubles:
    """The cepstrum of the all-pole power spectrum, error / |A|^2."""
    cepstra = np.empty_like(predictors)
    cepstra[:, 0] = np.log(errors)
    for n in range(1, predictors.shape[1]):
        earlier = (cepstra[:, 1:n] * predictors[:, n - 1 : 0 : -1]) @ np.arange(1, n)
        cepstra[:, n] = -predictors[:, n] - earlier / n
    return cepstra
