"""Which id of the truth a detector's id means: one side often has paths and the other stems."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cliptrace.core.errors import UsageError
from cliptrace.files.formats import printable
from cliptrace.files.inputs import MEDIA_SUFFIXES

_SUFFIXES = MEDIA_SUFFIXES | {".gif", ".ivf", ".nut"}
# Terminal colours, control characters and spaces of no width.
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\0-\x1f\u200b\ufeff]")

type _Fit = tuple[tuple[int, bool, bool, bool], str]
"""How close an id is, and the id."""


class _Name(NamedTuple):
    text: str
    parts: tuple[str, ...]
    """The folders and the stem, without the leading zeros that a spreadsheet drops."""
    stem: str
    suffix: str


def resolve(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name that means a `known` id to that id.

    Two ids fit if one path is the end of the other, and their extensions are the same or one
    has none. The closest fit counts, and a tie is an error, never a guess.
    """
    ids, names = dict.fromkeys(known), dict.fromkeys(names)
    exact = {name: name for name in names if name in ids}
    if len(exact) == len(names):
        return exact
    whole: defaultdict[tuple[str, ...], list[_Name]] = defaultdict(list)
    longer: defaultdict[tuple[str, ...], list[_Name]] = defaultdict(list)
    for id_ in map(_split, ids):
        whole[id_.parts].append(id_)
        for start in range(1, len(id_.parts)):
            longer[id_.parts[start:]].append(id_)

    def fits(name: _Name) -> Iterator[_Fit]:
        parts = name.parts
        tiers = [(len(parts), False, longer.get(parts, ()))]
        tiers += [(len(parts) - i, not i, whole.get(parts[i:], ())) for i in range(len(parts))]
        for shared, same, candidates in tiers:
            for id_ in candidates:
                if (alike := name.suffix == id_.suffix) or not (name.suffix and id_.suffix):
                    yield (shared, same, name.stem == id_.stem, alike), id_.text

    claims = defaultdict(list)
    for name in names:
        if name not in exact and (found := list(fits(_split(name)))):
            closeness, meant = _closest(found, name, "the truth")
            claims[meant].append((closeness, name))
    return exact | {
        _closest(claimants, meant, "the results")[1]: meant
        for meant, claimants in claims.items()
        if meant not in exact
    }


def lookalikes(names: Iterable[str], known: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Ids that differ from a `known` one only as typing does. They may still be two files."""

    def stems(ids: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        for id_ in dict.fromkeys(ids):
            stem = _split(id_).stem
            yield folded(_split(_UNSEEN.sub("", id_)).stem), stem, id_

    first: dict[str, tuple[str, str]] = {}
    for ours, ids in (True, known), (False, names):
        for key, stem, id_ in stems(ids):
            if ours:
                first.setdefault(key, (stem, id_))
            if key in first and first[key][0] != stem:
                yield first[key][1], id_


def _closest(fits: list[_Fit], name: str, where: str) -> _Fit:
    best, *others = sorted(fits, reverse=True)
    if others and others[0][0] == best[0]:
        raise UsageError(
            f"{name} may mean {others[0][1]} or {best[1]} in {where}; "
            "use ids with enough of the path to tell them apart"
        )
    return best


def _split(name: str) -> _Name:
    """Spelled as it is after a trip through a CSV file, from any system."""
    text = unicodedata.normalize("NFC", printable(name)).replace("\\", "/")
    path, dot, ending = text.rpartition(".")
    if not path or (suffix := dot + ending.lower()) not in _SUFFIXES:
        path, suffix = text, ""
    *folders, stem = [part for part in path.split("/") if part not in ("", ".", "..")] or [""]
    return _Name(name, (*folders, stem.lstrip("0") if stem.isdigit() else stem), stem, suffix)


def folded(name: str) -> str:
    """The same for every way to type a name, such as `Crop` and `crop`."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".") or name
