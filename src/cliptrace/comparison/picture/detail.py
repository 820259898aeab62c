"""Which of two copies of a picture holds more real detail, from the spectra of whole frames.

Coding and scaling take fine detail away, so the copy has less power at high frequencies, and
what it has there follows the original badly. Sharpening adds power that the other file predicts,
and noise adds power where the picture is flat. Neither is detail.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from cliptrace.comparison.findings import Assets
from cliptrace.comparison.results import Region
from cliptrace.core.arrays import Array, Bytes, Doubles, Floats

BANDS = 8
"""Up to the smaller picture's Nyquist frequency."""
LOW, MIDDLE, TOP = slice(1, 3), slice(2, 5), slice(5, 8)
"""Codecs take from the middle bands, and fill the top ones with noise and the edges of blocks."""
MIN_EXCESS = 0.018
"""This and the next three are log ratios of power. Gentle coding stays under it."""
SHARPENED = 0.17
"""No usual scaler changes the low bands by so much."""
ERASED = 1.9
UPSCALE_LOSS = 0.08
COARSE = 0.06
"""A copy with more bits than its source never departs from it by this share of the power."""
EVEN_ERROR = 1.6
"""Differences are noise or grain unless they are this much larger where there is texture."""
SAME_SIZE = 0.1
"""The log ratio of pixels."""
UNDECIDED = "picture detail that may be finer (undecided)"
FINER = "finer picture detail"


class Spectra(NamedTuple):
    """Sums over some frames. The first three have a value for each band."""

    a: Doubles
    b: Doubles
    cross: Doubles
    flat_error: float
    """The mean squared difference where the picture has least texture."""
    busy_error: float
    identical: bool
    sizes: tuple[int, int]
    """In pixels."""


def measure(pairs: Iterable[tuple[Bytes, Bytes, Sequence[Region]]]) -> Spectra | None:
    """Each pair shows the same, at any two sizes, except in its regions."""
    sums, errors, identical, sizes = np.zeros((3, BANDS)), np.zeros(2), True, None
    for number, (one, other, regions) in enumerate(pairs):
        sizes = one.size, other.size
        if np.array_equal(one, other):
            continue
        identical = False
        height, width = map(min, one.shape, other.shape, strict=True)
        spectra = [_spectrum(image, regions) for image in (one, other)]
        ours, theirs = (spectrum[:height, :width] for spectrum in spectra)
        for row, values in enumerate((ours * ours, theirs * theirs, ours * theirs)):
            sums[row] += _by_band(values)
        if not number % 3 or not errors.any():  # it is dear, and varies little
            errors += _errors(ours, theirs)
    if sizes is None:
        return None
    return Spectra(sums[0], sums[1], sums[2], errors[0], errors[1], identical, sizes)


def judge(spectra: Spectra | None, lavish: int | None, assets: Assets) -> None:
    """`lavish` is the side that spends far more bits in the same codec, if there is one."""
    if spectra is None:
        assets.both(UNDECIDED)
        return
    if spectra.identical:
        return
    a, b, cross = (np.maximum(values, 1e-9) for values in spectra[:3])
    excess, incoherence = np.log(a / b) - np.log(a[0] / b[0]), 1 - cross**2 / (a * b)
    side = int(excess[MIDDLE].mean() < 0)
    sizes = spectra.sizes[::-1] if side else spectra.sizes
    growth = np.log(sizes[0] / sizes[1])
    excess = -excess if side else excess
    if abs(growth) > SAME_SIZE and _is_scaled_down(np.sign(growth) * excess, incoherence):
        assets[side if growth > 0 else 1 - side].append(FINER)
    elif _is_detail(excess, incoherence, growth, spectra, lavish == 1 - side):
        assets[side].append(FINER)
        # An upscale is weaker at the top of the smaller picture's range. A true one is not.
        if growth < -SAME_SIZE and excess[TOP].mean() < UPSCALE_LOSS:
            assets[1 - side].append("a higher resolution")
    elif (
        lavish is not None
        and abs(growth) < SAME_SIZE
        and _is_source(excess if lavish == side else -excess, incoherence)
    ):
        assets[lavish].append(FINER)
    else:
        assets.both(UNDECIDED)


