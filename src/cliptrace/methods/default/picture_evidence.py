"""How the likeness of aligned frames becomes the extent and the score of a copy."""

import numpy as np

from cliptrace.arrays import Bools, Doubles, Floats
from cliptrace.matching.traces import SUPPORT, Rules
from cliptrace.video.thumbnails import motion, paired, texture

LIKENESS, QUERY_TEXTURE, TEXTURE, CO_MOTION, QUERY_MOTION, MOTION = range(SUPPORT + 1, SUPPORT + 7)
CO_CHANGE, QUERY_CHANGE, CHANGE, SPOTS, COST = range(MOTION + 1, MOTION + 6)
"""Columns of a trace's cells. COST is what the alignment pays for its freedoms."""
DROP = 15.0
FULL_TICKS = 28
"""A likeness that lasts less than this is worth less: cameras pass the same places."""
LOGO_CELLS = 16
"""This much texture is no evidence, since a logo on a plain ground has it."""


def measure(seen: Floats, textures: Floats, motions: Floats, run: slice) -> Floats:
    """The columns up to CHANGE, for warped query frames and the reference's own.

    Motion is from frame to frame. Change is from the average picture of the `run`, which leaves
    out the unmoving scenery and is little disturbed by noise or dropped frames.
    """
    visible: Bools = ~np.isnan(seen)
    ours = texture(seen)
    still, moving = paired(ours, textures, visible), paired(motion(seen), motions, visible)
    changing = paired(ours - ours[run].mean(axis=0), textures - textures[run].mean(axis=0), visible)
    return np.column_stack([*still, *moving, *changing])


def support(measured: Floats, level: float) -> Floats:
    """From -1 to 1 per frame: whether it belongs to a copy whose usual likeness is `level`."""
    likeness, ours, theirs = measured[:, :3].T
    result: Floats = ((likeness - max(0.15, 0.5 * level)) / max(level, 0.4) * 2).clip(-1, 1)
    # Black against black is no evidence, but it does not end a copy either.
    result[(theirs < 2) & (ours < 3)] = 0.02
    return result


def score(cells: Doubles) -> float:
    """The picture counts once however long it stands; motion in common counts for every frame."""
    likeness = max(0.05, float(np.median(cells[:, LIKENESS])))
    sureness = min(1.0, likeness / 0.6) ** 2
    beyond_logo = np.clip(np.median(cells[:, TEXTURE]) / LOGO_CELLS - 1, 0, 1)
    spots = 0.65 * np.clip(cells[:, SPOTS].max() - 5, 0, 25) * sureness * beyond_logo
    picture = (_still(cells) + spots) * min(1.0, len(cells) / FULL_TICKS)
    moving = max(0.0, _moving(cells) - 3 * (1 - sureness))
    return float((picture + moving) * (1 - 0.9 * _doubt(cells, likeness)) - cells[:, COST].min())


def moves(cells: Doubles) -> bool:
    """Whether enough happens in the picture to fix its time and speed."""
    return _moving(cells) > 2


def _still(cells: Doubles) -> float:
    """The information that the better frames share with the reference."""
    amount = np.minimum(cells[:, TEXTURE], 1.5 * cells[:, QUERY_TEXTURE])
    each = (
        -0.5
        * np.log1p(-(cells[:, LIKENESS].clip(0, 0.95) ** 2))
        * (amount - LOGO_CELLS).clip(0) ** 0.5
    )
    count = max(10, len(each) // 4)
    return float(np.sort(each)[-count:].sum() / count)


def _moving(cells: Doubles) -> float:
    amount = np.minimum(cells[:, MOTION], 2 * cells[:, QUERY_MOTION])
    # Unrelated figures that sway alike agree a little, and for long; only more than that counts.
    agreement = cells[:, CO_MOTION]
    return float((amount - 3).clip(0, 40) @ (agreement * abs(agreement) * 1.3 - 0.06) / 40)


def _doubt(cells: Doubles, likeness: float) -> float:
    """Near 1 if the reference plainly changes and the query does not follow: another take.

    In a copy, what changes agrees as well as the whole picture does, unless it is very faint.
    """
    change, motion_ = (
        np.average(cells[:, column], weights=cells[:, amount] + 1e-6) / likeness
        for column, amount in ((CO_CHANGE, CHANGE), (CO_MOTION, MOTION))
    )
    amount = cells[:, CHANGE].mean()
    shortfall = 0.82 * amount / (amount + 4) - change
    return float(
        np.clip([(amount - 1.5) / 3, shortfall / 0.2, (0.65 - motion_) / 0.15], 0, 1).prod()
    )


RULES = Rules(drop=DROP, tolerance_s=0.35, least_support=1.0, least=1.5, score=score)
