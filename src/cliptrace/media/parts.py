"""A long file in parts, for several workers to read at once.

The parts depend on the file alone, so results are the same with any number of workers. Jumping
into a file is sound only if its timestamps are. Each part checks that as it reads, and neighbours
must have met at the same packets; otherwise the file has to be read whole.
"""

import math
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn

import av

from cliptrace.core.errors import IndivisibleError
from cliptrace.core.match import Medium
from cliptrace.core.records import MediaInfo
from cliptrace.media.decoder import Decoder
from cliptrace.media.info import Track
from cliptrace.media.reader import Reader
from cliptrace.media.stretches import Packets

GRID_S = 20
"""Parts start on whole chunks of a fingerprint file."""
MARGIN_S = 4
"""A part also reads this much of its neighbours."""
LONG_S = {"video": 240, "audio": 1200}
"""A file of this length has two parts. Their number grows with the root of the length."""
# A jump in these reads all that lies before it, so many parts would cost more than they save.
UNINDEXED_FORMATS, MAX_UNINDEXED_PARTS = ("mp3", "aac", "ac3", "eac3", "dts"), 4
RUN_UP_S = 1
# In MPEG streams a jump lands on any frame, and decoding begins at the next key frame.
MPEG_RUN_UP_S = 12
MAX_DETOUR_S = 60
MAX_LAG_S = {"audio": 0.04, "video": MAX_DETOUR_S}

type Seam = dict[Track, tuple[int | None, int]]
"""The place in the file and the size of each track's first packet from some moment on."""


class Part(NamedTuple):
    start_s: int = 0
    stop_s: float = math.inf

    @property
    def from_s(self) -> int:
        return max(0, self.start_s - MARGIN_S)


WHOLE = Part()


class Seams(NamedTuple):
    start: Seam
    stop: Seam


class Reading(NamedTuple):
    info: MediaInfo
    seams: Seams | None


def divide(header: Reader, media: Collection[Medium]) -> list[Part]:
    """The parts in which to read these media of a file."""
    long_s = min((LONG_S[medium] for medium in header.media if medium in media), default=math.inf)
    if header.stated_s < long_s:
        return [WHOLE]
    count = 2 * round(math.sqrt(header.stated_s / long_s))
    if header.format in UNINDEXED_FORMATS:
        count = min(count, MAX_UNINDEXED_PARTS)
    starts = [GRID_S * round(header.stated_s * i / count / GRID_S) for i in range(count)]
    return [Part(*ends) for ends in zip(starts, [*starts[1:], math.inf], strict=True)]


def joined(parts: Sequence[Reading]) -> MediaInfo | None:
    """What consecutive parts found, if they have read all of the file and nothing twice."""
    seams = [part.seams for part in parts if part.seams]
    if not seams or any(left.stop != right.start for left, right in pairwise(seams)):
        return None
    return reduce(MediaInfo.joined, (part.info for part in parts))


class PartReader(Reader):
    """Reads one part and its margins. Raises IndivisibleError if that cannot be done exactly."""

    def __init__(
        self, path: str, media: Collection[Medium], part: Part, picture_rate: float
    ) -> None:
        self.from_s, self._part = part.from_s, part
        self.seams = Seams({}, {})
        super().__init__(path, media, picture_rate=picture_rate)

    @property
    def share(self) -> float:
        done_s = self.position_s - self.from_s
        return min(1.0, max(0.0, done_s / (self._due_s - self.from_s)))

    @property
    def _due_s(self) -> float:
        return min(self.stated_s, self._part.stop_s)

    def _packets(self) -> Packets:
        part, until_s = self._part, self._part.stop_s + MARGIN_S
        if self.from_s:
            self._jump(self.from_s - (MPEG_RUN_UP_S if self._splices else RUN_UP_S))
        waiting = set(self._decoders.values()) if self.from_s else set()
        unfinished = set(self._decoders.values())
        decoders: dict[Any, Decoder] = self._decoders
        seams = {d: list(zip(part, self.seams, strict=True)) for d in unfinished}
        for packet in filter(attrgetter("size"), super()._packets()):
            decoder = decoders[packet.stream]
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                clock_s = stamp * decoder.time_base_s - self._origin_s
                if not self.from_s - MAX_DETOUR_S < clock_s < until_s + MAX_DETOUR_S:
                    self._refuse("a track has a long gap")
                if decoder in waiting and self._can_start(decoder, packet, clock_s):
                    waiting.remove(decoder)
                if (ahead := seams[decoder]) and clock_s >= ahead[0][0]:
                    self._mark(ahead.pop(0)[1], decoder, packet, clock_s)
            if decoder in unfinished and decoder not in waiting:
                yield packet
                if decoder.out.end_s > until_s:
                    unfinished.remove(decoder)
                    if not unfinished:
                        self._wanted = ()  # of any further stretch
                        return
        if waiting or (unfinished and until_s < math.inf):
            self._refuse("a track ends early")

    def _begin_stretch(self, start_s: float) -> None:
        self._refuse("its tracks change")

    def _jump(self, time_s: float) -> None:
        try:
            self._container.seek(round((self._origin_s + time_s) * av.time_base))
        except av.FFmpegError:
            self._refuse("it cannot be sought in")

    def _can_start(self, decoder: Decoder, packet: av.Packet[Any], clock_s: float) -> bool:
        if clock_s > self.from_s:
            self._refuse("a jump went too far")
        if decoder.track.medium == "audio":
            return clock_s > self.from_s - RUN_UP_S
        return packet.is_keyframe

    def _mark(self, seam: Seam, decoder: Decoder, packet: av.Packet[Any], at_s: float) -> None:
        if self._splices or not decoder.codec.name.startswith("pcm_"):  # which is cut anywhere
            seam[decoder.track] = packet.pos, packet.size
        if seam is self.seams.start and not self.from_s:
            return
        # Sound is placed by counting samples, and the next part starts from the timestamps.
        lags = abs(decoder.out.end_s - at_s) > MAX_LAG_S[decoder.track.medium]
        if lags or decoder.shift_s or not decoder.started:
            self._refuse("its clock drifts or jumps")

    def _note_damage(self, time_s: float, since_s: float | None = None) -> None:
        if self._part.start_s <= time_s < self._part.stop_s:
            super()._note_damage(time_s, since_s)

    def _refuse(self, cause: str) -> NoReturn:
        raise IndivisibleError(self.path, cause)
