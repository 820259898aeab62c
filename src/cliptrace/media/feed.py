"""A recording or a stream on one timeline, however often its connection drops."""

import math
import os
import queue
import threading
import time
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from cliptrace.core.errors import MediaError, UsageError
from cliptrace.core.match import Medium, Span
from cliptrace.media.connections import STDIN, Address, address
from cliptrace.media.info import Track
from cliptrace.media.live import STALL_S, LiveReader
from cliptrace.media.pace import DRIFT
from cliptrace.media.reader import MAX_GAP_S, Block, Reader
from cliptrace.media.web import CLOSED, STALLED

QUEUED_BLOCKS = 16
POLL_S = 0.2
RETRY_DELAYS_S = 0.25, 0.5, 1.0, 2.0, 4.0
FUTILE_RETRIES = 5
"""A recording that keeps breaking at one place is given up after this many tries."""
BUFFERED_S = 60.0
"""How far a sender's buffers may put its stream ahead of, or behind, the wall clock."""


class Piece(NamedTuple):
    """A block of the connection that began at `origin_s`, which has come as far as `position_s`."""

    track: Track
    block: Block
    origin_s: float
    position_s: float
    resting: frozenset[Track] = frozenset()
    """The tracks that have no stream at present."""


class Drop(NamedTuple):
    """The connection is gone. The next one may repeat some of what this one brought."""

    cause: str
    position_s: float


class Loss(NamedTuple):
    """Media that never arrived. It is empty if a new connection made up for all of it."""

    span: Span
    cause: str


class Note(NamedTuple):
    """Something arrived that could not be read."""

    text: str


type Item = Piece | Drop | Loss | Note


