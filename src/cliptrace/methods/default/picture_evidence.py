"""How the likeness of aligned frames becomes the extent and the score of a copy."""

import numpy as np

from cliptrace.arrays import Bools, Doubles, Floats
from cliptrace.matching.traces import SUPPORT, Rules
from cliptrace.video.thumbnails import motion, paired, texture

LIKENESS, QUERY_TEXTURE, TEXTURE, CO_MOTION, QUERY_MOTION, MOTION, SPOTS, COST = range(
    SUPPORT + 1, SUPPORT + 9
)
"""Columns of a trace's cells. COST is what the alignment pays for its freedoms."""
DROP = 15.0
LOGO_CELLS = 16
"""This much texture is no evidence, since a logo on a plain ground has it."""


def measure(seen: Floats, textures: Floats, motions: Floats) -> Floats:
    """The columns from LIKENESS to MOTION, for warped query frames and the reference's own."""
    visible: Bools = ~np.isnan(seen)
    still, moving = paired(texture(seen), textures, visible), paired(motion(seen), motions, visible)
    return np.column_stack([*still, *moving])


def support(measured: Floats, level: float) -> Floats:
    """From -1 to 1 per frame: whether it belongs to a copy whose usual likeness is `level`."""
    likeness, ours, theirs = measured[:, :3].T
    result: Floats = ((likeness - max(0.15, 0.5 * level)) / max(level, 0.4) * 2).clip(-1, 1)
    # Black against black is no evidence, but it does not end a copy either.
    result[(theirs < 2) & (ours < 3)] = 0.02
    return result


def score(cells: Doubles) -> float:
    """The picture counts once however long it stands; motion in common counts for every frame."""
    sureness = min(1.0, max(0.0, np.median(cells[:, LIKENESS]) / 0.6)) ** 2
    sureness *= np.clip(np.median(cells[:, TEXTURE]) / LOGO_CELLS - 1, 0, 1)
    spots = 0.35 * min(cells[:, SPOTS].max(), 40) * sureness
    picture = (_still(cells) + spots) * (1 - 0.8 * _doubt(cells)) * min(1.0, len(cells) / 28)
    return float(picture + max(0.0, _moving(cells)) - cells[:, COST].min())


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


def _doubt(cells: Doubles) -> float:
    """Near 1 if the reference plainly moves and the query does not follow: one scene, two takes."""
    # Compression freezes faint motion, so that counts only where the query moves too.
    plain = np.maximum(
        np.minimum(cells[:, MOTION], cells[:, QUERY_MOTION]) - 5, cells[:, MOTION] - 25
    )
    due = plain.clip(0, 25) / 25
    due *= (cells[:, MOTION] / (cells[:, QUERY_MOTION] + 1)).clip(0, 1)  # noise excuses
    agreement = due @ cells[:, CO_MOTION] / (due.sum() + 1e-6)
    return float(min(1.0, due.sum() / 12) * np.clip((0.22 - agreement) / 0.12, 0, 1))


RULES = Rules(drop=DROP, tolerance_s=0.35, least_support=1.0, least=1.5, score=score)
