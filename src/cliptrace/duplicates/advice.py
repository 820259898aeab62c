"""Put what was found and chosen into pairs, groups and common material, under the files' names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cliptrace.comparison.results import Comparison
from cliptrace.core.intervals import Union
from cliptrace.core.match import MEDIA, Match, Media, Span
from cliptrace.duplicates.choosing import Choice, merits
from cliptrace.duplicates.links import Link, Links, Matched, Material, covered, joint
from cliptrace.duplicates.results import Common, Duplicates, File, Group, Occurrence, Pair, listed
from cliptrace.duplicates.settings import COMMON, PAIRING

IDENTICAL_SCORE = 1e6
OFFLINE = "the media is offline"


def advise(links: Links, files: Mapping[str, Mapping[str, File]], choice: Choice) -> Duplicates:
    """`files` holds the separate files of each content, by path. The first stands for them all."""
    return _Adviser(links, files, choice).advice()


class _Adviser:
    def __init__(
        self, links: Links, files: Mapping[str, Mapping[str, File]], choice: Choice
    ) -> None:
        self._links, self._files, self._choice = links, files, choice
        self._names = {key: next(iter(own)) for key, own in files.items()}
        staying = (
            (number, {key: own for key, own in material.items() if key not in choice.keepers})
            for number, material in enumerate(links.materials)
        )
        self._listed = {
            number: material
            for number, material in sorted(staying, key=lambda each: -len(each[1]))
            if len(material) >= COMMON.least_files
        }
        self._places = {number: place for place, number in enumerate(self._listed)}

    def advice(self) -> Duplicates:
        links, choice = self._links, self._choice
        pairs = {frozenset(link[:2]): self._pair(link) for link in self._all_links()}
        identical = (pair for key in self._files for pair in self._identical(key))
        figures = {
            key: own
            for keys, result in choice.compared.items()
            if isinstance(result, Comparison)
            for key, own in zip(keys, result.figures, strict=True)
        }
        return Duplicates(
            tuple(sorted(self._groups(pairs), key=lambda group: -group.spare_bytes)),
            (*identical, *pairs.values()),
            tuple(entry.reference.path for entry in links.searched.values() if entry.incomplete),
            tuple(map(self._common, self._listed.values())),
            {
                path: replace(file, figures=figures.get(key))
                for key, own in self._files.items()
                for path, file in own.items()
            },
            tuple(self._names[key] for key in choice.unsettled),
            tuple(entry.reference.path for entry in links.searched.values() if entry.digest),
        )

    def _all_links(self) -> Iterator[Link]:
        """Within a crowd, two files may have met only in close comparison. It gives their rows."""
        links = self._links
        yield from links.pairs
        linked = {frozenset(link[:2]) for link in links.pairs}
        scores: dict[str, float] = defaultdict(float)
        for link in links.pairs:
            for key in link.query, link.reference:
                scores[key] = max(scores[key], *(match.score for match in link.matches))
        for (a, b), result in self._choice.compared.items():
            if isinstance(result, Comparison) and frozenset((a, b)) not in linked:
                score, tags = min(scores[a], scores[b]), links.searched[a].reference.tags
                matches = [
                    Match("", "", c.b_span, c.a_span, score, c.media, reference_hash=a, tags=tags)
                    for c in result.changes
                    if c.kind in ("same", "moved", "altered")
                ]
                if matches:
                    yield Link(b, a, matches, frozenset(), likely=True)

    def _pair(self, link: Link) -> Pair:
        names, keys = self._names, (link.query, link.reference)
        query, reference = names[link.query], names[link.reference]
        matches = tuple(replace(m, query=query, reference=reference) for m in link.matches)
        only: dict[str, Sequence[str]] = dict.fromkeys(keys, ())
        inside, obstacle = link.inside, ""
        order = keys if keys in self._choice.compared else keys[::-1]
        result = self._choice.compared.get(order)
        if isinstance(result, Comparison):
            only = dict(zip(order, (result.only_a, result.only_b), strict=True))
            inside = frozenset(key for key in keys if not only[key])
            if inside and all(self._is_whole(result, side) for side in (0, 1)):
                inside = frozenset(keys)
        elif link.likely:
            obstacle = result or self._obstacle(keys)
        else:
            only = {key: list(self._links.only(link, key)) for key in keys}
        a, b = sorted(keys, key=lambda key: key not in inside)
        places = (self._places.get(number) for number in self._links.materials_of(link))
        return Pair(
            *(names[a], names[b], link._replace(inside=inside).relation, matches),
            only_a=tuple(only[a]),
            only_b=tuple(only[b]),
            compared=isinstance(result, Comparison),
            obstacle=obstacle,
            common=min((place for place in places if place is not None), default=None),
        )

    @staticmethod
    def _is_whole(result: Comparison, side: int) -> bool:
        """Whether the other file has all of this one's sound and picture, in whatever quality."""
        own, other = result.figures[side], result.figures[1 - side]
        if (own.sound and not other.sound) or len(own.tracks) > len(other.tracks):
            return False
        kinds = ("removed", "added")[side], "replaced"
        lacking = Union((c.a_span, c.b_span)[side] for c in result.changes if c.kind in kinds)
        return lacking.seconds <= PAIRING.slack_s

    def _obstacle(self, keys: Sequence[str]) -> str:
        if not all(self._files[key][self._names[key]].online for key in keys):
            return OFFLINE
        if any(key in self._choice.keepers for key in keys):
            return "one is already spare beside a third file"
        return "there are too many versions"

    def _identical(self, key: str) -> Iterator[Pair]:
        (first, file), *others = self._files[key].items()
        reference = file.reference
        whole, media = Span(0.0, reference.seconds), joint(reference.media)
        match = Match("", first, whole, whole, IDENTICAL_SCORE, media)
        for other, _ in others:
            matches = (replace(match, query=other, reference_hash=key, tags=reference.tags),)
            obstacle = "" if file.online else OFFLINE
            yield Pair(other, first, "identical", matches, compared=file.online, obstacle=obstacle)

    def _groups(self, pairs: Mapping[frozenset[str], Pair]) -> Iterator[Group]:
        held = defaultdict(list)
        for key, keeper in self._choice.keepers.items():
            if pair := pairs.get(frozenset((key, keeper))):
                held[keeper].append((key, pair))
        for key, own in self._files.items():
            keep, *twins = own
            if not own[keep].online or key in self._choice.keepers or not (twins or held[key]):
                continue
            same = [(part, pair) for part, pair in held[key] if pair.relation == "duplicate"]
            shorter = [part for part, pair in held[key] if pair.relation == "excerpt"]
            why = "it holds all of the others" if shorter else "the files are identical"
            if same:
                why = self._why(
                    key, *max(same, key=lambda s: [*merits(self._links, s[0]).values()])
                )
            copies = self._sizes([key, *(part for part, _ in same)])
            pieces = self._sizes(shorter)
            del copies[keep]
            yield Group(
                keep, why, (*copies,), (*pieces,), sum(copies.values()), sum(pieces.values())
            )

    def _why(self, key: str, rival: str, pair: Pair) -> str:
        if better := pair.only_a or pair.only_b:
            return f"it has {listed(better)}"
        theirs = merits(self._links, rival)
        reasons = (why for why, value in merits(self._links, key).items() if value > theirs[why])
        return next(reasons, "it is as good as any")

    def _sizes(self, keys: Sequence[str]) -> dict[str, int]:
        return {path: f.reference.size for key in keys for path, f in self._files[key].items()}

    def _common(self, material: Material) -> Common:
        return Common(
            tuple(
                Occurrence(self._names[key], span, media)
                for key in sorted(material, key=self._names.__getitem__)
                for span, media in _stretches(material[key])
            )
        )


def _stretches(parts: Matched) -> Iterator[tuple[Span, Media]]:
    """A medium that matches in only some of a stretch gets a stretch of its own."""
    own = {medium: covered(parts, medium) for medium in MEDIA}
    for whole in Union(span for _, span in parts):
        if all(whole.seconds - spans.overlap(whole) <= PAIRING.slack_s for spans in own.values()):
            yield whole, joint(medium for medium in MEDIA if own[medium].overlap(whole))
        else:
            yield from ((span, medium) for medium in MEDIA for span in own[medium].within(whole))
