"""Decode a file's tracks onto the timeline that a player shows."""

import os
from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, Self

import av
from av.format import Flags

from cliptrace.core.errors import MediaError, NotMediaError
from cliptrace.core.match import MEDIA, Medium
from cliptrace.core.records import MediaInfo
from cliptrace.media import header
from cliptrace.media.decoder import Block, Decoder
from cliptrace.media.files import open_container, open_file
from cliptrace.media.info import MAX_HOURS, MAX_PIXELS, MAX_TRACKS, Track
from cliptrace.media.sound import RATE
from cliptrace.media.stretches import BrokenError, Packets, Source, Stream

__all__ = ["MAX_GAP_S", "Block", "Reader"]

# In formats whose clock may jump, a longer gap or any step back is a splice.
MAX_GAP_S, MAX_OVERLAP_S = 10.0, 0.5
WRAP_S = 2**33 / 90_000
"""The clock of a transport stream starts again after this long."""
MAX_DAMAGE_NOTES = 10
UNREAD = "a track that starts midway was not read"


class Reader:
    """The sound and pictures of one file, in file order, in constant memory.

    Iterating yields (track, block): mono samples at `rate`, or a `Picture`. Each track's
    blocks start at time 0 and leave no gaps. Damaged parts are skipped and listed in `info`.
    With a `picture_rate`, only the pictures at the frames of that clock are sure to be right.
    """

    from_s = 0
    """The moment of the file that is time 0 for the blocks."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        media: Collection[Medium] = MEDIA,
        *,
        rate: int = RATE,
        picture_rate: float = 0,
    ) -> None:
        self.path = os.fspath(path)
        self._wanted, self._rates = media, (rate, picture_rate)
        self._source = self._open()
        self._container = container = self._source.stretch.container
        """That of the first stretch."""
        self.format = container.format.name
        self.media: tuple[Medium, ...] = ()
        """The media that the file holds, wanted or not, as far as it has been read."""
        self.resting: frozenset[Track] = frozenset()
        """The tracks that have no stream at present."""
        self.notes: dict[str, None] = {}
        """What could not be read, besides damaged packets."""
        self._tracks: dict[Track, Decoder] = {}
        self._decoders: dict[Stream, Decoder] = {}
        self._damage: list[list[float]] = []
        self._origin_s = self._source.start_s or 0.0
        self._splices = Flags.ts_discont in Flags(container.format.flags)
        self._shift_s = 0.0
        self._pushed_s = self._passed_s = 0.0
        self.stated_s = (container.duration or 0) / av.time_base
        """The duration in the header, which may be missing (0) or wrong."""
        try:
            self._check_header()
            self._choose_streams({})
            if self.notes and not self._decoders and not self.may_change:
                raise MediaError(self.path, next(iter(self.notes)))
        except MediaError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    def __iter__(self) -> Iterator[tuple[Track, Block]]:
        try:
            yield from self._read_stretch()
            while self._wanted and self._advance():
                yield from self._change_streams()
                yield from self._read_stretch()
            for decoder in self._decoders.values():
                yield from self._flush(decoder)
                for block in decoder.out.finish():
                    yield decoder.track, block
        except av.FFmpegError as error:
            raise MediaError(self.path, f"cannot be converted ({error.strerror})") from error
        frames = sum(decoder.frames for decoder in self._tracks.values())
        if self._tracks and not frames:
            raise NotMediaError(self.path, "none of its sound or picture can be decoded")
        if self.notes and not self._tracks:
            raise MediaError(self.path, next(iter(self.notes)))
        if self.format in header.IMAGE_FORMATS and frames == 1:
            raise NotMediaError(self.path, "a still picture")

    @property
    def may_change(self) -> bool:
        """Whether tracks that start later are followed."""
        return self.format == "mpegts"

    @property
    def position_s(self) -> float:
        """How far decoding has come."""
        sounds = (decoder.out.end_s for decoder in self._tracks.values() if decoder.takes)
        return max([self._pushed_s, self._passed_s, *sounds])

    @property
    def end_s(self) -> float:
        """Where the last frame so far ends."""
        return float(max([self._passed_s, *(d.out.end_s for d in self._tracks.values())]))

    @property
    def share(self) -> float:
        """How much has been read, from 0 to 1, if the header tells."""
        return min(1.0, self.position_s / self.stated_s) if self.stated_s else 0.0

    @property
    def info(self) -> MediaInfo:
        """What was read. Complete once iteration has ended."""
        started = [decoder for _, decoder in sorted(self._tracks.items()) if decoder.started]
        seconds = max((decoder.out.end_s for decoder in started), default=self.stated_s)
        seconds = max(seconds, self._passed_s)
        sizes = (d.out.size for d in started if d.track.medium == "video")
        notes = [f"unreadable from {a:.1f} s to {b:.1f} s" for a, b in self._damage]
        whole = {decoder.track.medium for decoder in started} == set(self.media)
        # Other formats only estimate their duration, from the bit rate or the last timestamp.
        exact = self.format.startswith(("mov", "matroska", "flac", "avi"))
        if whole and exact and seconds < self._due_s - 1:
            notes.append(f"ends at {seconds:.1f} s of the {self.stated_s:.1f} s in its header")
        notes += [
            f"{d.track.medium} track {d.track.number + 1} cannot be decoded"
            for d in self._tracks.values()
            if not d.started
        ]
        width, height = next(sizes, (0, 0))
        return MediaInfo(seconds, self.media, width, height, (*self.notes, *notes))

    @property
    def _due_s(self) -> float:
        """Where reading should come to."""
        return self.stated_s

    def _open(self) -> Source:
        return open_file(self.path)

    def _check_header(self) -> None:
        if header.is_still(self._container):
            raise NotMediaError(self.path, "a still picture")
        if not self._source.streams:
            still = header.is_animation(self._container)
            raise NotMediaError(
                self.path, "a still picture" if still else "it has no sound or picture"
            )
        if not self._splices:
            self.stated_s = self._credible_s()
            self._check_length(self.stated_s)

    def _credible_s(self) -> float:
        """The stated duration, unless the file shows cheaply that it is false."""
        stated_s, limit_s = self.stated_s, MAX_HOURS * 3600
        try:
            if self.format == "avi":
                indexed_s = header.indexed_s(self._container, self.path)
                if indexed_s is not None and indexed_s < stated_s - 1:
                    stated_s = indexed_s
            if stated_s > limit_s:
                with open_container(self.path) as skimmed:
                    return stated_s if header.reaches(skimmed, limit_s) else 0.0
        except (OSError, av.FFmpegError) as error:
            raise MediaError(self.path, error.strerror or "cannot be read") from error
        return stated_s

    def _choose_streams(self, kept: dict[Stream, Decoder]) -> None:
        """Give each wanted stream a track: its own if it goes on, or else one that is free."""
        streams = self._source.streams
        if len(streams) > MAX_TRACKS:
            raise MediaError(self.path, f"it has more than the limit of {MAX_TRACKS} tracks")
        self.media = tuple(m for m in MEDIA if m in self.media or any(s.type == m for s in streams))
        before = {(d.track.medium, d.stream_id): d.track for d in self._decoders.values()}
        taken, self._decoders = {decoder.track for decoder in kept.values()}, dict(kept)
        for medium in self._wanted:
            new = [stream for stream in streams if stream.type == medium and stream not in kept]
            for stream in sorted(new, key=lambda stream: (medium, stream.id) not in before):
                choices = (Track(medium, number) for number in count())
                if (track := before.get((medium, stream.id))) is None or track in taken:
                    track = next(choice for choice in choices if choice not in taken)
                taken.add(track)
                self._attach(stream, track)

    def _attach(self, stream: Stream, track: Track) -> None:
        codec: Any = stream.cctx
        if codec is None:
            self.notes[f"{track.medium} track {track.number + 1} has an unknown codec"] = None
            return
        if track.medium == "video" and codec.width * codec.height > MAX_PIXELS:
            size = f"{codec.width}x{codec.height}"
            raise MediaError(self.path, f"{size} is past the limit of {MAX_PIXELS} pixels")
        if track not in self._tracks:
            self._tracks[track] = Decoder(track, self.from_s, *self._rates)
            if track.medium == "video" and self.end_s:
                self._tracks[track].out.go_dark()
        decoder = self._decoders[stream] = self._tracks[track]
        decoder.attach(stream, self._source.identity(stream))
        decoder.shift_s = self._shift_s

    def _advance(self) -> bool:
        try:
            return self._source.advance()
        except (av.FFmpegError, OSError, BrokenError) as error:
            self._break_off(error)
            return False

    def _change_streams(self) -> Iterator[tuple[Track, Block]]:
        """Go on with the streams of a new stretch."""
        source, old = self._source, self._decoders
        start_s = self.end_s
        if source.start_s is not None:
            start_s = source.start_s - self._origin_s + self._shift_s
        wraps = round((self.end_s - start_s) / WRAP_S)
        follows = self._follows(start_s + wraps * WRAP_S)
        going_on = {d.identity: d for d in old.values() if d.started and follows and not wraps}
        kept = {}
        for stream in source.streams:
            if decoder := old.get(stream) or going_on.get(source.identity(stream)):
                kept[stream] = decoder
        for decoder in old.values():
            if decoder not in kept.values():
                yield from self._flush(decoder)
        placed_s = start_s + wraps * WRAP_S if follows else self.end_s + source.stretch.lost_s
        self._shift_s += placed_s - start_s
        self._begin_stretch(placed_s)
        self._choose_streams(kept)
        for decoder in old.values():
            if decoder not in self._decoders.values():
                for block in decoder.rest():
                    yield decoder.track, block
        self.resting = frozenset(self._tracks.keys() - {d.track for d in self._decoders.values()})

    def _follows(self, start_s: float) -> bool:
        """Whether a stretch that starts at this time has the same clock as the one before."""
        ends = [self.end_s, *(decoder.out.end_s for decoder in self._decoders.values())]
        earliest_s = min(end_s for end_s in ends if end_s > self.end_s - MAX_GAP_S)
        return bool(earliest_s - MAX_OVERLAP_S < start_s < self.end_s + self._longest_gap_s)

    @property
    def _longest_gap_s(self) -> float:
        return MAX_GAP_S

    def _begin_stretch(self, start_s: float) -> None:
        """A stretch starts at this time."""

    def _check_length(self, seconds: float) -> None:
        if seconds > MAX_HOURS * 3600:
            raise MediaError(self.path, f"it is longer than the limit of {MAX_HOURS} hours")

    def _read_stretch(self) -> Iterator[tuple[Track, Block]]:
        if not self._decoders:
            if self._wanted and self.may_change:
                self._pass_stretch()
            return
        decoders: dict[Any, Decoder] = self._decoders
        for packet in self._packets():
            # Theora marks a repeated frame with an empty packet, which would flush.
            if packet.size:
                decoder = decoders[packet.stream]
                for frame in self._decode(decoder, packet):
                    stamp = frame.best_effort_timestamp
                    # Frames of sound are so small that every call here shows in the total.
                    if (
                        decoder.takes is None
                        or stamp is None
                        or frame.is_corrupt
                        or not decoder.takes(frame, stamp * decoder.time_base_s + decoder.offset_s)
                    ):
                        yield from self._push(decoder, frame, stamp)
        if self._source.has_unread_stream:
            self.notes[UNREAD] = None

    def _pass_stretch(self) -> None:
        """Keep time through a stretch that has none of the wanted media."""
        self._passed_s, lead, time_base_s = self.end_s, None, 0.0
        for packet in self._demux(self._source.streams):
            if lead is None and packet.dts is not None:
                lead, time_base_s = packet.stream, float(packet.time_base)
            if packet.stream is lead and packet.dts is not None:
                start_s = packet.dts * time_base_s - self._origin_s + self._shift_s
                if not -1 < start_s - self._passed_s < self._longest_gap_s:
                    self._shift_s += self._passed_s - start_s
                    start_s = self._passed_s
                self._passed_s = max(self._passed_s, start_s + (packet.duration or 0) * time_base_s)

    def _packets(self) -> Packets:
        return self._demux(self._decoders)

    def _demux(self, streams: Collection[Stream]) -> Packets:
        try:
            yield from self._source.packets(streams)
        except (av.FFmpegError, OSError, BrokenError) as error:
            self._break_off(error)

    def _break_off(self, error: Exception) -> None:
        cause = getattr(error, "strerror", error)
        self.notes[f"unreadable after {self.position_s:.1f} s ({cause})"] = None
        self._wanted = ()  # of any further stretch

    def _decode(self, decoder: Decoder, packet: av.Packet[Any] | None) -> Any:
        if decoder.skipper and packet is not None:
            decoder.skipper.prepare(packet, decoder.offset_s, progressive=decoder.out.progressive)
        try:
            return decoder.codec.decode(packet)
        except av.FFmpegError:
            # A recording cut from a broadcast starts with packets that lack their context.
            if decoder.started:
                self._note_failure(decoder, packet)
                decoder.recover()
            return ()

    def _note_failure(self, decoder: Decoder, packet: av.Packet[Any] | None) -> None:
        time_s = max(decoder.out.end_s if decoder.placed else self.end_s, decoder.failed_s)
        self._note_damage(time_s)
        # Where a broadcast stays unreadable, only the packets tell for how long.
        if self._splices and packet is not None and packet.pts is not None:
            clock_s = packet.pts * decoder.time_base_s - self._origin_s + decoder.shift_s
            if time_s < clock_s < time_s + MAX_GAP_S:
                decoder.failed_s = clock_s
                self._note_damage(clock_s, since_s=time_s)

    def _flush(self, decoder: Decoder) -> Iterator[tuple[Track, Block]]:
        fed = decoder.codec.is_open
        for frame in self._decode(decoder, None):
            yield from self._push(decoder, frame, frame.best_effort_timestamp)
        if fed and decoder.started and not decoder.delivers:
            medium, number = decoder.track
            self.notes[f"a part of {medium} track {number + 1} cannot be decoded"] = None

    def _push(
        self, decoder: Decoder, frame: Any, timestamp: int | None
    ) -> Iterator[tuple[Track, Block]]:
        start_s = self._place(decoder, timestamp)
        decoder.offset_s = decoder.shift_s - self._origin_s
        if start_s > self._pushed_s:
            self._check_length(start_s)
            self._pushed_s = start_s
        if frame.is_corrupt:
            self._note_damage(start_s)
        if self._splices and decoder.takes is None and frame.key_frame:
            decoder.follow_shape()
        decoder.frames += 1
        decoder.placed = decoder.delivers = True
        for block in decoder.out.push(frame, start_s):
            yield decoder.track, block

    def _place(self, decoder: Decoder, timestamp: int | None) -> float:
        """The player's time for a frame."""
        expected_s: float = decoder.out.end_s
        if timestamp is None:
            return expected_s
        clock_s = timestamp * decoder.time_base_s - self._origin_s
        wild = clock_s > max(self.stated_s, expected_s) + MAX_GAP_S
        if wild and self.stated_s and not self._splices:
            # Believing it would fill hours with silence, and hide all that really follows.
            self._note_damage(expected_s)
            return expected_s
        if self._splices and decoder.placed and _jumps(clock_s + decoder.shift_s - expected_s):
            # The first track to meet a splice closes it for all, which keeps them in sync.
            if _jumps(clock_s + self._shift_s - expected_s):
                with_others = -1 < clock_s + decoder.shift_s - self.position_s < MAX_GAP_S
                if with_others and self.position_s - expected_s > MAX_GAP_S:
                    return clock_s + decoder.shift_s  # only this track paused
                self._shift_s = expected_s - clock_s
            decoder.shift_s = self._shift_s
        elif not decoder.placed:
            decoder.shift_s = self._shift_s
        return clock_s + decoder.shift_s

    def _note_damage(self, time_s: float, since_s: float | None = None) -> None:
        near = self._damage and (time_s if since_s is None else since_s) < self._damage[-1][1] + 2
        if near or len(self._damage) == MAX_DAMAGE_NOTES:
            self._damage[-1][1] = max(self._damage[-1][1], time_s + 0.1)
        else:
            self._damage.append([time_s, time_s + 0.1])


def _jumps(step_s: float) -> bool:
    return not -MAX_OVERLAP_S < step_s < MAX_GAP_S
