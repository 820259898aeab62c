"""Choose the files to keep, with as few close comparisons as will settle it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from cliptrace.comparison.results import Comparison
from cliptrace.duplicates.links import Links
from cliptrace.duplicates.settings import PAIRING

type Compared = dict[tuple[str, str], Comparison | str]
"""By the hashes of A and B: their comparison, or why it failed."""


class Choice(NamedTuple):
    keepers: dict[str, str]
    """For each spare file, the kept file that was shown to hold all of it."""
    compared: Compared
    unsettled: list[str]
    """Kept files that met the limit on comparisons."""


def merits(links: Links, key: str) -> dict[str, float]:
    """What decides between files that can stand in for each other, in order."""
    reference = links.searched[key].reference
    return {
        "it is undamaged": not reference.damage,
        "it has the largest picture": reference.width * reference.height,
        "it has the highest bit rate": reference.bit_rate,
    }


def choose(
    links: Links, online: Collection[str], compare: Callable[[Sequence[tuple[str, str]]], Compared]
) -> Choice:
    """Compare in rounds, until each file is spare or has met every kept file that may hold it.

    The likely best goes first, so n copies of one film mostly take n - 1 comparisons.
    """
    chooser = _Chooser(links, online)
    while True:
        choice, wanted = chooser.plan()
        if not wanted:
            return choice
        chooser.learn(compare(wanted))


class _Chooser:
    def __init__(self, links: Links, online: Collection[str]) -> None:
        self._links = links
        self._rivals: dict[str, list[str]] = defaultdict(list)
        parts: set[str] = set()
        for link in sorted(links.pairs, key=lambda link: -max(m.score for m in link.matches)):
            if link.likely and link.query in online and link.reference in online:
                self._rivals[link.query].append(link.reference)
                self._rivals[link.reference].append(link.query)
                parts.update(link.inside if link.relation == "excerpt" else ())
        self._homes = {key: links.home(key) for key in online}

        def promise(key: str) -> tuple[bool, int]:
            return key in parts, -round(links.searched[key].reference.seconds)

        ranked = sorted(online, key=lambda key: [*merits(links, key).values()], reverse=True)
        self._ranks = {key: rank for rank, key in enumerate(ranked)}
        self._order = sorted(ranked, key=promise)
        self._compared: Compared = {}
        self._holders: dict[str, list[str]] = defaultdict(list)
        self._beaten: set[str] = set()
        self._tries: Counter[str] = Counter()

    def learn(self, compared: Compared) -> None:
        self._compared |= compared
        for (a, b), result in compared.items():
            self._tries[b] += 1
            if isinstance(result, Comparison):
                for part, whole, own, other in (
                    (a, b, result.only_a, result.only_b),
                    (b, a, result.only_b, result.only_a),
                ):
                    if not own:
                        self._holders[part].append(whole)
                        if other or self._ranks[whole] < self._ranks[part]:
                            self._beaten.add(part)

    def plan(self) -> tuple[Choice, list[tuple[str, str]]]:
        """The choice by what is known, and the comparisons that it still needs."""
        choice, wanted = Choice({}, self._compared, []), []
        kept: set[str] = set()
        in_crowd: dict[tuple[int, bool], list[str]] = defaultdict(list)
        for key in sorted(self._order, key=self._beaten.__contains__):
            if holders := kept.intersection(self._holders[key]):
                choice.keepers[key] = min(holders, key=self._ranks.__getitem__)
                continue
            rivals: Iterable[str] = (rival for rival in self._rivals[key] if rival in kept)
            if (home := self._homes[key]) is not None:
                rivals = chain(rivals, in_crowd[home, True], in_crowd[home, False])
            if rival := next((rival for rival in rivals if self._is_open(key, rival)), None):
                if self._tries[key] < PAIRING.max_tries:
                    wanted.append((rival, key))
                    continue  # nothing is compared with it until it is known to stay
                choice.unsettled.append(key)
            kept.add(key)
            for number in self._links.crowds(key):
                in_crowd[number, number == home].append(key)
        return choice, wanted

    def _is_open(self, key: str, other: str) -> bool:
        tried = (other, key) in self._compared or (key, other) in self._compared
        return not tried and self._links.may_replace(key, other)
