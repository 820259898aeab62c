"""The one scale of scores, and the threshold on it.

A score of s means that unrelated material scores as much once in 10**s hours of query times
hours of reference.
"""

import math

from cliptrace.core.options import Profile
from cliptrace.methods.default.settings import SCALE, Tail


def score(tail: Tail, evidence: float) -> float:
    return (evidence - tail.origin) / tail.decade


def threshold(profile: Profile, index_hours: float) -> float:
    query_hours = SCALE.nofa_hours if profile == "nofa" else SCALE.balanced_hours
    return math.log10(query_hours * max(SCALE.min_index_hours, index_hours))