class Feed:
    """Reads a file, standard input (`-`) or a URL. A `Path`, or a name that exists, is a file.

    `live` says that standard input arrives as it airs; a URL tells that by itself.
    A thread does the reading, so that a silent source never keeps the caller from stopping.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        media: Collection[Medium],
        *,
        live: bool = False,
        stall_s: float = STALL_S,
        give_up_s: float | None = None,
    ) -> None:
        named = isinstance(source, str) and (source == STDIN or not os.path.lexists(source))
        self._address = address(os.fspath(source)) if named else None
        if live and self._address is None:
            raise UsageError(f"{os.fspath(source)} is a file: give the time at which it starts")
        self._media, self._live, self._stall_s = media, live, stall_s
        self._give_up_s = math.inf if give_up_s is None else give_up_s
        self._stopped, self._refusal = False, ""
        self._arrived, self._retries = time.time(), 0
        """When new media last came, and the attempts to connect since."""
        self.name = self._address.name if self._address else os.fspath(source)
        self.zero: float | None = None
        """For a live stream, the Unix time at which second 0 of the feed arrived."""
        self.stated_s = 0.0
        """The length of a recording by its header, or 0."""
        self._noted: set[str] = set()

    def stop(self) -> None:
        """End the iteration. Safe in a signal handler and in any thread."""
        self._stopped = True

    def __iter__(self) -> Iterator[Item | None]:
        """Yields None at intervals while nothing arrives."""
        items: queue.Queue[Item | Exception | None] = queue.Queue(QUEUED_BLOCKS)

        def put(item: Item | Exception | None) -> bool:
            while not self._stopped:
                with suppress(queue.Full):
                    items.put(item, timeout=POLL_S)
                    return True
            return False

        def read() -> None:
            try:
                with closing(self._items()) as incoming:
                    all(map(put, incoming))
                put(None)
            except Exception as error:
                put(error)

        thread = threading.Thread(target=read, daemon=True)
        thread.start()
        try:
            while not self._stopped:
                try:
                    item = items.get(timeout=POLL_S)
                except queue.Empty:
                    yield None
                    continue
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self.stop()
            thread.join(5 * POLL_S)

    def _items(self) -> Generator[Item]:
        if self._address is None:
            with Reader(self.name, self._media) as reader:
                self._admit(reader)
                yield from (
                    Piece(*timed, 0.0, reader.position_s, reader.resting) for timed in reader
                )
                yield from self._conclude(reader)
        elif self.name == STDIN:
            with LiveReader(self._address, self._media) as piped:
                self._admit(piped)
                yield from self._pieces(piped, 0.0, 0.0, live=self._live)
                yield from self._conclude(piped)
                if piped.failure:
                    raise MediaError(self.name, f"it broke off ({piped.failure})")
        else:
            yield from self._connections(self._address)

    def _connections(self, where: Address) -> Iterator[Item]:
        reader = LiveReader(where, self._media, self._stall_s)
        last: LiveReader | None = None
        origin_s = reached_s = 0.0
        outage = ""
        while True:
            with reader:
                self._admit(reader)
                if not reader.finite and not self._has_media(reader):
                    yield from self._notes([f"it has no {' or '.join(self._media)} so far"])
                try:
                    for item in self._pieces(reader, origin_s, reached_s, live=not reader.finite):
                        if isinstance(item, Piece) and item.position_s > reached_s:
                            self._arrived, self._retries = time.time(), 0
                            if outage:
                                yield Loss(Span(reached_s, max(reached_s, origin_s)), outage)
                                outage = ""
                        if not isinstance(item, Loss) or item.span.start >= reached_s:
                            yield item
                except MediaError as error:
                    if last is None and not reader.end_s:
                        raise
                    reader.failure = error.cause
            finished = (reader.finite or reader.playlist) and not reader.failure
            if finished or (last and _is_rerun(last, reader)):
                yield from self._conclude(reader)
                return
            if origin_s + reader.end_s > reached_s:
                since = f" (counted from {origin_s:.1f} s)" if origin_s else ""
                damage = (note for note in reader.info.damage if note.startswith("unreadable"))
                yield from (Note(note + since) for note in damage)
            reached_s = max(reached_s, origin_s + reader.end_s)
            outage = outage or reader.failure or CLOSED
            yield Drop(outage, reached_s)
            last = reader
            if (new := self._reconnect(where, finite=last.finite)) is None:
                causes = "; ".join(dict.fromkeys(filter(None, (outage, self._refusal))))
                raise MediaError(self.name, f"lost after {reached_s:.1f} s ({causes})")
            reader, self._refusal = new, ""
            origin_s += self._resumes_at(last, reader, origin_s)

    def _reconnect(self, where: Address, *, finite: bool) -> LiveReader | None:
        while not self._stopped and time.time() - self._arrived < self._give_up_s:
            if finite and self._retries == FUTILE_RETRIES:
                break
            time.sleep(RETRY_DELAYS_S[min(self._retries, len(RETRY_DELAYS_S) - 1)])
            self._retries += 1
            try:
                return LiveReader(where, self._media, self._stall_s)
            except MediaError as error:
                self._refusal = error.cause
        return None

    def _pieces(
        self, reader: LiveReader, origin_s: float, reached_s: float, *, live: bool
    ) -> Iterator[Piece | Loss | Note]:
        reader.longest_hole_s = BUFFERED_S if live else MAX_GAP_S
        if live:
            zero = None if self.zero is None else self.zero + origin_s
            reader.keep_pace(zero, reached_s - origin_s, BUFFERED_S)
        before_s = origin_s
        for track, block in reader:
            position_s = origin_s + reader.position_s
            if live:
                # Buffers and backlogs only ever delay, so the earliest arrivals tell the time.
                drifted = math.inf if self.zero is None else self.zero
                self.zero = min(time.time() - position_s, drifted + DRIFT * (position_s - before_s))
                reader.longest_hole_s = BUFFERED_S + self._behind_s(position_s)
                before_s = position_s
            while reader.holes:
                (start_s, end_s), cause = reader.holes.pop(0)
                yield Loss(Span(origin_s + start_s, origin_s + end_s), cause)
            yield from self._notes(reader.notes)
            yield Piece(track, block, origin_s, position_s, reader.resting)

    def _resumes_at(self, last: LiveReader, new: LiveReader, origin_s: float) -> float:
        """Where a connection starts on the timeline of the one before, which began at origin_s."""
        if _starts_alike(last, new):
            return 0.0
        for mark, time_s in new.opening.items():
            # A packet that came more than once, as silence does, says nothing.
            seen = [then_s for other, then_s in last.recent if other == mark]
            if len(seen) == 1 and (new.stamped or last.end_s - seen[0] < BUFFERED_S):
                return seen[0] - time_s
        away_s = self._behind_s(origin_s + last.end_s)
        step_s = new.stamp_s(0) - last.stamp_s(last.end_s)
        # A playlist that has just been finished is read from its first segment.
        if new.stamped and (new.finite or step_s > -1) and step_s < away_s + BUFFERED_S:
            return last.end_s + step_s
        return last.end_s + away_s

    def _behind_s(self, position_s: float) -> float:
        return 0.0 if self.zero is None else max(0.0, time.time() - self.zero - position_s)

    def _has_media(self, reader: Reader) -> bool:
        return any(medium in self._media for medium in reader.media)

    def _admit(self, reader: Reader, *, ended: bool = False) -> None:
        if not self._has_media(reader) and (ended or not reader.may_change):
            raise MediaError(self.name, f"it has no {' or '.join(self._media)}")
        self.stated_s = reader.stated_s

    def _conclude(self, reader: Reader) -> Iterator[Note]:
        self._admit(reader, ended=True)
        return self._notes(reader.info.damage)

    def _notes(self, notes: Iterable[str]) -> Iterator[Note]:
        """Those that have not been told."""
        for note in notes:
            if note not in self._noted:
                self._noted.add(note)
                yield Note(note)


def _starts_alike(last: LiveReader, new: LiveReader) -> bool:
    telling = new.finite or len(last.opening) > 2  # a silence is one packet over and over
    return telling and last.opening.keys() == new.opening.keys()


def _is_rerun(last: LiveReader, new: LiveReader) -> bool:
    """Whether a server that states no length has sent the same recording twice."""
    unsized = not (new.finite or new.playlist or new.failure == STALLED)
    return unsized and _starts_alike(last, new) and list(last.recent)[-1:] == list(new.recent)[-1:]
