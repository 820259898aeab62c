"""Search one file, whole or in parts."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from cliptrace.core.options import Options
from cliptrace.core.records import INCOMPLETE, MediaInfo, Outcome
from cliptrace.jobs.pipeline import Pipeline
from cliptrace.jobs.reading import open_part, read_blocks
from cliptrace.media.info import Track
from cliptrace.media.parts import WHOLE, Part, Reading, divide, joined
from cliptrace.media.reader import Block, Reader
from cliptrace.protocol import DivisibleScanner, Scanner, WatchfulScanner
from cliptrace.workers.forks import Call, Fork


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
        scan.check_comparable(path, reader.media)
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


class _Scan(Pipeline):
    """The pipeline with a file as its source."""

    tells_incomplete = True

    def __init__(self, folder: Path, options: Options) -> None:
        self.began = time.perf_counter()
        super().__init__(folder, options)
        self.media = {detector.medium for detector in self.detectors}
        self.scanners: dict[Track, list[Scanner]] = {}

    def of(self, track: Track) -> list[Scanner]:
        if track not in self.scanners:
            fitting = (d for d in self.detectors if d.medium == track.medium)
            self.scanners[track] = [d.scanner(self.index, self.options) for d in fitting]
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
        scanners = [scanner for group in self.scanners.values() for scanner in group]
        hits = [hit for scanner in scanners for hit in scanner.finish()]
        watchful = {detector.medium for detector in self.detectors if detector.activity}
        activity = [
            (track.medium, scanner.activity)
            for track, group in self.scanners.items()
            if track.medium in watchful
            for scanner in cast("list[WatchfulScanner]", group)
        ]
        hits = self.copies(hits, activity)
        matches = tuple(self.matches(name, hits, {track.medium for track in self.scanners}))
        seconds = time.perf_counter() - self.began
        incomplete = INCOMPLETE * any(scanner.capped for scanner in scanners)
        incomplete = f"incomplete: {self.incomplete}" if self.incomplete else incomplete
        return Outcome(
            name, "searched", info=info, matches=matches, seconds=seconds, incomplete=incomplete
        )
