"""The numbers of the default method that sound and picture share, all on the query's side.

Each medium has its own in its folder, and `matching/settings.py` has those that know no method.
"""

from typing import NamedTuple


class Pace(NamedTuple):
    """The windows of a query. The margins let a short copy on a border be seen whole."""

    step_s: float
    """What each window adds of the query."""
    before_s: float
    after_s: float
    """A live window reaches to the newest block, so this adds no delay there: it is the part that
    the next window may still judge again."""


class ScaleSettings(NamedTuple):
    """The one scale of scores. `benchmarks/calibrate.py` fits it; docs/scores.md has the method."""

    nofa_hours: float = 100.0
    """Hours of query for each false alarm that the profile `nofa` aims at."""
    balanced_hours: float = 1.0
    """The same for `balanced`."""
    min_index_hours: float = 1.0
    """A small index is often like its queries, so it gets no lower threshold than this one."""
    chance: float = -1.5
    """The score that the best alignment of two unrelated clips typically has."""
    evidence_steps: int = 200
    """The most values in a match's evidence, which is enough to draw it."""
    cells_per_step: int = 4
    """The fewest cells in one such value, since single cells are noisy."""


class Tail(NamedTuple):
    """A medium's raw evidence on unrelated material."""

    origin: float
    """The evidence at score 0."""
    decade: float
    """The further evidence for each tenfold drop in false alarms."""


class FusionSettings(NamedTuple):
    """How the hits of tracks and media become one."""

    sync_s: float = 1.0
    """Sound and picture this far out of step are on one alignment, as after a poor remux."""
    overlap_share: float = 1 / 3
    """Hits must share this much of the shorter one's time to be of one copy..."""
    overlap_s: float = 3.0
    """...or this many seconds."""
    recur_share: float = 0.9
    """A picture moves to the sound's place if this share of its frames are the same there."""
    drowned_s: float = 5.0
    """The longest that faint sound may be missing at an end of a copy whose picture goes on."""
    weak_s: float = 10.0
    """A medium under the threshold splits a sure copy only if it lasts this long. A shorter one
    leaves it undecided whether that medium differs."""


FILE_PACE = Pace(32.0, 4.0, 4.0)
"""Long enough that the margins cost a quarter, and short enough to bound the memory."""
SCALE, FUSION = ScaleSettings(), FusionSettings()
