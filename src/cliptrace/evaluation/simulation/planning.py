"""Which queries to make, and their making on all cores."""

import math
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cliptrace.core.errors import MediaError, UsageError
from cliptrace.core.match import Media
from cliptrace.core.records import Outcome
from cliptrace.evaluation.files import write_truth
from cliptrace.evaluation.records import Copy, Query, Truth
from cliptrace.evaluation.simulation.filler import Source, choose
from cliptrace.evaluation.simulation.render import SIDE, QuerySpec, ShortError, SilentError
from cliptrace.evaluation.simulation.sources import MEASURE, survey
from cliptrace.evaluation.simulation.transforms import TRANSFORMS, media_of, parse
from cliptrace.files.drafts import replacing, unless_finished
from cliptrace.files.guard import check_outside
from cliptrace.files.inputs import PathLike, Paths, as_list
from cliptrace.index import Progress
from cliptrace.media.encode import FPS
from cliptrace.workers.pool import Pool

RENDER = "cliptrace.evaluation.simulation.render:render"
TRIES = 8
MAX_COPY_S = 3600
# A header's length includes padding that is never played.
MARGIN_S = 0.2
_STEADY_SOUND = [n for n, t in TRANSFORMS.items() if t.medium == "audio" and not t.retimes]


@dataclass(frozen=True, slots=True)
class Simulation:
    """What `simulate` made."""

    truth: Truth
    problems: list[Outcome]
    """The inputs that failed or were skipped, and the queries that could not be made."""


class _Order(NamedTuple):
    """A query that is wanted. Its recipe is drawn anew for each try."""

    name: str
    label: str
    number: int
    """Counts within the label. The remainder by 3 is: copy alone, copy amid filler, filler."""


