"""Open a file safely and decode its tracks onto the timeline that a player shows."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Self, TypeAlias

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from cliptrace.arrays import Floats
from cliptrace.errors import MediaError, NotMediaError
from cliptrace.match import Medium
from cliptrace.media.info import MAX_HOURS, MAX_PIXELS, MAX_TRACKS, MediaInfo, Track
from cliptrace.media.picture import Picture, PictureTrack
from cliptrace.media.skipping import Skipper
from cliptrace.media.sound import RATE, SoundTrack

Block: TypeAlias = Floats | Picture

# Only formats that hold their own media. Playlists and image patterns would open other files.
FORMATS = (
    "mov,matroska,mpegts,mpeg,mpegvideo,m4v,avi,asf,flv,gif,h264,hevc,ivf,mxf,dv,nut,rm,wtv,"
    "yuv4mpegpipe,mp3,aac,ac3,eac3,dts,flac,ogg,wav,w64,aiff,au,caf,amr,ape,wv,tta,mpc,mpc8,dsf"
)
OPTIONS = {"protocol_whitelist": "file", "format_whitelist": FORMATS, "fflags": "-genpts"}
# In formats whose clock may jump, a longer gap or any step back is a splice.
MAX_GAP_S = 10.0
# From this size on, deblocking is invisible at the scale of a fingerprint.
LARGE_PIXELS = 1280 * 720
MAX_DAMAGE_NOTES = 10
# Photos from phones and the web share the container of MP4.
STILL_BRANDS = ("heic", "heix", "mif1", "avif")


class _Decoder:
    """One stream's codec and its place on the timeline."""

    def __init__(
        self,
        stream: av.AudioStream | av.VideoStream,
        track: Track,
        from_s: int,
        rate: int,
        picture_rate: float,
    ) -> None:
        self.track = track
        self.tick_s = float(stream.time_base or 0)
        self.shift_s = 0.0
        self.offset_s = 0.0
        """From the file's clock to the timeline, since the last splice."""
        self.frames = 0
        """Those that were pushed: all pictures, but few frames of sound."""
        self.codec: Any = stream.codec_context
        self.codec.thread_count = 1
        self.out: Any
        self.skipper: Skipper | None = None
        self.takes: Callable[[av.AudioFrame, float], bool] | None = None
        if isinstance(stream, av.AudioStream):
            self.out = SoundTrack(rate, from_s * rate)
            self.takes = self.out.takes
            return
        frame_s = float(1 / (stream.guessed_rate or 25))
        self.out = PictureTrack(frame_s, float(stream.sample_aspect_ratio or 1), from_s)
        self.codec.options = {"max_pixels": str(MAX_PIXELS)}
        if stream.width * stream.height >= LARGE_PIXELS:
            self.codec.options["skip_loop_filter"] = "all"
        if picture_rate and self.codec.name == "h264":
            self.skipper = Skipper(stream, frame_s, picture_rate)

    @property
    def started(self) -> bool:
        return self.frames > 0

    def restart(self, given: int) -> None:
        """The sound will come again from its start. So many samples of it have been given."""
        self.out = SoundTrack(self.out.rate, given)
        self.takes = self.out.takes

    def recover(self) -> None:
        """After a bad packet, AAC can stay silent for good unless its decoder is replaced."""
        if isinstance(self.out, SoundTrack):
            self.out.lose_step()
            if self.codec.name == "aac":
                extradata, self.codec = self.codec.extradata, av.CodecContext.create("aac", "r")
                self.codec.extradata = extradata


