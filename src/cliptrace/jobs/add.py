"""Fingerprint one file, whole or in parts."""

import os
import uuid
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from cliptrace import methods
from cliptrace.core.errors import MediaError, StoreError
from cliptrace.core.match import Medium
from cliptrace.core.pulse import PULSE
from cliptrace.core.records import MediaInfo
from cliptrace.files.inputs import content_hash, stamp_of
from cliptrace.jobs.reading import open_part, read_blocks
from cliptrace.jobs.views import catalog_of, retrying
from cliptrace.media.excerpts import shown_size
from cliptrace.media.info import Track
from cliptrace.media.parts import WHOLE, Part, Reading, divide, joined
from cliptrace.media.reader import Block
from cliptrace.protocol import Extractor, Kind
from cliptrace.store.fingerprints import Chunks, FingerprintWriter
from cliptrace.store.kinds import definition_of, record, recorded_model
from cliptrace.store.writer import NewFingerprint, NewReference, writing
from cliptrace.workers.forks import Call, Fork


class Order(NamedTuple):
    """What is to be made of one file, and where."""

    folder: Path
    incoming: Path
    new: NewReference
    status: os.stat_result
    kind_names: tuple[str, ...]

    @property
    def kinds(self) -> list[Kind]:
        return [kind for kind in methods.kinds(self.new.methods) if kind.name in self.kind_names]

    @property
    def media(self) -> set[Medium]:
        return {kind.medium for kind in self.kinds}

    @property
    def picture_rate(self) -> float:
        rates = {methods.load(name).picture_rate for name in self.new.methods}
        return rates.pop() if len(rates) == 1 else 0


class Extracted(NamedTuple):
    reading: Reading
    chunks: dict[tuple[Track, str], Chunks]
    """By track and name of kind."""


@retrying
def fingerprint(
    path: str, folder: Path, incoming: Path, names: tuple[str, ...]
) -> NewReference | Fork:
    """Write the fingerprints that the index lacks for this file into `incoming`."""
    catalog = catalog_of(folder)
    kinds = methods.kinds(names)
    try:
        status = Path(path).stat()
        # Opening it first refuses a disk image before all of it is hashed.
        with open_part(path, ()) as header:
            parts = divide(header, {kind.medium for kind in kinds})
        new = NewReference(path, stamp_of(status, path), content_hash(path), status.st_size, names)
    except OSError as error:
        raise MediaError(path, error.strerror or "cannot be read") from error
    with catalog.transaction():
        known, held = catalog.by_hash(new.sha256), catalog.kinds_held(new.sha256)
    if known:
        new = replace(new, relies_on=held)
        kinds = [kind for kind in kinds if kind.key not in held and kind.medium in known.media]
        if not kinds:
            return new
    for kind in kinds:
        record(catalog, kind)
    order = Order(folder, incoming, new, status, tuple(kind.name for kind in kinds))
    if parts == [WHOLE] or not all(methods.load(name).divisible for name in names):
        return assemble(path, order, [])
    scratch = incoming / uuid.uuid4().hex
    with writing(folder):
        scratch.mkdir()
    calls = [Call(f"{__name__}:extract", (order, scratch, part)) for part in parts]
    return Fork(calls, Call(f"{__name__}:assemble", (order,)), scratch)


@retrying
def extract(path: str, order: Order, target: Path, part: Part) -> Extracted:
    catalog, kinds = catalog_of(order.folder), order.kinds
    models = {kind: recorded_model(catalog, kind) or {} for kind in kinds}
    outputs: dict[Track, dict[Kind, tuple[Extractor, FingerprintWriter]]] = {}

    def take(track: Track, block: Block) -> None:
        if track not in outputs:
            outputs[track] = {
                kind: (
                    kind.extractor(models[kind]),
                    FingerprintWriter(_new_file(target, kind.name), kind, *part, part.from_s),
                )
                for kind in kinds
                if kind.medium == track.medium
            }
        for extractor, writer in outputs[track].values():
            for rows in extractor.push(block):
                writer.write(rows)

    chunks = {}
    with writing(order.folder):
        reading = read_blocks(open_part(path, order.media, part, order.picture_rate), take)
        for track, by_kind in sorted(outputs.items()):
            for kind, (extractor, writer) in by_kind.items():
                for rows in extractor.finish():
                    writer.write(rows)
                chunks[track, kind.name] = writer.finish()
    return Extracted(reading, chunks)


def assemble(path: str, order: Order, parts: Sequence[Extracted]) -> NewReference:
    """Join the parts' fingerprints. Without parts that fit together, read the whole file."""
    if (info := joined([part.reading for part in parts])) is None:
        parts = [extract(path, order, order.incoming, WHOLE)]
        info = parts[0].reading.info
    tracks = {track for track, _ in parts[0].chunks}
    info, new = _completed(path, info, order.media, tracks), order.new
    if _changed(path, order.status):
        raise MediaError(path, "it changed while it was being read")
    made = {(chunks.kind, chunks.version) for chunks in parts[0].chunks.values()}
    about = {"path": path, "sha256": new.sha256, "size": new.size, "info": asdict(info)}
    about |= {"methods": new.methods, "kinds": sorted(made | set(new.relies_on))}
    fingerprints = []
    with writing(order.folder):
        for (track, name), chunks in parts[0].chunks.items():
            if len(parts) > 1:
                each = [part.chunks[track, name] for part in parts]
                chunks = Chunks.join(each, _new_file(order.incoming, name))
            count = sum(other.medium == track.medium for other in tracks)
            key, place = (name, chunks.version), {"track": track.number, "tracks": count}
            if (definition := definition_of(catalog_of(order.folder), key)) is None:
                raise StoreError(f"the index at {order.folder} was replaced; try again")
            chunks.write_trailer({**about, **place, **definition.trailer()})
            fingerprints.append(NewFingerprint(*key, chunks.frames, chunks.path, track.number))
    return replace(new, info=info, fingerprints=tuple(fingerprints))


def _new_file(folder: Path, kind: str) -> Path:
    return folder / f"{uuid.uuid4().hex}.{kind}"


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


def _changed(path: str, before: os.stat_result) -> bool:
    try:
        after = Path(path).stat()
    except OSError:
        return False  # moved away, but read whole through the open file
    return (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
