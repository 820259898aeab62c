"""One track's codec and its place on the timeline."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import av

from cliptrace.core.arrays import Floats
from cliptrace.media.info import MAX_PIXELS, Track
from cliptrace.media.picture import Picture, PictureTrack
from cliptrace.media.skipping import Skipper
from cliptrace.media.sound import SoundTrack
from cliptrace.media.stretches import Stream

type Block = Floats | Picture

# From this size on, deblocking is invisible at the scale of a fingerprint.
LARGE_PIXELS = 1280 * 720


class Decoder:
    """A track outlasts its streams: when one ends, the next of its medium is attached."""

    def __init__(self, track: Track, from_s: int, rate: int, picture_rate: float) -> None:
        self.track, self._picture_rate = track, picture_rate
        self.shift_s = 0.0
        self.offset_s = 0.0
        """From the file's clock to the timeline, since the last splice."""
        self.frames = 0
        """Those that were pushed: all pictures, but few frames of sound."""
        self.placed = False
        """Whether the next frame is expected where the last one ended."""
        self.failed_s = 0.0
        """The time of the last packet that could not be decoded."""
        self.identity: Hashable = None
        self.out: Any
        self.skipper: Skipper | None = None
        self.takes: Callable[[av.AudioFrame, float], bool] | None = None
        if track.medium == "audio":
            self.out = SoundTrack(rate, from_s * rate)
            self.takes = self.out.takes
        else:
            self.out = PictureTrack(from_s)

    @property
    def started(self) -> bool:
        return self.frames > 0

    def attach(self, stream: Stream, identity: Hashable) -> None:
        self.identity, self.stream_id = identity, stream.id
        self.delivers = False
        """Whether this stream has given a frame."""
        self.time_base_s = float(stream.time_base or 0)
        self.codec: Any = stream.cctx
        self.codec.thread_count = 1
        if isinstance(stream, av.AudioStream):
            self.out.lose_step()
            return
        frame_s = float(1 / (stream.guessed_rate or 25))
        self.out.begin(frame_s, float(stream.sample_aspect_ratio or 1))
        self._coded_aspect: float | None = None
        self.codec.options = {"max_pixels": str(MAX_PIXELS)}
        if stream.cctx.width * stream.cctx.height >= LARGE_PIXELS:
            self.codec.options["skip_loop_filter"] = "all"
        skips = self._picture_rate and self.codec.name == "h264"
        self.skipper = Skipper(stream, frame_s, self._picture_rate) if skips else None

    def follow_shape(self) -> None:
        """Broadcasts switch between 4:3 and 16:9 by the shape of their pixels alone."""
        aspect = float(self.codec.sample_aspect_ratio or 1)
        if self._coded_aspect not in (None, aspect):
            self.out.reshape(aspect)
        self._coded_aspect = aspect

    def rest(self) -> Iterator[Block]:
        """The track has no stream for now, and is silent or black until it gets one."""
        self.placed, self.identity = False, None
        yield from self.out.finish()
        if isinstance(self.out, PictureTrack):
            self.out.go_dark()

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
