"""Search every reference among the others, at a cost that a shared intro does not square.

The first file to meet a crowd finds all of it. From then on, lookups pass over that stretch in
the other files of the crowd, so each of them finds just the first one there.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from cliptrace.core.intervals import Union
from cliptrace.core.match import MEDIA, Medium
from cliptrace.core.options import Options
from cliptrace.core.records import Recalled, Reference
from cliptrace.duplicates.common import Sighting, crowded
from cliptrace.duplicates.settings import COMMON
from cliptrace.workers.batch import FILES_AHEAD_PER_WORKER
from cliptrace.workers.pool import Workers

JOB = "cliptrace.jobs.recall:search"


def survey(
    pool: Workers, folder: Path, references: Sequence[Reference], options: Options, all_pairs: bool
) -> Generator[Recalled]:
    """The searches, in order. They give the same for any number of workers."""
    hidden = _Hidden({reference.sha256: reference.id for reference in references})
    pending: deque[Future[Recalled]] = deque()
    ahead = pool.size
    try:
        for done in range(len(references)):
            for reference in references[done + len(pending) : done + ahead]:
                arguments = reference.path, reference, folder, options, hidden.packed
                pending.append(pool.submit(JOB, *arguments))
            found = pending.popleft().result()
            yield found
            ahead = min(ahead + 1, FILES_AHEAD_PER_WORKER * pool.size)
            if not all_pairs and hidden.learn(found):  # the searches in hand do not know of it
                ahead = pool.size
                while pending:
                    pending.pop().cancel()
    finally:
        for work in pending:
            work.cancel()


class _Hidden:
    """The stretches that lookups pass over."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self._ids = ids
        self._spans: dict[Medium, dict[int, Union]] = {m: defaultdict(Union) for m in MEDIA}
        self.packed: dict[Medium, bytes] = {}
        """As the job takes them: doubles, with a reference's id, a start and an end for each."""

    def learn(self, found: Recalled) -> bool:
        """Hide the crowds that one search met. Returns whether anything new is hidden."""
        new_s, margin_s = 0.0, COMMON.margin_s
        for medium, spans in self._spans.items():
            sightings = [
                Sighting.of(match)
                for match in found.matches
                if medium in match.media and match.reference_hash in self._ids
            ]
            for _, crowd in crowded(sightings, COMMON.crowd_files):
                for other, _, (start, end), _ in crowd:
                    new_s += spans[self._ids[other]].add((start - margin_s, end + margin_s))
        if new_s:
            self.packed = {medium: _packed(spans) for medium, spans in self._spans.items() if spans}
        return new_s > 0


def _packed(spans: Mapping[int, Union]) -> bytes:
    numbers = (number for id_, own in spans.items() for span in own for number in (id_, *span))
    return array("d", numbers).tobytes()
