"""What fingerprints tell of which files share what. Files go by their hashes here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cliptrace.core.intervals import Union
from cliptrace.core.match import MEDIA, Edits, Match, Media, Medium, Span
from cliptrace.core.records import Recalled, Reference
from cliptrace.duplicates.common import Sighting, crowded
from cliptrace.duplicates.results import Relation
from cliptrace.duplicates.settings import COMMON, PAIRING
from cliptrace.files.formats import MEDIA_WORDS, clock

type Matched = list[tuple[Media, Span]]
type Material = dict[str, Matched]
"""Common material: where each of its files holds it."""


class Link(NamedTuple):
    """Two files that match, as seen from the side that found more."""

    query: str
    reference: str
    matches: Sequence[Match]
    inside: frozenset[str]
    """Those of the two that seem to be wholly in the other."""
    likely: bool
    """Whether one may be spare beside the other."""

    @property
    def relation(self) -> Relation:
        return ("shared", "excerpt", "duplicate")[len(self.inside)]

    def sightings(self, key: str) -> list[Sighting]:
        seen = list(map(Sighting.of, self.matches))
        if key == self.query:
            return seen
        return [Sighting(self.query, there, here, media) for _, here, there, media in seen]


class Links:
    """The pairs that the searches found, and the material that many of them have in common."""

    def __init__(self, searched: Mapping[str, Recalled]) -> None:
        self.searched = searched
        found = [Link(*each, frozenset(), likely=False) for each in _best_directions(searched)]
        self.materials = list(_materials(found))
        self._held: dict[str, list[int]] = defaultdict(list)
        for number, material in enumerate(self.materials):
            for key in material:
                self._held[key].append(number)
        self.pairs = [link for link in map(self._judged, found) if link.likely or _counts(link)]

    def crowds(self, key: str) -> list[int]:
        """The materials of a file that are shared so widely that their pairs were not searched."""
        return [n for n in self._held.get(key, ()) if len(self.materials[n]) >= COMMON.crowd_files]

    def home(self, key: str) -> int | None:
        """The crowd that holds most of a file, if there is little of it outside crowds."""
        crowds, activity = self.crowds(key), self.searched[key].activity
        matched = [part for number in crowds for part in self.materials[number][key]]
        if not crowds or min(_shares(activity, matched), default=0) < PAIRING.likely_share:
            return None
        return max(crowds, key=lambda n: Union(s for _, s in self.materials[n][key]).seconds)

    def may_replace(self, a: str, b: str) -> bool:
        """A song is not made redundant by a film in which it plays."""
        return ("video" in self.searched[a].activity) == ("video" in self.searched[b].activity)

    def materials_of(self, link: Link) -> list[int]:
        """The common materials of two files, if they share nothing else."""
        both, seen = self._both(link), link.sightings(link.query)
        known = Union(span for n in both for _, span in self.materials[n][link.query])
        rest = (gap for span in Union(s.here for s in seen) for gap in known.gaps(span))
        return both if all(gap.seconds < PAIRING.min_shared_s for gap in rest) else []

    def only(self, link: Link, key: str) -> Iterator[str]:
        """What one of two files has that was not found in the other."""
        activity, matched = self.searched[key].activity, self._matched(link, key, link.matches)
        for medium, seconds in _unmatched(activity, matched).items():
            if seconds > PAIRING.slack_s:
                yield f"{clock(seconds)} of {MEDIA_WORDS[medium]}"
        if any(_is_edited(match.edits) for match in link.matches):
            yield "its own framing, speed or pitch"
        if "video" not in activity and not self.may_replace(link.query, link.reference):
            yield "the sound by itself"

    def _judged(self, link: Link) -> Link:
        if not self.may_replace(link.query, link.reference):
            return link
        plain = [match for match in link.matches if not _is_edited(match.edits)]
        inside, likely = set(), False
        for key in link.query, link.reference:
            activity, matched = self.searched[key].activity, self._matched(link, key, plain)
            likely |= max(_shares(activity, matched), default=0) >= PAIRING.likely_share
            if _is_covered(activity, matched):
                inside.add(key)
        return link._replace(inside=frozenset(inside), likely=likely or bool(inside))

    def _matched(self, link: Link, key: str, matches: Sequence[Match]) -> Matched:
        """Where a file matches the other. That includes their crowds, where nobody looked."""
        matched = [(s.media, s.here) for s in link._replace(matches=matches).sightings(key)]
        if len(matches) == len(link.matches):
            crowds = set(self.crowds(key)).intersection(self._both(link))
            matched += [part for number in crowds for part in self.materials[number][key]]
        return matched

    def _both(self, link: Link) -> list[int]:
        return [n for n in self._held.get(link.query, ()) if link.reference in self.materials[n]]


def _best_directions(searched: Mapping[str, Recalled]) -> Iterator[tuple[str, str, list[Match]]]:
    found: dict[tuple[str, str], list[Match]] = defaultdict(list)
    for key, entry in searched.items():
        for match in entry.matches:
            if match.reference_hash in searched and not _is_ignored(entry.reference, match):
                found[key, match.reference_hash].append(match)
    for key, match in _lossless_copies(searched):
        if not {(key, match.reference_hash), (match.reference_hash, key)} & found.keys():
            found[key, match.reference_hash].append(match)

    def amount(key: tuple[str, str]) -> tuple[float, tuple[str, str]]:
        return sum(m.query_span.seconds * len(m.media) for m in found.get(key, ())), key

    return ((a, b, found[a, b]) for a, b in found if amount((a, b)) > amount((b, a)))


def _lossless_copies(searched: Mapping[str, Recalled]) -> Iterator[tuple[str, Match]]:
    """Files too short for a search match if they have the very same fingerprints."""
    alike: dict[str, list[Reference]] = defaultdict(list)
    for entry in sorted(searched.values(), key=lambda entry: -entry.reference.bit_rate):
        if entry.digest and entry.activity:
            own, earlier = entry.reference, alike[entry.digest]
            for other in earlier[: COMMON.crowd_files]:
                spans, media = (Span(0.0, own.seconds), Span(0.0, other.seconds)), entry.activity
                match = Match(own.path, other.path, *spans, 0.0, joint(media), tags=other.tags)
                yield own.sha256, replace(match, reference_hash=other.sha256)
            earlier.append(own)


def _materials(links: Iterable[Link]) -> Iterator[Material]:
    """Each is told from the file that matches the most others."""
    seen: dict[str, list[Sighting]] = defaultdict(list)
    for link in links:
        for key in link.query, link.reference:
            seen[key] += link.sightings(key)
    known: dict[str, Union] = defaultdict(Union)
    for key in sorted(seen, key=lambda key: -len({s.other for s in seen[key]})):
        for stretch, sightings in crowded(seen[key], COMMON.least_files, known[key]):
            lengths: dict[str, Union] = defaultdict(Union)
            for sighting in sightings:
                lengths[sighting.other].add(sighting.here)
            least_s = max(PAIRING.min_shared_s, stretch.seconds / 2)
            members = [s for s in sightings if lengths[s.other].seconds >= least_s]
            material: Material = {key: _merged([(s.media, s.here) for s in members])}
            for other, _, there, media in members:
                material.setdefault(other, []).append((media, there))
            if len(material) >= COMMON.least_files:
                for member, parts in material.items():
                    known[member].update(span for _, span in parts)
                yield material


def _merged(matched: Matched) -> Matched:
    return [(medium, span) for medium in MEDIA for span in covered(matched, medium)]


def covered(matched: Matched, medium: Medium) -> Union:
    return Union(span for media, span in matched if medium in media)


def joint(media: Iterable[Media]) -> Media:
    return next(iter(kinds)) if len(kinds := set(media)) == 1 else "audio+video"


def _counts(link: Link) -> bool:
    spans = Union(match.query_span for match in link.matches)
    return any(span.seconds >= PAIRING.min_shared_s for span in spans)


def _is_ignored(query: Reference, match: Match) -> bool:
    hidden = Union(query.ignored).overlap(match.query_span)
    return hidden > 0 and match.query_span.seconds - hidden < PAIRING.slack_s


def _is_edited(edits: Edits) -> bool:
    """An inset, a crop or another speed makes a new work, not a spare copy."""
    corners = zip(edits.corners or (), ((0, 0), (1, 0), (1, 1), (0, 1)), strict=False)
    moves = (max(abs(x - u), abs(y - v)) for (x, y), (u, v) in corners)
    changes = (abs((ratio or 1) - 1) for ratio in (edits.speed, edits.pitch))
    return max(moves, default=0) > PAIRING.max_framing or max(changes) > PAIRING.max_retiming


def _unmatched(activity: Mapping[Medium, Union], matched: Matched) -> dict[Medium, float]:
    """The active seconds of each medium that are not matched."""
    return {
        medium: own.seconds - sum(map(covered(matched, medium).overlap, own))
        for medium, own in activity.items()
    }


def _shares(activity: Mapping[Medium, Union], matched: Matched) -> list[float]:
    rests = _unmatched(activity, matched)
    return [1 - rests[m] / whole.seconds for m, whole in activity.items()]


def _is_covered(activity: Mapping[Medium, Union], matched: Matched) -> bool:
    def slack_s(whole: Union) -> float:
        usual_s = max(PAIRING.slack_s, PAIRING.slack_share * whole.seconds)
        return min(PAIRING.max_slack_s, usual_s, whole.seconds / 2)

    rests = _unmatched(activity, matched)
    return bool(activity) and all(rests[m] <= slack_s(whole) for m, whole in activity.items())
