"""The one scale of scores, and the threshold on it.

A score of s means that unrelated material scores as much once in 10**s hours of query times
hours of reference. `benchmarks/calibrate.py` fits the tails; docs/scores.md has the method.
"""

import math
from typing import NamedTuple

from cliptrace.match import Medium
from cliptrace.options import Profile


class Tail(NamedTuple):
    """Raw evidence at score 0, and the further evidence for each tenfold drop in false alarms."""

    origin: float
    decade: float


TAILS: dict[Medium, Tail] = {"audio": Tail(9.83, 2.08), "video": Tail(2.15, 2.86)}
QUERY_HOURS: dict[Profile, float] = {"nofa": 100.0, "balanced": 1.0}
MIN_INDEX_HOURS = 1.0
"""A small index is often like its queries, so it gets no lower threshold than this one."""
CHANCE = -1.5
"""What the best alignment of two unrelated clips typically scores."""


def score(medium: Medium, evidence: float) -> float:
    return (evidence - TAILS[medium].origin) / TAILS[medium].decade


def threshold(profile: Profile, index_hours: float) -> float:
    return math.log10(QUERY_HOURS[profile] * max(MIN_INDEX_HOURS, index_hours))
