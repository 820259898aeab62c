"""Results as records, CSV and JSON, with users' text kept harmless."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import IO

from cliptrace.core.match import Match
from cliptrace.core.records import Reference

type Record = Mapping[str, object]

MATCH_COLUMNS = (
    *("query_id", "ref_id", "query_start", "query_end", "ref_start", "ref_end", "score", "media"),
    *("speed", "pitch", "mirrored", "rotation", "corners", "differs", "weak", "ref_sha256", "tags"),
)
REFERENCE_COLUMNS = (
    *("ref_id", "sha256", "seconds", "media", "width", "height", "size", "bit_rate"),
    *("methods", "paths", "damage", "tags", "ignored"),
)
MEDIA_WORDS = {"audio": "sound", "video": "picture", "audio+video": "sound and picture"}


def match_record(match: Match) -> Record:
    edits = match.edits
    corners = edits.corners and [[round(x, 3), round(y, 3)] for x, y in edits.corners]
    values = (
        *(match.query, match.reference),
        *(round(time, 3) for time in (*match.query_span, *match.reference_span)),
        *(round(match.score, 3), match.media, _round(edits.speed, 3), _round(edits.pitch, 3)),
        *(edits.mirrored, _round(edits.rotation, 1), corners, match.differs, match.weak),
        *(match.reference_hash, match.tags),
    )
    return dict(zip(MATCH_COLUMNS, values, strict=True))


def reference_record(reference: Reference) -> Record:
    values = (
        *(reference.path, reference.sha256, round(reference.seconds, 3), "+".join(reference.media)),
        *(reference.width, reference.height, reference.size, round(reference.bit_rate)),
        *(reference.methods, reference.paths, reference.damage, reference.tags, reference.ignored),
    )
    return dict(zip(REFERENCE_COLUMNS, values, strict=True))


def describe(match: Match) -> str:
    """What was done to a copy, in a few words."""
    edits = match.edits
    notes = ["weak"] if match.weak else []
    for name, ratio in ("speed", edits.speed), ("pitch", edits.pitch):
        if ratio and abs(ratio - 1) >= 0.01:
            notes.append(f"{name} x{ratio:.2f}")
    if edits.mirrored:
        notes.append("mirrored")
    if edits.rotation and abs(edits.rotation) >= 3:
        notes.append(f"rotated {edits.rotation:.0f} degrees")
    if edits.corners:
        xs, ys = zip(*edits.corners, strict=True)
        if min(xs + ys) < -0.08 or max(xs + ys) > 1.08:
            notes.append("cropped")
        elif (share := (max(xs) - min(xs)) * (max(ys) - min(ys))) < 0.6:
            notes.append(f"inset, {share:.0%} of the picture")
    if match.differs:
        notes.append("other sound" if match.differs == "audio" else "other picture")
    notes += [f"{key}={value}" for key, value in match.tags.items()]
    return ", ".join(notes)


def write_csv(records: Iterable[Record], columns: Sequence[str], file: IO[str]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    for record in records:
        writer.writerow(_cell(column, record[column]) for column in columns)
        file.flush()


def write_json(records: Iterable[Record], file: IO[str]) -> None:
    """An array with one record on each line."""
    separator = "\n"
    file.write("[")
    for record in records:
        file.write(separator + json.dumps(record))
        separator = ",\n"
    file.write("\n]\n")


def clock(seconds: float) -> str:
    """1:02.5 or 1:00:02.5."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    lead = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"{lead}:{tenths / 10:04.1f}"


def size_text(count: int) -> str:
    """A number of bytes, such as 1.25 GB."""
    if count >= 1e9:
        return f"{count / 1e9:.2f} GB"
    return f"{count / 1e6:.1f} MB" if count >= 1e5 else f"{count / 1e3:.0f} kB"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def printable(text: str) -> str:
    """Spell out what a terminal would obey or hide, and bytes that are not text."""
    return "".join(
        c if c.isprintable() or c in _HARMLESS else c.encode("unicode_escape").decode()
        for c in text
    )


# Joiners and wide or fixed spaces occur in ordinary names.
_HARMLESS = "\u00a0\u200c\u200d\u202f\u3000"


def _cell(column: str, value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict | list | tuple):
        return printable(json.dumps(value, ensure_ascii=False)) if value else ""
    if not isinstance(value, str):
        return value
    text = printable(value)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        # A spreadsheet would run this. With "./", a relative path still names its file.
        return ("./" if column.endswith("_id") else "'") + text
    return text


def _round(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits) + 0.0
