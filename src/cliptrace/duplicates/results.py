"""What the search for duplicates reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from cliptrace.comparison.results import Figures
from cliptrace.core.intervals import Union
from cliptrace.core.match import MEDIA, Match, Media, Span
from cliptrace.core.records import BRIEF_S, Reference
from cliptrace.files.formats import MEDIA_WORDS, clock, counted, size_text

type Relation = Literal["identical", "duplicate", "excerpt", "shared"]
UNSETTLED = "it stays, but has too many versions to be compared with them all"


@dataclass(frozen=True, slots=True)
class Pair:
    """Two files with material in common. For an excerpt, `a` is the part and `b` its source."""

    a: str
    b: str
    relation: Relation
    matches: tuple[Match, ...]
    only_a: tuple[str, ...] = ()
    """What `a` has and `b` lacks, in short phrases."""
    only_b: tuple[str, ...] = ()
    compared: bool = False
    """Whether the files themselves were compared, and not just their fingerprints."""
    obstacle: str = ""
    """Why they were not, although one may be spare. The relation is then the fingerprints'."""
    common: int | None = None
    """The place in `Duplicates.common` of the material that is all they share."""

    @property
    def seconds(self) -> float:
        """How much they share. A second that matches twice counts once."""
        return _seconds(self.matches)

    def shares(self) -> str:
        """The same in words, for sound and picture apart if they differ."""
        own = {medium: _seconds([m for m in self.matches if medium in m.media]) for medium in MEDIA}
        if clock(own["audio"]) == clock(own["video"]):
            return f"{clock(own['audio'])} of {MEDIA_WORDS['audio+video']}"
        return ", ".join(f"{clock(s)} of {MEDIA_WORDS[medium]}" for medium, s in own.items() if s)

    def differences(self, name: Callable[[str], str] = str) -> str:
        """What each file has that the other lacks, or why that is not known."""
        if self.obstacle:
            return f"not compared: {self.obstacle}"
        sides = (self.a, self.only_a), (self.b, self.only_b)
        return "; ".join(f"only {name(path)} has {listed(own)}" for path, own in sides if own)


def listed(phrases: Sequence[str]) -> str:
    """Commas would not do, since some phrases have their own."""
    return " and ".join(phrases)


def _seconds(matches: Sequence[Match]) -> float:
    return min(
        Union(match.query_span for match in matches).seconds,
        Union(match.reference_span for match in matches).seconds,
    )


@dataclass(frozen=True, slots=True)
class Group:
    """Files that `keep` makes redundant, each shown to be so directly and not through a third."""

    keep: str
    why: str
    duplicates: tuple[str, ...]
    excerpts: tuple[str, ...]
    duplicate_bytes: int
    excerpt_bytes: int

    @property
    def spare(self) -> tuple[str, ...]:
        return self.duplicates + self.excerpts

    @property
    def spare_bytes(self) -> int:
        return self.duplicate_bytes + self.excerpt_bytes


@dataclass(frozen=True, slots=True)
class Occurrence:
    """Where one file holds common material."""

    path: str
    span: Span
    media: Media


@dataclass(frozen=True, slots=True)
class Common:
    """Material that many files share, such as an intro."""

    occurrences: tuple[Occurrence, ...]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(occurrence.path for occurrence in self.occurrences))


@dataclass(frozen=True, slots=True)
class File:
    """One file of the results."""

    reference: Reference
    online: bool
    """Whether it is at its path, with the content that was indexed."""
    links: tuple[str, ...] = ()
    """Symbolic links of the collection that lead to it."""
    figures: Figures | None = None
    """Known if it was compared closely."""


@dataclass(frozen=True, slots=True)
class Duplicates:
    """Groups with the most to gain first, and the pairs of files with anything in common.

    Of a dozen files or more that share one stretch, each is paired with just one of them,
    unless `all_pairs` was asked for.
    """

    groups: tuple[Group, ...]
    pairs: tuple[Pair, ...]
    incomplete: tuple[str, ...] = ()
    """Files that share something with more references than a search can list."""
    common: tuple[Common, ...] = ()
    """Material that several of the files that stay share, with the most files first."""
    files: Mapping[str, File] = field(default_factory=dict, hash=False)
    """Every file that is named here, by its path."""
    unsettled: tuple[str, ...] = ()
    """Files that stay without having been compared with all their versions, which are too many."""
    brief: tuple[str, ...] = ()
    """Files so short that only their lossless copies are sure to be found."""

    def staying(self) -> list[Pair]:
        """The pairs of which neither file is spare, except those that `common` tells all about."""
        spare = {path for group in self.groups for path in group.spare}
        return [
            pair
            for pair in self.pairs
            if not spare & {pair.a, pair.b}
            and (pair.common is None or pair.compared or pair.obstacle)
        ]

    def summary(self) -> str:
        """The outcome in a few sentences."""
        brief = (
            f"{counted(len(self.brief), 'file is', 'files are')} under {BRIEF_S:g} s, which is "
            "too short to be sure of finding any but lossless copies."
        ) * bool(self.brief)
        if not self.pairs:
            return f"No duplicates or shared material found. {brief}".strip()
        spare = sum(len(group.spare) for group in self.groups)
        gain = size_text(sum(group.spare_bytes for group in self.groups))
        staying = self.staying()
        undecided = sum(bool(pair.obstacle) for pair in staying)
        both, common = len(staying) - undecided, len(self.common)
        sentences = (
            f"{counted(spare, 'file')} may go, which gains {gain}." if spare else "No file may go.",
            f"Keep both files of {counted(both, 'pair')}." * bool(both),
            f"{counted(undecided, 'pair was', 'pairs were')} not compared." * bool(undecided),
            f"{counted(common, 'stretch is', 'stretches are')} in many files." * bool(common),
            brief,
        )
        return " ".join(filter(None, sentences))
