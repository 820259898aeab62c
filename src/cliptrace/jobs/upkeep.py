"""Jobs on the index itself."""

from collections.abc import Sequence
from pathlib import Path

from cliptrace import methods
from cliptrace.core.pulse import PULSE
from cliptrace.jobs.views import catalog_of, forget, retrying
from cliptrace.store import compaction, kinds, merging, verification
from cliptrace.store.inventory import lacking
from cliptrace.store.reports import Merged, Verification
from cliptrace.store.writer import Writer


@retrying
def update_segments(folder: str) -> None:
    """Bring every inverted file up to date."""
    forget(catalogs=False)  # an earlier search would pin the segments that are merged away
    catalog = catalog_of(Path(folder))
    with Writer(catalog) as writer:
        with writer.turn():
            word_kinds = methods.word_kinds(catalog.methods())
            writer.drop_segments(keep=[word_kind.name for word_kind in word_kinds])
        for word_kind in word_kinds:
            if kinds.usable(catalog, word_kind.kind):  # else `search` and `verify` say why not
                compaction.update(writer, word_kind)


@retrying
def unfilled(folder: str, names: Sequence[str]) -> set[int]:
    """The references that lack any kind of fingerprint that these methods store."""
    catalog = catalog_of(Path(folder))
    return {reference for kind in methods.kinds(names) for reference in lacking(catalog, kind)}


@retrying
def verify(folder: str, repair: bool) -> Verification:
    if repair:
        forget()  # Windows does not replace a catalog that is open
    run = verification.repair if repair else verification.verify
    return run(Path(folder), methods.kinds, _report)


@retrying
def merge(folder: str, sources: Sequence[Path]) -> Merged:
    return merging.merge(Path(folder), sources, methods.kinds, _report)


def _report(share: float) -> None:
    PULSE.share = share
