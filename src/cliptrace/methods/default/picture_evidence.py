"""How the likeness of aligned frames becomes the extent and the score of a copy."""

import numpy as np

from cliptrace.arrays import Bools, Doubles, Floats
from cliptrace.matching.traces import SUPPORT, Rules
from cliptrace.video.thumbnails import motion, paired, texture

LIKENESS, QUERY_TEXTURE, TEXTURE, CO_MOTION, QUERY_MOTION, MOTION, SPOTS = range(SUPPORT + 1, SUPPORT + 8)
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
    result = ((likeness - max(0.15, 0.5 * level)) / max(level, 0.4) * 2).clip(-1, 1)
    result -= ((regret - 0.05) * 12).clip(0, 1.5) * (result > 0)
    # Black against black is no evidence, but it does not end a copy either.
    result[(theirs < 1) & (ours < 3)] = 0.02
    return result  # type: ignore[no-any-return]


def parts(cells: Doubles) -> tuple[float, ...]:
    likeness, amount = cells[:, LIKENESS], np.minimum(cells[:, TEXTURE], 1.5 * cells[:, QUERY_TEXTURE])
    each = -0.5 * np.log1p(-(likeness.clip(0, 0.95) ** 2)) * (amount - 4).clip(0) ** 0.5
    still = np.sort(each)[-max(10, len(each) // 4) :].sum() / max(10, len(each) // 4)
    moved = np.minimum(cells[:, MOTION], 2 * cells[:, QUERY_MOTION])
    moving = ((moved - 4).clip(0, 50) / 50 * (cells[:, CO_MOTION] - 0.1)).sum()
    due = (cells[:, MOTION] - 8).clip(0, 40) / 40 * (cells[:, MOTION] / (cells[:, QUERY_MOTION] + 1)).clip(0, 1)
    agreement = due @ cells[:, CO_MOTION] / (due.sum() + 1e-6)
    return still, moving, due.sum(), agreement, cells[:, SPOTS].max()


def score(cells: Doubles) -> float:
    still, moving, due, agreement, spots = parts(cells)
    return float(still + max(0, moving) + 0.2 * spots)


RULES = Rules(drop=DROP, tolerance_s=0.35, least=1.0, score=score)
