"""Notice when a live stream falls behind the wall clock for good.

A sender that stalls may make up for it with a burst, or go on as if no time had passed. Which of
the two it does shows only afterwards, so late packets are held back until that is clear.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import av

from cliptrace.media.stretches import Packets

MIN_DELAY_S = 1.5
"""Packets that are less late than this are on time."""
SETTLE_S = 2.0
"""A delay is lasting if it has hardly shrunk in this long."""
CATCHING_UP = 0.1
"""The share of the time by which the delay must shrink to count as shrinking."""
MAX_HELD_S = 120.0
DRIFT = 0.001
"""How much slower than ours the sender's clock may run."""


@dataclass(slots=True)
class _Look:
    """The wall time, the media time and the least delay, at some moment of the wait."""

    now: float
    played_s: float
    delay_s: float


class Pace:
    """`burst_s` is how much media the sender may gather before it sends any."""

    def __init__(self, burst_s: float = 0.0) -> None:
        self._min_delay_s = MIN_DELAY_S + burst_s / 2
        self._settle_s = max(SETTLE_S, 1.5 * burst_s)
        self.zero = math.inf
        """The Unix time at which second 0 of the connection was due."""
        self.from_s = 0.0
        """What comes before this is a repeat, and may be as late as it likes."""
        self.longest_hole_s = 0.0
        """A step of the timestamps up to this long is lost media; a longer one is a splice."""
        self._played_s = 0.0

    def follow(self, packets: Packets) -> Iterator[av.Packet[Any] | float]:
        """The packets of a stretch, and before a late one the seconds that it stays late by."""
        clocks: dict[object, tuple[float, float]] = {}
        held: list[av.Packet[Any]] = []
        first = mark = last = _Look(0, 0, 0)
        for packet in packets:
            if packet.dts is None:
                yield from () if held else (packet,)
                held += [packet] if held else []
                continue
            now, delay_s = time.time(), self._delay_s(packet, clocks)
            if delay_s < self._min_delay_s or self._played_s < self.from_s:
                yield from held
                yield packet
                held = []
                continue
            last = _Look(now, self._played_s, min(last.delay_s, delay_s) if held else delay_s)
            if not held:
                first = mark = last
            held.append(packet)
            lasting = self._is_lasting(mark, last, self._settle_s)
            if lasting or last.played_s - first.played_s > MAX_HELD_S:
                yield from self._release(held, last.delay_s if lasting else 0.0)
                held = []
            elif mark.delay_s - last.delay_s > CATCHING_UP * self._settle_s:
                mark = last
        lasting = bool(held) and self._is_lasting(mark, last, SETTLE_S / 4)
        yield from self._release(held, last.delay_s if lasting else 0.0)

    def _is_lasting(self, mark: _Look, last: _Look, wait_s: float) -> bool:
        steady = mark.delay_s - last.delay_s <= CATCHING_UP * self._settle_s
        return (
            steady and last.now - mark.now >= wait_s and last.played_s - mark.played_s >= wait_s / 2
        )

    def _release(
        self, held: list[av.Packet[Any]], delay_s: float
    ) -> Iterator[av.Packet[Any] | float]:
        if delay_s:
            self.zero += delay_s
            yield delay_s
        yield from held

    def _delay_s(self, packet: av.Packet[Any], clocks: dict[object, tuple[float, float]]) -> float:
        stamp_s, now = (packet.dts or 0) * float(packet.time_base), time.time()
        before_s, played_s = clocks.get(packet.stream, (stamp_s, self._played_s))
        if 0 < stamp_s - before_s < self.longest_hole_s + max(0, now - self.zero - played_s):
            played_s += stamp_s - before_s
        clocks[packet.stream] = stamp_s, played_s
        gained_s = max(0.0, played_s - self._played_s)
        self._played_s += gained_s
        # Buffers and backlogs only ever delay, so the earliest arrivals tell the time.
        self.zero = min(now - self._played_s, self.zero + DRIFT * gained_s)
        return now - self.zero - self._played_s
