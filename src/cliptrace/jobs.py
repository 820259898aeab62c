"""The work on one file, as a worker process does it."""

import os
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from cliptrace import methods
from cliptrace.errors import MediaError, UsageError
from cliptrace.ignoring import outside_ignored
from cliptrace.inputs import Outcome, content_hash, stamp_of
from cliptrace.match import Hit, Match, Medium
from cliptrace.media.excerpts import shown_size
from cliptrace.media.info import MediaInfo, Track
from cliptrace.media.reader import Block, Reader
from cliptrace.options import Options
from cliptrace.pool import PULSE
from cliptrace.protocol import Detector, Extractor, Kind, Lexicon, Scanner
from cliptrace.store import compaction, merging, verification
from cliptrace.store.catalog import Catalog
from cliptrace.store.kinds import recipe_of, record, recorded_model
from cliptrace.store.prints import PrintWriter
from cliptrace.store.reports import Merged, Verification
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.writer import NewPrint, NewReference, Writer, writing


def fingerprint(path: str, folder: Path, incoming: Path, names: tuple[str, ...]) -> NewReference:
    """Write the fingerprints that the index lacks for this file into `incoming`."""
    catalog = _catalog(folder)
    sha256, status = _hash(path)
    kinds = methods.kinds(names)
    identity = path, stamp_of(status), sha256, status.st_size, names
    relies_on: tuple[str, ...] = ()
    if known := catalog.by_hash(sha256):
        relies_on = known.methods
        held = methods.kinds(relies_on)
        kinds = [kind for kind in kinds if kind not in held and kind.medium in known.media]
        if not kinds:
            return NewReference(*identity, relies_on=relies_on)
    for kind in kinds:
        record(catalog, kind)
    models = {kind: recorded_model(catalog, kind) or {} for kind in kinds}
    outputs: dict[Track, dict[Kind, tuple[Extractor, PrintWriter]]] = {}

    def take(track: Track, block: Block) -> None:
        if track not in outputs:
            outputs[track] = {
                kind: (
                    kind.extractor(models[kind]),
                    PrintWriter(incoming / f"{uuid.uuid4().hex}.{kind.name}", kind),
                )
                for kind in kinds
                if kind.medium == track.medium
            }
        for extractor, writer in outputs[track].values():
            for rows in extractor.push(block):
                writer.write(rows)

    with writing(folder):
        wanted = {kind.medium for kind in kinds}
        info = _completed(path, read_blocks(path, wanted, take), wanted, outputs)
        if _hash_is_stale(path, status):
            raise MediaError(path, "it changed while it was being read")
        about = {"path": path, "sha256": sha256, "size": status.st_size, "info": asdict(info)}
        prints = []
        for track, by_kind in sorted(outputs.items()):
            tracks = sum(other.medium == track.medium for other in outputs)
            place = {"methods": names, "track": track.number, "tracks": tracks}
            for kind, (extractor, writer) in by_kind.items():
                for rows in extractor.finish():
                    writer.write(rows)
                recipe = recipe_of(catalog, kind.name)
                writer.finish({**about, **place, "recipe": recipe and recipe.digest()})
                prints.append(NewPrint(kind.name, kind.version, writer.ticks, writer.path))
    return NewReference(*identity, info, tuple(prints), relies_on)


def _completed(
    path: str, info: MediaInfo, wanted: Collection[Medium], tracks: Iterable[Track]
) -> MediaInfo:
    """Without the media that gave nothing, and with the size of a picture that was not read."""
    read = {track.medium for track in tracks}
    if not (media := tuple(m for m in info.media if m in read or m not in wanted)):
        raise MediaError(path, "it is too short to hold any sound or picture")
    if "video" in media and "video" not in wanted:
        with suppress(MediaError):
            width, height = shown_size(path)
            info = replace(info, width=width, height=height)
        PULSE.waited_s = None
    return replace(info, media=media)


def search(path: str, name: str, folder: Path, options: Options) -> Outcome:
    """Find the copies in one file, and report them under the query id `name`."""
    began = time.perf_counter()
    method = methods.load(options.method)
    library = snapshot(folder, method.kinds, method.lexicons)
    detectors = usable_detectors(library, options)
    scanners: dict[Track, list[Scanner]] = {}

    def take(track: Track, block: Block) -> None:
        if track not in scanners:
            scanners[track] = [
                d.scanner(library, options) for d in detectors if d.medium == track.medium
            ]
        for scanner in scanners[track]:
            scanner.push(block)

    info = read_blocks(path, {detector.medium for detector in detectors}, take)
    hits = [hit for group in scanners.values() for scanner in group for hit in scanner.finish()]
    # Before fusion, so that a range lends no score; after it, since fusion can widen a hit.
    hits = method.fuse(outside_ignored(hits, library.ignored), library, options)
    hits = outside_ignored(hits, library.ignored)
    threshold = method.threshold(library, options)
    kept = [hit for hit in hits if options.weak or hit.score >= threshold]
    searched = {track.medium for track in scanners}
    matches = tuple(name_hits(name, kept, library.catalog, threshold, searched))
    return Outcome(
        name, "searched", info=info, matches=matches, seconds=time.perf_counter() - began
    )