def _is_scaled_down(excess: Doubles, incoherence: Doubles) -> bool:
    """By the larger picture's excess. A crisp scaler weakens only the top bands."""
    lost, slight = excess[TOP].mean(), abs(excess[MIDDLE].mean()) < UPSCALE_LOSS
    return bool(slight and lost > SHARPENED and incoherence[TOP].mean() < 0.7 * lost)


def _is_source(excess: Doubles, incoherence: Doubles) -> bool:
    """Of the file with far more bits. An encoder may keep the power of texture, not its shape."""
    blocky = excess[LOW].mean() > MIN_EXCESS
    grainy, blurred = excess[TOP].max() > SHARPENED, excess.min() < -SHARPENED and not blocky
    return bool(incoherence[MIDDLE].mean() > COARSE and not grainy and not blurred)


def _is_detail(
    excess: Doubles, incoherence: Doubles, growth: float, spectra: Spectra, frugal: bool
) -> bool:
    """Whether the power that one file has over the other is picture."""
    low, middle = excess[LOW].mean(), excess[MIDDLE].mean()
    if middle < (MIN_EXCESS * 2 if growth > SAME_SIZE else MIN_EXCESS):
        return False
    if frugal and middle < incoherence[MIDDLE].mean():
        return False
    erased = ((excess > ERASED) & (incoherence > 0.8))[MIDDLE.start :].any()
    if low > max(SHARPENED, 5 * incoherence[LOW].mean()) and not erased:
        return False
    if spectra.busy_error < EVEN_ERROR * spectra.flat_error:
        return False
    return not (abs(growth) < SAME_SIZE and low < MIN_EXCESS and excess[TOP].mean() > SHARPENED)


def _spectrum(image: Bytes, regions: Sequence[Region]) -> Floats:
    """Scaled so that a coefficient means the same at any size of picture."""
    values = image.astype(np.float32)
    if regions:
        mask = np.ones((90, 160), np.float32)
        for left, top, right, bottom in regions:
            corners = np.rint([[left * 160 - 6, top * 90 - 6], [right * 160 + 6, bottom * 90 + 6]])
            (x0, y0), (x1, y1) = np.maximum(corners, 0).astype(int)
            mask[y0:y1, x0:x1] = 0
        values = (values - 128) * cv2.resize(cv2.GaussianBlur(mask, (0, 0), 2), image.shape[::-1])
    spectrum = dctn(values, norm="ortho", overwrite_x=True)
    spectrum[0, 0] = 0
    spectrum *= np.float32(image.size**-0.5)
    return np.asarray(spectrum, np.float32)


def _by_band(values: Floats) -> Array:
    """Bands are square rings, so that the last one ends at the Nyquist frequency of both axes."""
    rows, columns = (_starts(side) for side in values.shape)
    cells = (rows @ values @ columns.T).astype(np.float64)
    return np.bincount(np.maximum.outer(*[np.arange(BANDS)] * 2).ravel(), cells.ravel())


@cache
def _starts(length: int) -> Floats:
    return np.asarray(np.arange(length) * BANDS // length == np.arange(BANDS)[:, None], np.float32)


def _errors(ours: Floats, theirs: Floats) -> Doubles:
    """The fine differences in the flattest and the busiest quarter of the picture."""
    height, width = (max(1, side // 2) for side in ours.shape)
    powers = []
    for spectrum in (
        ours[:height, :width] + theirs[:height, :width],
        ours[:height, :width] - theirs[:height, :width],
    ):
        spectrum[: height // 4, : width // 4] = 0
        powers.append(
            cv2.resize(idctn(spectrum) ** 2, (32, 18), interpolation=cv2.INTER_AREA).ravel()
        )
    texture, error = powers
    shown = np.flatnonzero(texture > 1e-4 * texture.mean())
    ranked = error[shown[np.argsort(texture[shown])]]
    quarter = max(1, len(ranked) // 4)
    return np.array([ranked[:quarter].sum(), ranked[-quarter:].sum()], np.float64)
