"""Copy the references of other indexes into one. The sources are only read, and may be in use."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from cliptrace.core.errors import DamageError, UsageError
from cliptrace.core.records import KindKey
from cliptrace.files.durable import reading, sync, written
from cliptrace.store import entries, kinds
from cliptrace.store.catalog import Catalog
from cliptrace.store.entries import NewFingerprint, NewReference
from cliptrace.store.fingerprints import FingerprintFile
from cliptrace.store.inventory import KindsOf, inventory
from cliptrace.store.kinds import Definition
from cliptrace.store.reports import Merged
from cliptrace.store.schema import NAME
from cliptrace.store.writer import Writer


def merge(
    folder: Path, sources: Sequence[Path], kinds_of: KindsOf, progress: Callable[[float], None]
) -> Merged:
    """Copies fingerprints of every kind and version, known or not. Segments are derived again.

    Nothing is written if models or settings clash.
    """
    with ExitStack() as stack:
        origins = [stack.enter_context(closing(Catalog(source))) for source in sources]
        if (folder / NAME).exists():
            if any(folder.samefile(source) for source in sources):
                raise UsageError(f"cannot merge {folder} into itself")
            _check_definitions([stack.enter_context(closing(Catalog(folder))), *origins])
        else:
            _check_definitions(origins)
        catalog = stack.enter_context(closing(Catalog(folder, create=True)))
        copier = _Copier(stack.enter_context(Writer(catalog)))

        def report(number: int, share: float) -> None:
            progress((number + share) / len(origins))

        for number, origin in enumerate(origins):
            copier.copy_all(origin, partial(report, number))
        counts = len(copier.added), len(copier.seen - copier.added)
        missing = (kind.shortfall for kind in inventory(catalog, kinds_of) if kind.missing)
        return Merged(*counts, tuple(copier.conflicts), tuple(missing))


def _check_definitions(catalogs: Sequence[Catalog]) -> None:
    first: dict[KindKey, tuple[Definition, Path]] = {}
    for catalog in catalogs:
        catalog.check()
        for definition in kinds.definitions(catalog):
            other, folder = first.setdefault(definition.key, (definition, catalog.folder))
            if clash := other.clash(definition):
                raise UsageError(
                    f"{folder} and {catalog.folder} made their {definition.name} fingerprints with "
                    f"{clash}, so they cannot be merged"
                )


class _Copier:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.seen: set[str] = set()
        self.added: set[str] = set()
        self.conflicts: dict[str, None] = {}

    def copy_all(self, origin: Catalog, progress: Callable[[float], None]) -> None:
        """Goes round again if a reference vanishes, so that one which replaced it is not missed."""
        whole = False
        while not whole:
            with origin.transaction():
                definitions, listed = kinds.definitions(origin), entries.read(origin)
            for definition in definitions:
                kinds.adopt(self._writer.catalog, definition)
            whole = True
            for done, entry in enumerate(listed, 1):
                whole &= self._copy(origin, entry)
                progress(done / len(listed))

    def _copy(self, origin: Catalog, entry: NewReference) -> bool:
        catalog = self._writer.catalog
        with catalog.transaction():
            known, held = catalog.by_hash(entry.sha256), catalog.kinds_held(entry.sha256)
        copies = []
        for stored in (stored for stored in entry.fingerprints if stored.key not in held):
            if (copy := self._copy_fingerprint(origin, stored)) is None:
                return False
            copies.append(copy)
        new = replace(entry, fingerprints=tuple(copies), relies_on=held)
        if (reference := self._writer.add(new, moves=False)) is None:
            return False
        self.seen.add(entry.sha256)
        if known is None:
            self.added.add(entry.sha256)
        for key, value in entry.tags.items():
            if (own := reference.tags[key]) != value:
                self.conflicts[f"{reference.path}: kept {key}={own} rather than {value}"] = None
        return True

    def _copy_fingerprint(self, origin: Catalog, stored: NewFingerprint) -> NewFingerprint | None:
        """None if a writer has removed it from the source."""
        target = self._writer.incoming / stored.path.name
        try:
            source = FingerprintFile(stored.path)
            source.check()
            with reading(stored.path):
                content = stored.path.read_bytes()
        except FileNotFoundError as error:
            if origin.names_fingerprint(stored.path.name):
                raise DamageError(stored.path, "is missing") from error
            return None
        with written(target) as file:
            file.write(content)
            sync(file)
        # A catalog of format 1 does not have the numbers of tracks.
        return stored._replace(path=target, track=source.trailer.get("track", stored.track))
