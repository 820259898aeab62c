"""Search one file, whole or in parts."""

import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from cliptrace import methods
from cliptrace.errors import IncomparableError, UsageError
from cliptrace.forks import Call, Fork
from cliptrace.ignoring import outside_ignored
from cliptrace.inputs import Outcome
from cliptrace.jobs.reading import open_part, read_blocks
from cliptrace.jobs.views import snapshot
from cliptrace.match import Hit, Match, Medium
from cliptrace.media.info import MediaInfo, Track
from cliptrace.media.parts import WHOLE, Part, Reading, divide, joined
from cliptrace.media.reader import Block, Reader
from cliptrace.options import Options
from cliptrace.protocol import Detector, DivisibleScanner, Scanner
from cliptrace.store.catalog import Catalog
from cliptrace.store.snapshot import Snapshot

WORDS: dict[Medium, str] = {"audio": "sound", "video": "picture"}
INCOMPLETE = "incomplete: more references share some of it than the method can list"


class Scanned(NamedTuple):
    """What one part of a query gave."""

    part: Part
    reading: Reading
    findings: dict[Track, list[object]]
    seconds: float


def search(path: str, name: str, folder: Path, options: Options) -> Outcome | Fork:
    """Find the copies in one file, and report them under the query id `name`."""
    scan = _Scan(folder, options)
    with scan.open(path) as reader:
        check_comparable(path, reader.media, scan.library, options)
        parts = divide(reader, scan.media)
        if parts == [WHOLE] or not scan.method.divisible:
            return scan.outcome(name, scan.read(reader).info)
    calls = [Call(f"{__name__}:scan_part", (folder, options, part)) for part in parts]
    return Fork(calls, Call(f"{__name__}:conclude", (name, folder, options)))


def scan_part(path: str, folder: Path, options: Options, part: Part) -> Scanned:
    scan = _Scan(folder, options)
    reading = scan.read(scan.open(path, part))
    findings = {track: [s.findings() for s in scan.divisible(track)] for track in scan.scanners}
    return Scanned(part, reading, findings, time.perf_counter() - scan.began)


def conclude(
    path: str, name: str, folder: Path, options: Options, parts: Sequence[Scanned]
) -> Outcome:
    """Join what the parts found. Without parts that fit together, read the whole file."""
    scan = _Scan(folder, options)
    if (info := joined([scanned.reading for scanned in parts])) is None:
        return scan.outcome(name, scan.read(scan.open(path)).info)
    for scanned in parts:
        scan.began -= scanned.seconds
        for track, findings in scanned.findings.items():
            for scanner, found in zip(scan.divisible(track), findings, strict=False):
                scanner.extend(found, scanned.part.from_s)
    return scan.outcome(name, info)


class _Scan:
    def __init__(self, folder: Path, options: Options) -> None:
        self.began, self.options = time.perf_counter(), options
        self.method = methods.load(options.method)
        self.library = snapshot(folder, self.method.kinds, self.method.lexicons)
        self.detectors = usable_detectors(self.library, options)
        self.media = {detector.medium for detector in self.detectors}
        self.scanners: dict[Track, list[Scanner]] = {}

    def of(self, track: Track) -> list[Scanner]:
        if track not in self.scanners:
            fitting = (d for d in self.detectors if d.medium == track.medium)
            self.scanners[track] = [d.scanner(self.library, self.options) for d in fitting]
        return self.scanners[track]

    def divisible(self, track: Track) -> list[DivisibleScanner]:
        return cast("list[DivisibleScanner]", self.of(track))

    def open(self, path: str, part: Part = WHOLE) -> Reader:
        return open_part(path, self.media, part, self.method.picture_rate)

    def read(self, reader: Reader) -> Reading:
        def take(track: Track, block: Block) -> None:
            for scanner in self.of(track):
                scanner.push(block)

        return read_blocks(reader, take)

    def outcome(self, name: str, info: MediaInfo) -> Outcome:
        library, options = self.library, self.options
        hits = [hit for group in self.scanners.values() for s in group for hit in s.finish()]
        # Before fusion, so that a range lends no score; after it, since fusion can widen a hit.
        hits = self.method.fuse(outside_ignored(hits, library.ignored), library, options)
        hits = outside_ignored(hits, library.ignored)
        threshold = self.method.threshold(library, options)
        kept = [hit for hit in hits if options.weak or hit.score >= threshold]
        searched = {track.medium for track in self.scanners}
        matches = tuple(name_hits(name, kept, library.catalog, threshold, searched))
        seconds = time.perf_counter() - self.began
        capped = any(scanner.capped for group in self.scanners.values() for scanner in group)
        incomplete = INCOMPLETE if capped else ""
        return Outcome(
            name, "searched", info=info, matches=matches, seconds=seconds, incomplete=incomplete
        )


def check_comparable(
    path: str, media: Collection[Medium], library: Snapshot, options: Options
) -> None:
    """Refuse a query for which "no copies" would only mean that nothing was looked at."""
    searched = {d.medium for d in methods.load(options.method).detectors}
    if not (wanted := [m for m in media if m in searched and options.media in (None, m)]):
        cause = f"it has no {WORDS[options.media or searched.pop()]}"
    elif library.hours() and not any(
        d.medium in wanted for d in usable_detectors(library, options)
    ):
        cause = f"no reference has {' or '.join(WORDS[medium] for medium in wanted)}"
    else:
        return
    raise IncomparableError(path, f"{cause}, so nothing could be compared")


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
