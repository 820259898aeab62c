"""Commit a file's new version with the tags and never-match ranges of the old one."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cliptrace.core.match import Span
from cliptrace.core.records import Reference
from cliptrace.files.formats import clock
from cliptrace.store.writer import NewReference, Writer
from cliptrace.workers.pool import Workers


class Replacer:
    """For one batch of files."""

    def __init__(self, writer: Writer, workers: Workers) -> None:
        self._writer, self._workers = writer, workers
        self._replaced: dict[str, Reference] = {}
        """By hash. Content that only moved aside comes back later in the batch."""
        self._left: dict[str, int] = {}
        """Paths that content moved from earlier in the batch, with its reference's id."""

    def add(self, new: NewReference) -> tuple[Reference | None, str]:
        """Like `Writer.add`. Also returns what could not be kept, in words."""
        unmoved = set()
        if ranged := [old for old in self._older(new) if old.ignored]:
            job, folder = "cliptrace.jobs.ranges:unmoved", self._writer.catalog.folder
            unmoved = self._workers.submit(job, new.path, folder, new, ranged, urgent=True).result()
        with self._writer.turn():
            olds = self._older(new)  # again, since someone may have tagged them meanwhile
            tags = {key: value for old in olds for key, value in old.tags.items()}
            kept = {span for old in olds for span in old.ignored if (old.sha256, span) in unmoved}
            if own := self._replaced.get(new.sha256):
                tags, kept = tags | own.tags, kept | set(own.ignored)
            known = self._writer.catalog.by_hash(new.sha256)
            heir = replace(new, tags=tags, ignored=tuple(kept))
            reference = self._writer.add(heir, replace=True)
        if reference is None:
            return None, ""
        if known:
            self._left.update(dict.fromkeys(set(known.paths) - set(reference.paths), known.id))
        self._replaced.update((old.sha256, old) for old in olds if old.tags or old.ignored)
        return reference, _losses(olds, reference)

    def _older(self, new: NewReference) -> list[Reference]:
        catalog = self._writer.catalog
        moved = catalog.references([self._left[new.path]]) if new.path in self._left else []
        return [old for old in (*moved, *catalog.by_path(new.path)) if old.sha256 != new.sha256]


def _losses(olds: Sequence[Reference], now: Reference) -> str:
    notes = [
        f"kept its own tag {key}={now.tags[key]} rather than {value}"
        for old in olds
        for key, value in old.tags.items()
        if now.tags[key] != value
    ]
    if spans := {span for old in olds for span in old.ignored} - set(now.ignored):
        notes.append(
            f"dropped the never-match {'ranges' if len(spans) > 1 else 'range'} {_listed(spans)}, "
            "since the fingerprints do not show the same content at those times; "
            "check, and set anew with `cliptrace tag --ignore`"
        )
    return "; ".join(notes)


def _listed(spans: Collection[Span]) -> str:
    return ", ".join("-".join(map(clock, span)) for span in sorted(spans))