def simulate(
    paths: Paths,
    folder: PathLike,
    *,
    transforms: Iterable[str] = (),
    media: Media | None = None,
    each: int = 6,
    seed: int = 0,
    seconds: tuple[float, float] = (3, 30),
    filler: Paths = (),
    speech: Paths = (),
    side: int = SIDE,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Write `queries/` and `truth.csv` into a new or empty folder.

    There are `each` queries per transform: by turns a copy alone, a copy between unrelated
    material, and unrelated material only. Copies are between the two lengths in `seconds`.
    Unrelated material and voices are cut from `filler` and `speech`, or made up.
    """
    labels = [
        "+".join(parse(t)) for t in ([transforms] if isinstance(transforms, str) else transforms)
    ]
    if not 1 <= seconds[0] <= seconds[1] <= MAX_COPY_S:
        raise UsageError(f"give the shortest length, then the longest, from 1 to {MAX_COPY_S} s")
    if each < 1 or seed < 0 or side < 32:
        raise UsageError("`each` must be at least 1, `seed` at least 0 and `side` at least 32")
    groups, out = [as_list(group) for group in (paths, filler, speech)], Path(as_list(folder)[0])
    _check_folder(out, groups[0])
    with closing(Pool(jobs)) as pool:
        (references, others, voices), problems = survey(pool, groups)
        maker = _Maker(
            pool, references, others, voices, problems, out / "queries", media, seed, seconds, side
        )
        labels = maker.possible(list(dict.fromkeys(labels)))
        for name, group, usable in ("filler", groups[1], others), ("speech", groups[2], voices):
            if group and not usable:
                raise UsageError(f"the {name} has no readable file that is not in the collection")
        wanted = list(product(labels, range(each)))
        # Shuffled, so that a query's name gives nothing away.
        shuffled = np.random.default_rng(seed).permutation(len(wanted))
        orders = [_Order(f"q{n:04d}", *wanted[place]) for n, place in enumerate(shuffled)]
        maker.folder.mkdir(parents=True)
        # The workers go first, or they would still be writing.
        with unless_finished([maker.folder]), closing(pool):
            truth = maker.make(orders, progress)
            with replacing(out / "truth.csv") as file:
                write_truth(truth, file)
    return Simulation(truth, problems)


def check_empty(folder: Path) -> None:
    check_outside(folder)
    if folder.exists() and not (folder.is_dir() and next(folder.iterdir(), None) is None):
        raise UsageError(f"{folder} is not a new or empty folder, and nothing is ever overwritten")


def _check_folder(folder: Path, collection: Sequence[str]) -> None:
    check_empty(folder)
    for path in collection:
        if Path(path).is_dir() and folder.resolve().is_relative_to(Path(path).resolve()):
            raise UsageError(f"{folder} is inside {path}, where queries would pass for references")


@dataclass(slots=True)
class _Maker:
    pool: Pool
    references: list[Source]
    filler: list[Source]
    voices: list[Source]
    problems: list[Outcome]
    folder: Path
    media: Media | None
    seed: int
    seconds: tuple[float, float]
    side: int

    def possible(self, labels: list[str]) -> list[str]:
        """The given transforms, or all that suit the collection."""
        lead = {None: ("audio", "video"), "audio+video": ("video",)}.get(self.media, (self.media,))
        for label in labels:
            if self.media in ("audio", "video") and media_of(label.split("+")) != (self.media,):
                raise UsageError(f"{label} does not go with media {self.media}")
        wanted = labels or [name for name, t in TRANSFORMS.items() if t.medium in lead]
        lacking = [label for label in wanted if not self._fitting(self._chain(label, 0))]
        if lacking and (labels or lacking == wanted):
            needs = " and ".join(media_of(self._chain(lacking[0], 0)))
            failed = next((p for p in self.problems if p.status == "failed"), None)
            raise UsageError(
                f"the collection has no readable file longer than {self.seconds[0]:g} s"
                + (f" with {needs}" if labels or self.media else "")
                + (f" ({failed.path}: {failed.reason})" if failed else "")
            )
        return [label for label in wanted if label not in lacking]

    def make(self, orders: list[_Order], progress: Progress | None) -> Truth:
        """Works in rounds, so that what is learnt about a file does not depend on timing."""
        made: dict[_Order, tuple[float, Copy | None]] = {}
        causes: dict[_Order, str] = {}
        for attempt in range(TRIES):
            drawn = {o: self._draw(o, attempt) for o in orders if o not in made}
            work = [(o, *job, self.pool.submit(RENDER, *job)) for o, job in drawn.items() if job]
            suspect: dict[str, QuerySpec] = {}
            for order, path, spec, future in work:
                try:
                    made[order] = future.result()
                except MediaError as error:
                    spec.target.unlink(missing_ok=True)
                    causes[order] = str(error)
                    if isinstance(error, ShortError):
                        suspect[path] = spec
                    elif not isinstance(error, SilentError):
                        self._drop(error)
                if progress:
                    progress(len(made) / len(orders))
            for path, spec in suspect.items():
                self._remeasure(path, spec)
        self.problems += [
            Outcome(o.name, "failed", f"no {o.label} query could be made ({causes[o]})")
            for o in orders
            if o not in made
        ]
        done = [(order, *made[order]) for order in orders if order in made]
        absolute = os.path.abspath  # as the index spells it, links and all
        return Truth(
            [copy._replace(reference=absolute(copy.reference)) for *_, copy in done if copy],
            {order.name: Query(order.label, round(length, 3)) for order, length, _ in done},
        )

    def _chain(self, label: str, pick: int) -> tuple[str, ...]:
        """With both media wanted, a transform of one gets a companion for the other."""
        names = tuple(label.split("+"))
        if self.media != "audio+video" or len(media := media_of(names)) == 2:
            return names
        return *names, "V0-nothing" if "audio" in media else _STEADY_SOUND[pick]

    def _fitting(self, names: tuple[str, ...]) -> list[Source]:
        needed, shortest = set(media_of(names)), self.seconds[0] + MARGIN_S
        return [s for s in self.references if s.seconds >= shortest and needed.issubset(s.media)]

    def _draw(self, order: _Order, attempt: int) -> tuple[str, QuerySpec] | None:
        # A transform's queries stay the same when others are asked for too.
        seed = self.seed, zlib.crc32(order.label.encode()), order.number, attempt
        rng = np.random.default_rng([*seed, 1])
        names = self._chain(order.label, int(rng.integers(len(_STEADY_SOUND))))
        if not (fitting := self._fitting(names)):
            return None
        source = choose(rng, fitting)
        room = math.floor((source.seconds - MARGIN_S) * FPS)

        def frames(low_s: float, high_s: float) -> int:
            return round(FPS * low_s * math.pow(high_s / low_s, rng.random()))

        length = min(room, frames(self.seconds[0], min(self.seconds[1], room / FPS)))
        first = None if order.number % 3 == 2 else int(rng.integers(room - length + 1))
        around_s = min(2, self.seconds[0]), min(8, self.seconds[1])
        lead, tail = (frames(*around_s) if order.number % 3 else 0 for _ in range(2))
        target = self.folder / (order.name + (".mkv" if "video" in media_of(names) else ".flac"))
        setting = self.side, tuple(self.filler), tuple(self.voices)
        return source.path, QuerySpec(target, names, seed, length, first, lead, tail, *setting)

    def _remeasure(self, path: str, spec: QuerySpec) -> None:
        try:
            _, seconds = self.pool.submit(MEASURE, path, media_of(spec.transforms)).result()
        except MediaError as error:
            self._drop(error)
        else:
            self.references = [
                s._replace(seconds=seconds) if s.path == path else s for s in self.references
            ]

    def _drop(self, error: MediaError) -> None:
        if all(problem.path != error.path for problem in self.problems):
            self.problems.append(Outcome(error.path, "failed", error.cause))
        for sources in self.references, self.filler, self.voices:
            sources[:] = [source for source in sources if source.path != error.path]
