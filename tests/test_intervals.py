"""The union of intervals, against a plain set of whole seconds."""

import random

import pytest

from cliptrace.core.intervals import Union
from cliptrace.core.match import Span


def seconds(spans):
    return [second for start, end in spans for second in range(start, end)]


@pytest.mark.parametrize("seed", range(40))
def test_a_union_holds_each_second_once(seed):
    rng, union, held = random.Random(seed), Union(), set()
    for _ in range(12):
        span = Span(start := rng.randrange(60), start + rng.randrange(12))
        own = set(range(*span))
        assert seconds(union.within(span)) == sorted(own & held)
        assert seconds(union.gaps(span)) == sorted(own - held)
        assert union.overlap(span) == len(own & held)
        assert union.add(span) == len(own - held)
        held |= own
        assert (seconds(union), union.seconds) == (sorted(held), len(held))
