"""The one way from a query's hits to its matches, for files, live feeds and stored fingerprints."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from cliptrace import methods
from cliptrace.core.errors import IncomparableError, UsageError
from cliptrace.core.intervals import Union
from cliptrace.core.match import Hit, Match, Medium
from cliptrace.core.options import Options
from cliptrace.core.records import Reference
from cliptrace.jobs.views import snapshot
from cliptrace.matching.blanks import OTHER, bridged
from cliptrace.matching.ignoring import outside_ignored
from cliptrace.protocol import Detector

WORDS: dict[Medium, str] = {"audio": "sound", "video": "picture"}


class Pipeline:
    """A method on an index. A source feeds the scanners of `detectors`, and brings their hits."""

    tells_incomplete = False
    """Whether the source passes `incomplete` on to the user."""

    def __init__(self, folder: Path, options: Options) -> None:
        self.options, self.method = options, methods.load(options.method)
        self._folder = folder
        self._wanted = [d for d in self.method.detectors if options.media in (None, d.medium)]
        if not self._wanted:
            raise UsageError(f"method {options.method} does not search {options.media}")
        self.incomplete = ""
        """Why some references cannot be searched, if so."""
        self._unseen: set[tuple[int, Medium]] = set()
        self.refresh()
        self._check_fingerprints()

    def refresh(self) -> None:
        """See the index as it stands now."""
        self.index = snapshot(self._folder, self.method.kinds, self.method.word_kinds)

    @property
    def detectors(self) -> list[Detector]:
        """Those that have references to search."""
        return [d for d in self._wanted if self.index.fingerprints(d.kinds[0])]

    @property
    def threshold(self) -> float:
        return self.method.threshold(self.index, self.options)

    def check_comparable(self, path: str, media: Collection[Medium]) -> None:
        """Refuse a query for which "no copies" would only mean that nothing was looked at."""
        if not (wanted := [m for m in media if any(d.medium == m for d in self._wanted)]):
            cause = f"it has no {WORDS[self._wanted[0].medium]}"
        elif self.index.hours() and not any(d.medium in wanted for d in self.detectors):
            if any(medium in wanted for _, medium in self._unseen):
                raise IncomparableError(path, self.incomplete)
            cause = f"no reference has {' or '.join(WORDS[medium] for medium in wanted)}"
        else:
            return
        raise IncomparableError(path, f"{cause}, so nothing could be compared")

    def copies(self, hits: Iterable[Hit], activity: Iterable[tuple[Medium, Union]]) -> list[Hit]:
        """From the hits of all tracks, those that are to be reported.

        `activity` has the seconds in which each track is not blank, if the method tells them.
        """
        index, threshold = self.index, self.threshold
        # Before fusion, so that a range lends no score; after it, since fusion can widen a hit.
        fused = self.method.fuse(outside_ignored(hits, index.ignored), index, self.options)
        query: dict[Medium, Union] = {}
        for medium, active in activity:
            query.setdefault(medium, Union()).update(active)
        stored = {d.medium: d.activity for d in self._wanted if d.activity}
        fused = bridged(fused, query, lambda medium, *where: stored[medium](index, *where))
        fused = outside_ignored(fused, index.ignored)
        return [hit for hit in fused if self.options.weak or hit.score >= threshold]

    def references(self, hits: Sequence[Hit]) -> dict[int, Reference]:
        """Those of these hits that are still in the index."""
        return {r.id: r for r in self.index.catalog.references([hit.reference for hit in hits])}

    def matches(self, query: str, hits: Iterable[Hit], searched: Collection[Medium]) -> list[Match]:
        """Copies as users see them, in order of time."""
        hits = sorted(hits, key=lambda hit: (hit.query_span.start, -hit.score))
        references, threshold = self.references(hits), self.threshold
        return [
            Match(
                query,
                reference.path,
                hit.query_span,
                hit.reference_span,
                hit.score,
                hit.media,
                hit.edits,
                differs=_differs(hit, set(self._seen(reference)).intersection(searched)),
                weak=hit.score < threshold,
                reference_hash=reference.sha256,
                tags=reference.tags,
                evidence=hit.evidence,
            )
            for hit in hits
            if (reference := references.get(hit.reference))
        ]

    def _seen(self, reference: Reference) -> list[Medium]:
        return [medium for medium in reference.media if (reference.id, medium) not in self._unseen]

    def _check_fingerprints(self) -> None:
        """Refuse if some references would be unseen, unless `incomplete` can say so."""
        index, method = self.index, self.options.method
        for kind in (k for detector in self._wanted for k in detector.kinds if not k.optional):
            if not (lacking := index.lacking(kind)):
                continue
            cause = (
                f"{len(lacking)} of the references, such as "
                f"{index.catalog.references(lacking[:1])[0].path}, lack the fingerprints of "
                f"method {method}; add them with `cliptrace add PATH... "
                f"--index {self._folder} --method {method}`"
            )
            # These were added with the method, by a release that stored other fingerprints.
            outdated = index.lacking(kind, methods.storing(kind, index.methods))
            if len(outdated) < len(lacking) or not self.tells_incomplete:
                raise UsageError(cause)
            self.incomplete = cause
            self._unseen.update((reference, kind.medium) for reference in lacking)


def _differs(hit: Hit, compared: Collection[Medium]) -> Medium | None:
    other = OTHER.get(hit.media)
    return other if other in compared and not hit.undecided else None
