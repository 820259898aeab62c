"""The monitor: a feed in, events out."""

import logging
import math
import time
from collections.abc import Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Literal

from cliptrace.core.errors import CliptraceError, IncomparableError, UsageError
from cliptrace.core.match import MEDIA, Hit, Medium, Span
from cliptrace.core.options import Options, Profile
from cliptrace.core.records import INCOMPLETE
from cliptrace.index import Progress
from cliptrace.jobs.pipeline import Pipeline
from cliptrace.media.feed import Drop, Feed, Loss, Note, Piece
from cliptrace.media.live import STALL_S
from cliptrace.monitor import rivals
from cliptrace.monitor.airings import Airing, Airings, Change
from cliptrace.monitor.events import Cancel, End, Event, Gap, Start, Summary, Total
from cliptrace.monitor.tracks import Tracks

REFRESH_S = 1.0
"""Seconds of media between looks at the index."""
UNCOMPARED_S = 30.0
"""By then all tracks have shown up, so a warning is due if none can be searched."""

log = logging.getLogger("cliptrace.monitor")


class Monitor:
    """Iterate once for the events of a file, of standard input (`-`) or of a URL.

    `clock` is the time at which the source starts; a live URL keeps its own without it. A URL
    that drops, or is silent for `stall_s`, is tried again until it has been away for `give_up_s`.
    If reading fails midway, the error is raised after the summary.
    """

    def __init__(
        self,
        source: str | PathLike[str],
        index: str | PathLike[str],
        *,
        clock: datetime | Literal["now"] | None = None,
        media: Medium | None = None,
        profile: Profile = "nofa",
        stall_s: float = STALL_S,
        give_up_s: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        if not 0 < stall_s < math.inf or not (give_up_s is None or give_up_s >= 0):
            raise UsageError("the times to wait for a source must be positive")
        self._pipeline = Pipeline(Path(index).absolute(), Options(media=media, profile=profile))
        wanted = (media,) if media else MEDIA
        self._feed = Feed(source, wanted, stall_s=stall_s, give_up_s=give_up_s, live=clock == "now")
        self._clock = None if clock == "now" else clock
        self._progress = progress
        self._tracks, self._airings = Tracks(), Airings()
        self._carried: list[Hit] = []
        """The hits of earlier connections."""
        self._searched: set[Medium] = set()
        self._arrived: set[Medium] = set()
        self._incomplete = False
        self._totals: dict[str, Total] = {}
        self._gaps, self._gap_s = 0, 0.0
        self._outage: tuple[str, float] | None = None
        """While the source is away: why, and since when."""
        self._stopped = False
        self.position_s = 0.0
        """How far the source has been read."""

    def stop(self) -> None:
        """End the airings under way and sum up. Safe in a signal handler and in any thread."""
        self._stopped = True
        self._feed.stop()

    def __iter__(self) -> Iterator[Event]:
        failure = None
        try:
            yield from self._watch()
            if not self._stopped:  # the source has ended, and nothing is missing
                self._outage = None
        except CliptraceError as error:
            if not self.position_s:
                raise
            failure = error
        self._end_tracks()
        yield from self._end_airings()
        if self._outage and self._feed.zero is not None:
            now_s = max(self.position_s, time.time() - self._feed.zero)
            yield self._gap(Loss(Span(self.position_s, now_s), self._outage[0]))
        totals = tuple(sorted(self._totals.values(), key=lambda total: total.reference))
        read = self._feed.name, self.position_s, self._zero
        yield Summary(*read, self._gaps, self._gap_s, totals, self._incomplete)
        if failure := failure or self._incomparable():
            raise failure

    def _watch(self) -> Iterator[Event]:
        refreshed_s, warn_s = 0.0, UNCOMPARED_S
        for item in self._feed:
            if isinstance(item, Piece):
                self.position_s = max(self.position_s, item.position_s)
                self._arrived.add(item.track.medium)
                if self.position_s > warn_s:
                    warn_s = math.inf
                    if error := self._incomparable():
                        log.warning("%s so far", error)
                if abs(item.position_s - refreshed_s) >= REFRESH_S:
                    self._pipeline.refresh()
                    refreshed_s = item.position_s
                    if self._progress and self._feed.stated_s:
                        self._progress(min(1.0, self.position_s / self._feed.stated_s))
                if self._tracks.push(item, self._pipeline):
                    yield from self._review()
                    self._forget()
            elif isinstance(item, Loss):
                self._outage = None
                yield self._gap(item)
            elif isinstance(item, Note):
                log.warning("%s: %s", self._feed.name, item.text)
            elif isinstance(item, Drop):
                if not self._outage:
                    log.warning("%s: %s; reconnecting", self._feed.name, item.cause)
                    self._outage = item.cause, time.time()
                self.position_s = max(self.position_s, item.position_s)
                self._end_tracks()
                yield from self._review()
                self._airings.told_s = self.position_s  # the next connection may repeat it
            elif self._outage and self._carried and time.time() > self._outage[1] + rivals.HOLD_S:
                yield from self._end_airings()
                self._carried = []

    def _end_tracks(self) -> None:
        self._carried += self._tracks.finish()
        self._searched |= self._tracks.media
        self._tracks = Tracks(capped=self._tracks.capped)

    def _end_airings(self) -> Iterator[Event]:
        self._airings.gaps.append(Span(self.position_s, math.inf))
        yield from self._review(final=True)
        self._airings.gaps.pop()

    def _review(self, *, final: bool = False) -> Iterator[Event]:
        if self._tracks.capped and not self._incomplete:
            log.warning("%s: %s", self._feed.name, INCOMPLETE)
            self._incomplete = True
        hits = self._pipeline.copies([*self._carried, *self._tracks.hits], self._tracks.activity)
        known = self._pipeline.references(hits)
        hits = [hit for hit in hits if hit.reference in known]
        claims = rivals.claims(hits, known, self._airings.gaps)
        for change, airing in self._airings.update(claims, self.position_s, final=final):
            yield from self._tell(change, airing)

    def _forget(self) -> None:
        before_s = self._airings.forget(self.position_s)
        self._tracks.forget(before_s)
        self._carried = [hit for hit in self._carried if hit.query_span.end >= before_s]

    def _tell(self, change: Change, airing: Airing) -> Iterator[Event]:
        claim, searched = airing.claim, self._searched | self._tracks.media
        named = self._pipeline.matches(self._feed.name, [claim.verified], searched)
        # The reference may have left the index since the airing began.
        airing.match = named[0] if named else airing.match
        if (match := airing.match) is None:
            return
        report = airing.number, match, self.position_s, self._zero
        if change != "end":
            yield Start(*report) if change == "start" else Cancel(*report)
            return
        also = tuple(sorted({other.reference.path for other in airing.also}))
        end = End(*report, *self._airings.flaws(claim), also, claim.unverified(searched))
        key = match.reference_hash
        self._totals[key] = self._totals.get(key, Total(match.reference, key, {})).plus(end)
        yield end

    def _gap(self, loss: Loss) -> Gap:
        self._airings.gaps.append(loss.span)
        self._gaps += 1
        self._gap_s += loss.span.seconds
        self.position_s = max(self.position_s, loss.span.end)
        return Gap(self._feed.name, loss.span, loss.cause, self._zero)

    @property
    def _zero(self) -> datetime | None:
        if self._clock or self._feed.zero is None:
            return self._clock
        return datetime.fromtimestamp(self._feed.zero).astimezone()

    def _incomparable(self) -> IncomparableError | None:
        """If nothing has been searched, because the index has no reference of the feed's media."""
        try:
            if self._arrived and not self._searched | self._tracks.media:
                self._pipeline.check_comparable(self._feed.name, sorted(self._arrived))
        except IncomparableError as error:
            return error
        return None
