"""Check every part of an index, and replace its catalog by one that lists what is sound."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from cliptrace.core.errors import DamageError, StoreError
from cliptrace.files.durable import InUseError, move_in, sync, written
from cliptrace.store import entries, kinds, salvage
from cliptrace.store.catalog import Catalog
from cliptrace.store.entries import NewFingerprint
from cliptrace.store.fingerprints import FingerprintFile
from cliptrace.store.inventory import KindsOf, inventory
from cliptrace.store.reports import Verification
from cliptrace.store.salvage import Claims, Plan
from cliptrace.store.schema import ASIDE, FINGERPRINTS, INCOMING, LOCK, NAME, SEGMENTS
from cliptrace.store.segments import check_segment
from cliptrace.store.trailers import Trailer
from cliptrace.store.writer import Writer, uncommitted, writing

Progress = Callable[[float], None]


@dataclass
class _Survey:
    claims: Claims = field(default_factory=Claims)
    trailers: dict[NewFingerprint, Trailer] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """With the catalog and the fingerprints."""
    derived_problems: list[str] = field(default_factory=list)
    unsearchable: tuple[str, ...] = ()

    def report(self, plan: Plan | None) -> Verification:
        plan = plan or Plan(self.claims.references)
        return Verification(
            len(plan.references),
            (*self.problems, *self.derived_problems, *self.unsearchable),
            tuple(plan.lost),
            tuple(plan.recovered),
            unsearchable=self.unsearchable,
        )


def verify(folder: Path, kinds_of: KindsOf, progress: Progress) -> Verification:
    """Changes nothing and takes no lock, so the index may be in use or read-only."""
    survey = _survey(folder, kinds_of, progress)
    return survey.report(_plan(survey, kinds_of))


def repair(folder: Path, kinds_of: KindsOf, progress: Progress) -> Verification:
    """Afterwards the index is sound, but its segments may have to be derived again."""
    with suppress(DamageError):
        Catalog(folder).close()  # refuses a folder that is no index, before a lock is put in it
    with writing(folder), FileLock(folder / LOCK):
        survey = _survey(folder, kinds_of, progress)
        if plan := _plan(survey, kinds_of):
            aside = _rebuild(folder, plan)
            with closing(Catalog(folder)) as catalog:
                survey.unsearchable = _unsearchable(catalog, kinds_of)
            return replace(survey.report(plan), kept_at=str(aside))
    if survey.derived_problems:
        with closing(Catalog(folder)) as catalog, Writer(catalog) as writer:
            writer.drop_segments()
    return survey.report(None)


def _plan(survey: _Survey, kinds_of: KindsOf) -> Plan | None:
    return salvage.plan(survey.claims, survey.trailers, kinds_of) if survey.problems else None


def _survey(folder: Path, kinds_of: KindsOf, progress: Progress) -> _Survey:
    # In this order, a file that a running writer adds or removes is never taken for a stray.
    present = {path for path in (folder / FINGERPRINTS).glob("*") if not path.name.startswith(".")}
    unsettled = uncommitted(folder)
    survey, catalog, has_tracks = _Survey(), None, True
    with ExitStack() as stack:
        try:
            catalog = stack.enter_context(closing(Catalog(folder)))
            with catalog.transaction():
                catalog.check()
                survey.claims, has_tracks = salvage.sound_claims(catalog), catalog.format > 1
                survey.unsearchable = _unsearchable(catalog, kinds_of)
                survey.problems += _model_problems(catalog, kinds_of)
        except DamageError as error:
            survey.problems.append(error.problem)
            survey.claims = salvage.damaged_claims(catalog) if catalog else Claims()
            catalog = None
        unsettled |= uncommitted(folder)
        owners = {f.path: (c.sha256, f) for c in survey.claims.references for f in c.fingerprints}
        if catalog:
            survey.derived_problems += _segment_problems(catalog)
            present = {path for path in present if path.name not in unsettled} | set(owners)
        for done, path in enumerate(sorted(present), 1):
            try:
                file = FingerprintFile(path)
                file.check()
                trailer = file.trailer
                key = trailer["kind"], trailer["version"]
                stored = NewFingerprint(*key, trailer["ticks"], path, trailer["track"])
                survey.trailers[stored] = trailer
                if path in owners and not has_tracks:
                    stored = stored._replace(track=owners[path][1].track)
                if catalog and owners.get(path) != (trailer["sha256"], stored):
                    problem = f"{path} belongs to {trailer['path']}, which the catalog does not say"
                    survey.problems.append(problem)
            except DamageError as error:
                survey.problems.append(error.problem)
            except FileNotFoundError:
                if catalog and catalog.names_fingerprint(path.name):
                    survey.problems.append(f"{path} is missing")
            progress(done / len(present))
    return survey


def _unsearchable(catalog: Catalog, kinds_of: KindsOf) -> tuple[str, ...]:
    return tuple(
        problem
        for kind in inventory(catalog, kinds_of)
        for problem in (kind.mismatch, "" if kind.optional else kind.shortfall)
        if problem
    )


def _model_problems(catalog: Catalog, kinds_of: KindsOf) -> Iterator[str]:
    for kind in kinds_of(catalog.methods()):
        definition = kinds.definition_of(catalog, kind.key)
        if definition and not definition.packed_model:
            yield kinds.model_lost(catalog, kind).problem


def _segment_problems(catalog: Catalog) -> Iterator[str]:
    for (name,) in catalog.query("SELECT file FROM segments"):
        path = catalog.folder / SEGMENTS / name
        try:
            check_segment(path)
        except DamageError as error:
            yield error.problem
        except FileNotFoundError:
            if catalog.query("SELECT 1 FROM segments WHERE file = ?", name):
                yield f"{path} is missing"


def _rebuild(folder: Path, plan: Plan) -> Path:
    """Deletes nothing. Stopped at any step, it leaves the old catalog or the new one."""
    for name in ASIDE, INCOMING:
        (folder / name).mkdir(exist_ok=True)
    aside = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=folder / ASIDE))
    shutil.copymode(folder, aside)
    draft = folder / INCOMING / aside.name
    with closing(Catalog(draft, create=True)) as catalog, catalog.transaction(write=True):
        for definition in plan.definitions:
            kinds.adopt(catalog, definition)
        for entry in plan.references:
            entries.enter(catalog, entry)
    if (folder / NAME).exists():
        with written(aside / NAME) as copy:
            copy.write((folder / NAME).read_bytes())
            sync(copy)
        shutil.copymode(folder / NAME, aside / NAME)
    move_in(list(folder.glob(f"{NAME}-*")), aside)  # an old journal would spoil the new catalog
    try:
        move_in([draft / NAME], folder)
    except StoreError as error:
        if not (isinstance(error.__cause__, PermissionError) and (draft / NAME).exists()):
            raise
        move_in(list(aside.glob(f"{NAME}-*")), folder)
        for unused in aside, draft:
            shutil.rmtree(unused, ignore_errors=True)
        advice = "nothing was changed; close the other programs that use the index, and try again"
        raise InUseError(f"{error}; {advice}") from error
    kept = {stored.path for entry in plan.references for stored in entry.fingerprints}
    move_in([path for path in (folder / FINGERPRINTS).glob("*") if path not in kept], aside)
    return aside
