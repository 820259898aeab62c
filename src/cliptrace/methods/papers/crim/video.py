"""CRIM's search for pictures: a grid of colours, under 32 guesses at flip and inset."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from cliptrace.core.arrays import Array, Bytes, Floats, Rows
from cliptrace.core.match import Edits
from cliptrace.core.options import Device
from cliptrace.media.picture import Picture
from cliptrace.methods.papers.crim import grid
from cliptrace.methods.papers.crim.exhaustive import Matcher, Search, Variant
from cliptrace.methods.papers.crim.mapping import to_bytes
from cliptrace.methods.papers.crim.overlays import Features, Mapping
from cliptrace.methods.papers.crim.value_position import ValuePosition
from cliptrace.methods.papers.late_fusion import Thresholds, pooled
from cliptrace.protocol import Kind, Method

FRAME_RATE = 12.5
STEPS_PER_LEVEL, STEPS_PER_DEVIATION = 256, 40

ROW = np.dtype([("frame", "<u4"), ("grid", "<u2", (3, 16))])
_QUERY_ROW = np.dtype([("frame", "<u4"), ("picture", "u1", (grid.SIDE, grid.SIDE, 3))])
type Encode = Callable[[grid.Normalised], Bytes]


class _Sampler:
    """One row per frame, whose second field is made from the picture of that moment."""

    def __init__(self, dtype: np.dtype[np.void], describe: Callable[[Bytes], Array]) -> None:
        self._dtype, self._describe = dtype, describe

    def push(self, block: Picture) -> Iterator[Rows]:
        if frames := block.frames(FRAME_RATE):
            value = self._describe(block.rgb(grid.SIDE, grid.SIDE))
            yield np.array([(frame, value) for frame in frames], self._dtype)

    def finish(self) -> Iterable[Rows]:
        return ()


def _stored(picture: Bytes) -> Array:
    means: Floats = grid.cell_means(picture[None])[0]
    return np.rint(means * STEPS_PER_LEVEL)


_SETTINGS = {"side": grid.SIDE, "steps_per_level": STEPS_PER_LEVEL}
GRID = Kind("crim-grid", 1, "video", ROW, FRAME_RATE, lambda _: _Sampler(ROW, _stored), _SETTINGS)


def _unquantised(grids: grid.Normalised) -> Bytes:
    return to_bytes(grids.values, STEPS_PER_DEVIATION)


def _features(encode: Encode, rows: Rows, grids: Floats, *, keep_still: bool = False) -> Features:
    """Still frames are dropped, or kept as all zeros."""
    normalised = grid.normalise(grids)
    values = encode(normalised).transpose(1, 0, 2) * normalised.moving[:, None]
    features = Features(rows["frame"].astype(np.int64), values)
    return features if keep_still else features.take(normalised.moving)


def _variants(encode: Encode, rows: Rows) -> Iterator[Variant]:
    for region in grid.WHOLE, *grid.INSETS:
        frames, values = features = _features(
            encode, rows, grid.cell_means(rows["picture"], region)
        )
        yield Variant(features, _edits(region, mirrored=False))
        yield Variant(Features(frames, values[..., grid.MIRRORED]), _edits(region, mirrored=True))


def _edits(region: grid.Region, *, mirrored: bool) -> Edits:
    left, top, side = (pixels / grid.SIDE for pixels in region)
    near, far = (left + side, left) if mirrored else (left, left + side)
    corners = (near, top), (far, top), (far, top + side), (near, top + side)
    return Edits(mirrored=mirrored, corners=corners)


def _method(
    encode: Encode, thresholds: Thresholds, matcher: Callable[[Device], Matcher] = Mapping
) -> Method:
    def reference(rows: Rows) -> Features:
        grids = rows["grid"] / np.float32(STEPS_PER_LEVEL)
        return _features(encode, rows, grids, keep_still=matcher is not Mapping)

    extractor = partial(_Sampler, _QUERY_ROW, np.asarray)
    search = Search(GRID, reference, extractor, partial(_variants, encode), thresholds, matcher)
    return pooled(thresholds, search.detector())


THRESHOLDS = Thresholds(nofa=85, balanced=65)

UNQUANTISED = _method(_unquantised, THRESHOLDS)
DISCRETE = _method(grid.discretise, Thresholds(nofa=60, balanced=50))
VALUE_POSITION = _method(
    grid.discretise, Thresholds(nofa=185, balanced=165), lambda _: ValuePosition()
)
