"""Read one connection to a stream."""

import zlib
from collections import deque
from collections.abc import Collection
from itertools import chain, islice
from typing import Any

from cliptrace.core.match import Medium, Span
from cliptrace.media.connections import Address, cause_of, connect
from cliptrace.media.decoder import Decoder
from cliptrace.media.pace import Pace
from cliptrace.media.reader import MAX_GAP_S, Reader
from cliptrace.media.stretches import BrokenError, Packets, Source

STALL_S = 10.0
"""A connection that is silent for this long counts as dropped."""
MIN_HOLE_S = 1.0
OPENING_PACKETS = 8
REMEMBERED_PACKETS = 16_384
LOOK_PACKETS = 100
"""How often a connection that cannot follow new tracks is checked for them."""
SKIPPED, PAUSED = "the stream skipped ahead", "the sender stalled"

type Mark = tuple[int | None, int]
"""What tells a packet from others: its timestamp, if the sender sets that, and a checksum."""


class LiveReader(Reader):
    """A `Reader` of one connection, for any length of time. It ends when the connection does."""

    def __init__(self, where: Address, media: Collection[Medium], stall_s: float = STALL_S) -> None:
        self._connection = connect(where, media, stall_s)
        super().__init__(where.name, media)
        _, sized, playlist = self._connection
        self.playlist = playlist is not None
        if playlist:
            self.stated_s = (
                sum(segment.seconds for segment in playlist.segments) * playlist.finished
            )
        self.finite = self.stated_s > 0 or sized
        """Whether it is a whole recording, which every connection reads from its start."""
        self._splices |= self.playlist or not self.finite  # any sender may restart its clock
        self._redials = where.url.startswith("rt") and not self.finite
        self.stamped = self.playlist or self.format == "mpegts"
        """Whether timestamps carry on from one connection to the next, as a rule."""
        self.failure = ""
        """Why the connection broke, if it did not simply end."""
        self.longest_hole_s = 0.0
        """A step of the timestamps up to this long is lost media; a longer one is a splice."""
        self.holes: list[tuple[Span, str]] = []
        """Lost media and the cause, for the caller to take away."""
        self._holed_s = 0.0
        self._pace: Pace | None = None
        self._burst_s = playlist.target_s if playlist else 0.0
        if self.finite:
            self._origin_s -= self._source.stretch.lost_s
            self._begin_stretch(self._source.stretch.lost_s)
        self.recent: deque[tuple[Mark, float]] = deque(maxlen=REMEMBERED_PACKETS)
        """The last packets, with their times."""
        self._incoming: Packets | None = self._receive() if self._decoders else None
        self._held = list(islice(self._incoming or (), OPENING_PACKETS))
        self.opening = dict(filter(None, map(self._mark_of, self._held)))
        """The first packets, with their times."""

    @property
    def may_change(self) -> bool:
        return self._connection.playlist is not None or super().may_change

    def stamp_s(self, time_s: float) -> float:
        """The sender's timestamp for a moment since the last splice."""
        return time_s + self._origin_s - self._shift_s

    def keep_pace(self, zero: float | None, from_s: float, longest_hole_s: float) -> None:
        """From `from_s` on, leave a hole where the sender stalls. Second 0 was due at `zero`."""
        self._pace = pace = Pace(self._burst_s)
        pace.from_s, pace.longest_hole_s = from_s, longest_hole_s
        pace.zero = pace.zero if zero is None else zero

    def _open(self) -> Source:
        return self._connection.source

    def _credible_s(self) -> float:
        return self.stated_s

    def _check_length(self, seconds: float) -> None:
        # Only a single step is limited, because all of it would be filled with silence.
        super()._check_length(seconds - self.position_s)

    def _break_off(self, error: Exception) -> None:
        self.failure, self._wanted = cause_of(error), ()

    @property
    def _longest_gap_s(self) -> float:
        stretch = self._source.stretch
        longest_s = MIN_HOLE_S if stretch.spliced else max(MAX_GAP_S, self.longest_hole_s)
        return longest_s + stretch.lost_s

    def _begin_stretch(self, start_s: float) -> None:
        self._note_hole(start_s, self._source.stretch.cause or SKIPPED)

    def _packets(self) -> Packets:
        packets: Packets = chain(self._held, self._incoming or self._receive())
        self._held, self._incoming = [], None
        for packet in self._pace.follow(packets) if self._pace else packets:
            if isinstance(packet, float):
                self._note_hole(self.end_s + packet, PAUSED)
                self._shift_s += packet
                for decoder in self._decoders.values():
                    decoder.shift_s += packet
                    decoder.offset_s += packet
            else:
                if marked := self._mark_of(packet):
                    self.recent.append(marked)
                yield packet

    def _receive(self) -> Packets:
        for number, packet in enumerate(self._demux(self._decoders)):
            yield packet
            if self._redials and not number % LOOK_PACKETS and self._source.has_unread_stream:
                self._break_off(BrokenError("its tracks changed"))
                return

    def _mark_of(self, packet: Any) -> tuple[Mark, float] | None:
        if not packet.size or packet.pts is None:
            return None
        mark = packet.pts if self.stamped else None, zlib.crc32(packet)
        return mark, self._unspliced_s(self._decoders[packet.stream], packet.pts)

    def _place(self, decoder: Decoder, timestamp: int | None) -> float:
        if timestamp is not None and decoder.placed:
            start_s = self._unspliced_s(decoder, timestamp)
            reach_s = max(self.end_s, self._holed_s) + self.longest_hole_s
            if decoder.out.end_s + MIN_HOLE_S < start_s < reach_s:
                self._note_hole(start_s, SKIPPED)
                return start_s
        return super()._place(decoder, timestamp)

    def _note_hole(self, until_s: float, cause: str) -> None:
        """If no track has media up to here, and that has not been told."""
        if until_s > (from_s := max(self.end_s, self._holed_s)) + MIN_HOLE_S:
            self.holes.append((Span(from_s, until_s), cause))
            self._holed_s = until_s

    def _unspliced_s(self, decoder: Decoder, timestamp: int) -> float:
        return timestamp * decoder.time_base_s - self._origin_s + decoder.shift_s
