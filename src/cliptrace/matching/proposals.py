"""Proposals: alignments that votes suggest, and that are worth verifying."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from cliptrace.core.alignment import Alignment


class Proposal[Guess](NamedTuple):
    """Votes came for this alignment, in frames, between two frames of the query."""

    fingerprint_id: int
    """Of the kind that the words were made from; -1 if it has been removed."""
    alignment: Alignment
    start: int
    stop: int
    guess: Guess
    """What the medium needs besides time: the pitch of a sound, or the place of a picture."""


def varied[Guess](
    proposals: Iterable[Proposal[Guess]],
    source: Callable[[Proposal[Guess]], Hashable],
    twins: Callable[[Proposal[Guess], Proposal[Guess]], bool],
    most: int,
) -> Iterator[Proposal[Guess]]:
    """Without twins, and with at `most` so many from one source for any moment of the query.

    A repetitive reference would otherwise take all the first places.
    """
    chosen: dict[Hashable, list[Proposal[Guess]]] = defaultdict(list)
    for new in (proposal for proposal in proposals if proposal.fingerprint_id >= 0):
        alike = chosen[source(new)]
        rivals = [old for old in alike if old.start <= new.stop and new.start <= old.stop]
        if len(rivals) < most and not any(twins(old, new) for old in rivals):
            alike.append(new)
            yield new