class Reader:
    """The sound and pictures of one file, in file order, in constant memory.

    Iterating yields (track, block): mono samples at `rate`, or a `Picture`. Each track's
    blocks start at time 0 and leave no gaps. Damaged parts are skipped and listed in `info`.
    With a `picture_rate`, only the pictures at the ticks of that clock are sure to be right.
    """

    from_s = 0
    """The moment of the file that is time 0 for the blocks."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        media: Collection[Medium] = ("audio", "video"),
        *,
        rate: int = RATE,
        picture_rate: float = 0,
    ) -> None:
        self.path = os.fspath(path)
        self._container = self._open()
        self.format = self._container.format.name
        self._decoders: dict[int, _Decoder] = {}
        self._damage: list[list[float]] = []
        self._notes: list[str] = []
        self._origin_s = (self._container.start_time or 0) / av.time_base
        self._splices = Flags.ts_discont in Flags(self._container.format.flags)
        self._shift_s = 0.0
        self._pushed_s = 0.0
        self.stated_s = (self._container.duration or 0) / av.time_base
        """The duration in the header, which may be missing (0) or wrong."""
        try:
            self.media = self._choose_streams(media, rate, picture_rate)
            """The media that the file holds, wanted or not."""
        except MediaError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[tuple[Track, Block]]:
        try:
            for packet in self._packets():
                # Theora marks a repeated frame with an empty packet, which would flush.
                if packet.size:
                    decoder = self._decoders[packet.stream_index]
                    for frame in self._decode(decoder, packet):
                        stamp = frame.best_effort_timestamp
                        # Frames of sound are so small that every call here shows in the total.
                        if (
                            decoder.takes is None
                            or stamp is None
                            or frame.is_corrupt
                            or not decoder.takes(frame, stamp * decoder.tick_s + decoder.offset_s)
                        ):
                            yield from self._push(decoder, frame, stamp)
            for decoder in self._decoders.values():
                for frame in self._decode(decoder, None):
                    yield from self._push(decoder, frame, frame.best_effort_timestamp)
                for block in decoder.out.finish():
                    yield decoder.track, block
        except av.FFmpegError as error:
            raise MediaError(self.path, f"cannot be converted ({error.strerror})") from error
        if self._decoders and not any(decoder.started for decoder in self._decoders.values()):
            raise NotMediaError(self.path, "none of its sound or picture can be decoded")
        frames = sum(decoder.frames for decoder in self._decoders.values())
        if self.format == "gif" and frames == 1:
            raise NotMediaError(self.path, "a still picture")

    @property
    def position_s(self) -> float:
        """How far decoding has come."""
        sounds = (decoder.out.end_s for decoder in self._decoders.values() if decoder.takes)
        return max([self._pushed_s, *sounds])

    @property
    def share(self) -> float:
        """How much has been read, from 0 to 1, if the header tells."""
        return min(1.0, self.position_s / self.stated_s) if self.stated_s else 0.0

    @property
    def info(self) -> MediaInfo:
        """What was read. Complete once iteration has ended."""
        started = [decoder for decoder in self._decoders.values() if decoder.started]
        seconds = max((decoder.out.end_s for decoder in started), default=self.stated_s)
        sizes = (d.out.size for d in started if d.track.medium == "video")
        notes = [f"unreadable from {a:.1f} s to {b:.1f} s" for a, b in self._damage]
        whole = {decoder.track.medium for decoder in started} == set(self.media)
        # Other formats only estimate their duration, from the bit rate or the last timestamp.
        exact = self.format.startswith(("mov", "matroska", "flac", "avi"))
        if whole and exact and seconds < self._due_s - 1:
            notes.append(f"ends at {seconds:.1f} s of the {self.stated_s:.1f} s in its header")
        notes += [
            f"{d.track.medium} track {d.track.number + 1} cannot be decoded"
            for d in self._decoders.values()
            if not d.started
        ]
        width, height = next(sizes, (0, 0))
        return MediaInfo(seconds, self.media, width, height, (*self._notes, *notes))

    @property
    def _due_s(self) -> float:
        """Where reading should come to."""
        return self.stated_s

    @property
    def _url(self) -> str:
        """Without the prefix, a name such as "take:2.mp4" names a protocol."""
        return f"file:{Path(self.path).absolute()}"

    def _open(self) -> InputContainer:
        try:
            if not Path(self.path).stat().st_size:
                raise NotMediaError(self.path, "the file is empty")
            return av.open(self._url, container_options=dict(OPTIONS))
        except OSError as error:
            raise MediaError(self.path, error.strerror or "cannot be opened") from error
        except av.FFmpegError as error:
            cause = "not audio or video in a supported format, or its header is damaged"
            raise NotMediaError(self.path, cause) from error

    def _choose_streams(self, wanted: Collection[Medium], *rates: Any) -> tuple[Medium, ...]:
        streams = self._container.streams
        pictures = [s for s in streams.video if not s.disposition & Disposition.attached_pic]
        found: dict[Medium, list[Any]] = {"audio": list(streams.audio), "video": pictures}
        if not any(found.values()):
            raise NotMediaError(self.path, "it has no sound or picture")
        if self._container.metadata.get("major_brand") in STILL_BRANDS:
            raise NotMediaError(self.path, "a still picture")
        if sum(map(len, found.values())) > MAX_TRACKS:
            raise MediaError(self.path, f"it has more than the limit of {MAX_TRACKS} tracks")
        if not self._splices:
            self._check_length(self.stated_s)
        for medium in wanted:
            for number, stream in enumerate(found[medium]):
                codec = stream.codec_context
                if codec is None:
                    self._notes.append(f"{medium} track {number + 1} has an unknown codec")
                elif medium == "video" and codec.width * codec.height > MAX_PIXELS:
                    size = f"{codec.width}x{codec.height}"
                    raise MediaError(self.path, f"{size} is past the limit of {MAX_PIXELS} pixels")
                else:
                    track = Track(medium, number)
                    self._decoders[stream.index] = _Decoder(stream, track, self.from_s, *rates)
        if self._notes and not self._decoders:
            raise MediaError(self.path, self._notes[0])
        return tuple(medium for medium in found if found[medium])

    def _check_length(self, seconds: float) -> None:
        if seconds > MAX_HOURS * 3600:
            raise MediaError(self.path, f"it is longer than the limit of {MAX_HOURS} hours")

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        if not self._decoders:
            return
        try:
            yield from self._container.demux([self._container.streams[i] for i in self._decoders])
        except IndexError:  # PyAV, at the end of a file in which a stream appeared midway
            self._notes.append("a track that starts midway was not read")
        except av.FFmpegError as error:
            self._notes.append(f"unreadable after {self.position_s:.1f} s ({error.strerror})")

    def _decode(self, decoder: _Decoder, packet: "av.Packet[Any] | None") -> Any:
        if decoder.skipper and packet is not None:
            decoder.skipper.prepare(packet, decoder.offset_s, progressive=decoder.out.progressive)
        try:
            return decoder.codec.decode(packet)
        except av.FFmpegError:
            # A recording cut from a broadcast starts with packets that lack their context.
            if decoder.started:
                self._note_damage(decoder.out.end_s)
                decoder.recover()
            return ()

    def _push(
        self, decoder: _Decoder, frame: Any, timestamp: int | None
    ) -> Iterator[tuple[Track, Block]]:
        start_s = self._place(decoder, timestamp)
        decoder.offset_s = decoder.shift_s - self._origin_s
        if start_s > self._pushed_s:
            self._check_length(start_s)
            self._pushed_s = start_s
        if frame.is_corrupt:
            self._note_damage(start_s)
        decoder.frames += 1
        for block in decoder.out.push(frame, start_s):
            yield decoder.track, block

    def _place(self, decoder: _Decoder, timestamp: int | None) -> float:
        """The player's time for a frame."""
        expected_s: float = decoder.out.end_s
        if timestamp is None:
            return expected_s
        clock_s = timestamp * decoder.tick_s - self._origin_s
        wild = clock_s > max(self.stated_s, expected_s) + MAX_GAP_S
        if wild and self.stated_s and not self._splices:
            # Believing it would fill hours with silence, and hide all that really follows.
            self._note_damage(expected_s)
            return expected_s
        if self._splices and decoder.started and _jumps(clock_s + decoder.shift_s - expected_s):
            # The first track to meet a splice closes it for all, which keeps them in sync.
            if _jumps(clock_s + self._shift_s - expected_s):
                with_others = -1 < clock_s + decoder.shift_s - self.position_s < MAX_GAP_S
                if with_others and self.position_s - expected_s > MAX_GAP_S:
                    return clock_s + decoder.shift_s  # only this track paused
                self._shift_s = expected_s - clock_s
            decoder.shift_s = self._shift_s
        elif not decoder.started:
            decoder.shift_s = self._shift_s
        return clock_s + decoder.shift_s

    def _note_damage(self, time_s: float) -> None:
        near = self._damage and time_s < self._damage[-1][1] + 2
        if near or len(self._damage) == MAX_DAMAGE_NOTES:
            self._damage[-1][1] = max(self._damage[-1][1], time_s + 0.1)
        else:
            self._damage.append([time_s, time_s + 0.1])


def _jumps(step_s: float) -> bool:
    return not -0.5 < step_s < MAX_GAP_S
