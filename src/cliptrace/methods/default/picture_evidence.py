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


def measure(seen: Floats, textures: Floats, motions: Floats) -> Floats:
    """The columns from LIKENESS to MOTION, for warped query frames and the reference's own."""
    visible: Bools = ~np.isnan(seen)
    still, moving = paired(texture(seen), textures, visible), paired(motion(seen), motions, visible)
    return np.column_stack([*still, *moving])


def support(measured: Floats, regret: Floats, level: float) -> Floats:
    """From -1 to 1 per frame: whether it belongs to a copy whose usual likeness is `level`.

    `regret` is how much better another moment of the reference fits the frame. It tells the two
    sides of a jump cut apart, although both look much like the aligned frame.
    """
    likeness, ours, theirs = measured[:, :3].T
    result: Floats = ((likeness - max(0.15, 0.5 * level)) / max(level, 0.4) * 2).clip(-1, 1)
    result -= ((regret - 0.05 - 0.2 * (1 - level)) * 12).clip(0, 1.5) * (result > 0)
    # Black against black is no evidence, but it does not end a copy either.
    result[(theirs < 2) & (ours < 3)] = 0.02
    return result


def parts(cells: Doubles) -> tuple[float, ...]:
    return (
        _still(cells),
        _moving(cells),
        _doubt(cells),
        cells[:, SPOTS].max(),
        cells[:, COST].min(),
        np.median(cells[:, LIKENESS]),
        np.median(cells[:, TEXTURE]),
        len(cells),
    )


def score(cells: Doubles) -> float:
    """The picture counts once however long it stands; motion in common counts for every frame."""
    sureness = min(1.0, max(0.0, np.median(cells[:, LIKENESS]) / 0.6)) ** 2
    spots = 0.35 * min(cells[:, SPOTS].max(), 40) * sureness * min(1.0, len(cells) / 20)
    picture = (_still(cells) + spots) * (1 - 0.8 * _doubt(cells))
    return float(picture + max(0.0, _moving(cells)) - cells[:, COST].min())


def moves(cells: Doubles) -> bool:
    """Whether enough happens in the picture to fix its time and speed."""
    return _moving(cells) > 2


def _still(cells: Doubles) -> float:
    """The information that the better frames share with the reference."""
    amount = np.minimum(cells[:, TEXTURE], 1.5 * cells[:, QUERY_TEXTURE])
    each = -0.5 * np.log1p(-(cells[:, LIKENESS].clip(0, 0.95) ** 2)) * (amount - 6).clip(0) ** 0.5
    count = max(10, len(each) // 4)
    return float(np.sort(each)[-count:].sum() / count)


def _moving(cells: Doubles) -> float:
    amount = np.minimum(cells[:, MOTION], 2 * cells[:, QUERY_MOTION])
    return float((amount - 4).clip(0, 50) @ (cells[:, CO_MOTION] - 0.1) / 50)


def _doubt(cells: Doubles) -> float:
    """Near 1 if the reference plainly moves and the query does not follow: one scene, two takes."""
    due = (cells[:, MOTION] - 6).clip(0, 30) / 30
    due *= (cells[:, MOTION] / (cells[:, QUERY_MOTION] + 1)).clip(0, 1)  # noise excuses
    agreement = due @ cells[:, CO_MOTION] / (due.sum() + 1e-6)
    return float(min(1.0, due.sum() / 12) * np.clip((0.22 - agreement) / 0.12, 0, 1))


RULES = Rules(drop=DROP, tolerance_s=0.35, least_support=1.0, least=1.5, score=score)