def usable_detectors(library: Snapshot, options: Options) -> list[Detector]:
    """The detectors that have references to search. Refuses if some references would be unseen."""
    detectors = methods.load(options.method).detectors
    wanted = [detector for detector in detectors if options.media in (None, detector.medium)]
    if not wanted:
        raise UsageError(f"method {options.method} does not search {options.media}")
    for kind in (kind for detector in wanted for kind in detector.kinds):
        if lacking := library.lacking(kind, methods.storing(kind, library.methods)):
            raise UsageError(
                f"{len(lacking)} of the references, such as "
                f"{library.catalog.references(lacking[:1])[0].path}, lack the fingerprints of "
                f"method {options.method}; add them with `cliptrace add PATH... "
                f"--index {library.catalog.folder} --method {options.method}`"
            )
    return [detector for detector in wanted if library.prints(detector.kinds[0])]


def update_segments(folder: str) -> None:
    """Bring every inverted file up to date."""
    catalog = _catalog(Path(folder))
    with Writer(catalog) as writer:
        with writer.turn():
            lexicons = methods.lexicons(catalog.methods())
            writer.drop_segments(keep=[lexicon.name for lexicon in lexicons])
        for lexicon in lexicons:
            compaction.update(writer, lexicon)


def verify(folder: str, repair: bool) -> Verification:
    run = verification.repair if repair else verification.verify
    return run(Path(folder), methods.kinds, _report)


def merge(folder: str, sources: Sequence[Path]) -> Merged:
    return merging.merge(Path(folder), sources, _report)


def name_hits(
    query: str,
    hits: Iterable[Hit],
    catalog: Catalog,
    threshold: float,
    searched: Collection[Medium],
) -> list[Match]:
    """Hits as users see them, in order of time. Those of a reference since removed are dropped."""
    hits = sorted(hits, key=lambda hit: (hit.query_span.start, -hit.score))
    references = {r.id: r for r in catalog.references([hit.reference for hit in hits])}
    return [
        Match(
            query,
            reference.path,
            hit.query_span,
            hit.reference_span,
            hit.score,
            hit.media,
            hit.edits,
            differs=next(
                (m for m in reference.media if m in searched and m not in hit.media), None
            ),
            weak=hit.score < threshold,
            reference_hash=reference.sha256,
            tags=reference.tags,
            evidence=hit.evidence,
        )
        for hit in hits
        if (reference := references.get(hit.reference))
    ]


_snapshots: dict[tuple[Catalog, Sequence[Kind], Sequence[Lexicon]], Snapshot] = {}


def snapshot(folder: Path, kinds: tuple[Kind, ...], lexicons: tuple[Lexicon, ...]) -> Snapshot:
    """The present state of an index, shared by this process's jobs until it changes."""
    key = _catalog(folder), kinds, lexicons
    view = _snapshots.get(key)
    if view is None or view.generation != view.catalog.generation():
        _snapshots.clear()
        view = _snapshots[key] = Snapshot(*key)
    return view


_catalogs: dict[Path, Catalog] = {}


def _catalog(folder: Path) -> Catalog:
    catalog = _catalogs.get(folder)
    if catalog is None or catalog.replaced:
        _catalogs.clear()
        catalog = _catalogs[folder] = Catalog(folder)
    return catalog


def _report(share: float) -> None:
    PULSE.share = share


def _hash(path: str) -> tuple[str, os.stat_result]:
    try:
        status = Path(path).stat()
        read_blocks(path, (), lambda *_: None)  # refuse a disk image before hashing all of it
        return content_hash(path), status
    except OSError as error:
        raise MediaError(path, error.strerror or "cannot be read") from error


def _hash_is_stale(path: str, before: os.stat_result) -> bool:
    try:
        after = Path(path).stat()
    except OSError:
        return False  # moved away, but read whole through the open file
    return (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)


def read_blocks(
    path: str, media: Collection[Medium], take: Callable[[Track, Block], None]
) -> MediaInfo:
    PULSE.waited_s = 0.0
    with Reader(path, media) as reader:
        for track, block in reader:
            PULSE.waited_s = None
            take(track, block)
            PULSE.share = min(1.0, reader.position_s / reader.stated_s) if reader.stated_s else 0.0
            PULSE.waited_s = 0.0
        PULSE.waited_s = None
        return reader.info
