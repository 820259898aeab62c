"""From matches between references to pairs, groups and advice on what to keep."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from cliptrace.core.intervals import Union
from cliptrace.core.match import Edits, Match, Medium, Span
from cliptrace.core.records import Recalled, Reference

Relation: TypeAlias = Literal["identical", "duplicate", "excerpt", "shared"]

# A file is inside another when no more of it than the larger of these is left unmatched.
SLACK_S, SLACK_SHARE, MAX_SLACK_S = 1.0, 0.04, 5.0
MAX_FRAMING = 0.2
MAX_RETIMING = 0.05
MIN_SHARED_S = 3.0
"""Less in common than this, such as one sound effect, does not make a pair."""
IDENTICAL_SCORE = 1e6


@dataclass(frozen=True, slots=True)
class Pair:
    """Two files with material in common. For an excerpt, `a` is the part and `b` its source."""

    a: str
    b: str
    relation: Relation
    matches: tuple[Match, ...]


@dataclass(frozen=True, slots=True)
class Group:
    """Files that `keep` makes redundant, each shown to be so directly and not through a third."""

    keep: str
    why: str
    duplicates: tuple[str, ...]
    excerpts: tuple[str, ...]
    duplicate_bytes: int
    excerpt_bytes: int


@dataclass(frozen=True, slots=True)
class Duplicates:
    """Groups with the most to gain first, and every pair of files with anything in common."""

    groups: tuple[Group, ...]
    pairs: tuple[Pair, ...]
    incomplete: tuple[str, ...] = ()
    """Files that share something with more references than a search can list."""


def organise(searched: Sequence[Recalled]) -> Duplicates:
    by_hash = {entry.reference.sha256: entry for entry in searched}
    files = _files([entry.reference for entry in searched])
    pairs = [pair for entry in searched for pair in _identical(entry.reference, files)]
    inside: dict[str, dict[str, Relation]] = defaultdict(dict)
    for a, b, matches in _best_directions(by_hash):
        relation, part, whole = _relate(a, b, matches)
        keys = part.reference.sha256, whole.reference.sha256
        if relation != "shared":
            inside[keys[1]][keys[0]] = relation
        elif max(match.query_span.seconds for match in matches) < MIN_SHARED_S:
            continue
        if relation == "duplicate":
            inside[keys[0]][keys[1]] = relation
        query, reference = (files[entry.reference.sha256].names[0] for entry in (a, b))
        named = tuple(replace(match, query=query, reference=reference) for match in matches)
        pairs.append(Pair(files[keys[0]].names[0], files[keys[1]].names[0], relation, named))
    groups = sorted(
        _groups(by_hash, inside, files),
        key=lambda group: -group.duplicate_bytes - group.excerpt_bytes,
    )
    incomplete = tuple(entry.reference.path for entry in searched if entry.incomplete)
    return Duplicates(tuple(groups), tuple(pairs), incomplete)


class _Files(NamedTuple):
    """The separate files that hold one content, and whether they can be seen now."""

    names: list[str]
    present: bool


def _files(references: Sequence[Reference]) -> dict[str, _Files]:
    """Links to one file count once, and a path that now holds something else not at all."""
    latest = {path: reference.id for reference in references for path in reference.paths}
    result = {}
    for reference in references:
        found: dict[tuple[int, int], str] = {}
        gone = []
        for path in sorted(reference.paths, key=os.path.islink):
            try:
                status = os.stat(path)  # noqa: PTH116 - the stored text, exactly
            except OSError:
                gone.append(path)
                continue
            if latest[path] == reference.id and status.st_size == reference.size:
                found.setdefault((status.st_dev, status.st_ino), path)
        names = [*found.values()] or gone or [f"{reference.path} (older content)"]
        result[reference.sha256] = _Files(names, bool(found))
    return result


def _identical(reference: Reference, files: Mapping[str, _Files]) -> Iterator[Pair]:
    first, *others = files[reference.sha256].names
    whole = Span(0.0, reference.seconds)
    for other in others:
        match = Match(
            other,
            first,
            whole,
            whole,
            IDENTICAL_SCORE,
            "audio+video" if len(reference.media) == 2 else reference.media[0],
            reference_hash=reference.sha256,
            tags=reference.tags,
        )
        yield Pair(other, first, "identical", (match,))


def _best_directions(
    by_hash: Mapping[str, Recalled],
) -> Iterator[tuple[Recalled, Recalled, list[Match]]]:
    """Each pair once, seen from the side that found more."""
    found: dict[tuple[str, str], list[Match]] = defaultdict(list)
    for key, entry in by_hash.items():
        for match in entry.matches:
            if match.reference_hash in by_hash and not _is_ignored(entry.reference, match):
                found[key, match.reference_hash].append(match)

    def amount(key: tuple[str, str]) -> tuple[float, tuple[str, str]]:
        return sum(m.query_span.seconds * len(m.media) for m in found.get(key, ())), key

    for a, b in found:
        if amount((a, b)) > amount((b, a)):
            yield by_hash[a], by_hash[b], found[a, b]


def _is_ignored(query: Reference, match: Match) -> bool:
    hidden = Union(query.ignored).overlap(match.query_span)
    return hidden > 0 and match.query_span.seconds - hidden < SLACK_S


def _relate(
    a: Recalled, b: Recalled, matches: Sequence[Match]
) -> tuple[Relation, Recalled, Recalled]:
    """The relation, then the part and the whole."""
    plain = [match for match in matches if not _is_edited(match.edits)]
    a_in_b = _is_covered(a.content, [(m.media, m.query_span) for m in plain])
    b_in_a = _is_covered(b.content, [(m.media, m.reference_span) for m in plain])
    if a_in_b and b_in_a:
        return "duplicate", a, b
    part, whole = (b, a) if b_in_a else (a, b)
    # A song is not made redundant by a film in which it plays.
    heard_in = "video" in whole.content and "video" not in part.content
    return "excerpt" if (a_in_b or b_in_a) and not heard_in else "shared", part, whole


def _is_edited(edits: Edits) -> bool:
    """An inset, a crop or another speed makes a new work, not a spare copy."""
    corners = zip(edits.corners or (), ((0, 0), (1, 0), (1, 1), (0, 1)), strict=False)
    reframed = any(max(abs(x - u), abs(y - v)) > MAX_FRAMING for (x, y), (u, v) in corners)
    return reframed or any(abs((r or 1) - 1) > MAX_RETIMING for r in (edits.speed, edits.pitch))


def _is_covered(content: Mapping[Medium, Span], matched: Sequence[tuple[str, Span]]) -> bool:
    return bool(content) and all(
        whole.seconds - Union(span for media, span in matched if medium in media).overlap(whole)
        <= min(MAX_SLACK_S, max(SLACK_S, SLACK_SHARE * whole.seconds), whole.seconds / 2)
        for medium, whole in content.items()
    )


def _groups(
    by_hash: Mapping[str, Recalled],
    inside: Mapping[str, Mapping[str, Relation]],
    files: Mapping[str, _Files],
) -> Iterator[Group]:
    """Sources choose before excerpts and better copies before worse, so nothing chains."""
    excerpts = {key for parts in inside.values() for key in parts if parts[key] == "excerpt"}

    def merits(key: str) -> dict[str, float]:
        reference = by_hash[key].reference
        return {
            "it is the only one still at its path": files[key].present,
            "it is undamaged": not reference.damage,
            "it has the largest picture": reference.width * reference.height,
            "it has the highest bit rate": reference.bit_rate,
        }

    order = sorted(by_hash, key=lambda k: (k not in excerpts, *merits(k).values()), reverse=True)
    placed: set[str] = set()
    for key in order:
        if key in placed:
            continue
        parts = {
            part: relation
            for part, relation in inside.get(key, {}).items()
            if part not in placed and files[key].present >= files[part].present
        }
        keep, *twins = files[key].names
        placed.update([key, *parts])
        same = [part for part in parts if parts[part] == "duplicate"]
        shorter = [part for part in parts if parts[part] == "excerpt"]
        why = "the files are identical" if twins else "it holds all of the others"
        if same:
            rival = merits(max(same, key=lambda part: [*merits(part).values()]))
            why = next((r for r, v in merits(key).items() if v > rival[r]), "it is as good as any")
        if twins or parts:
            copies, pieces = (
                [(name, by_hash[k].reference.size) for k in keys for name in files[k].names]
                for keys in ([key, *same], shorter)
            )
            names, sizes = zip(*(_split(entries) for entries in (copies[1:], pieces)), strict=True)
            yield Group(keep, why, names[0], names[1], sizes[0], sizes[1])


def _split(entries: Sequence[tuple[str, int]]) -> tuple[tuple[str, ...], int]:
    return tuple(name for name, _ in entries), sum(size for _, size in entries)
