"""Read a file for close comparison: exact pictures, and how each track is coded."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import av
import numpy as np

from cliptrace.core.arrays import Doubles, Floats
from cliptrace.media.excerpts import Excerpt
from cliptrace.media.info import Track
from cliptrace.media.picture import Picture
from cliptrace.media.sound import SoundTrack
from cliptrace.media.stretches import Packets, Stream

LOSSLESS = (
    *("pcm_s", "pcm_f", "pcm_u", "pcm_dvd", "pcm_bluray", "flac", "alac", "ape", "wavpack", "tta"),
    *("truehd", "mlp", "wmalossless", "dsd"),
)
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
"""By their numbers in ITU-T H.273."""
PROGRESSIVE_ORDERS = 0, 1
SEEK_S = 10.0
"""Decoding on is cheaper than jumping to a picture that is less far ahead."""


@dataclass(slots=True)
class Coding:
    """How a track is stored. `size` and `products` grow as it is read."""

    codec: str
    language: str
    rate: float
    """Samples or frames per second, as declared."""
    depth: int = 0
    """Bits per sample, unless it is lossy sound."""
    size: int = 0
    """In bytes."""
    layout: str = ""
    """Of the channels or the pixels, in FFmpeg's words."""
    channels: int = 0
    products: Doubles = field(default_factory=lambda: np.zeros((0, 0)))
    """The sums of every channel's samples times every other's."""
    hdr: str = ""
    alpha: bool = False
    interlaced: bool = False
    chroma_share: float = 0.0
    """Colour samples per pixel: 0.25 for 4:2:0."""

    @property
    def lossless(self) -> bool:
        return self.codec.startswith(LOSSLESS)


class CloseReader(Excerpt):
    """Takes none of the shortcuts in decoding that a fingerprint can afford."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.codings: dict[Track, Coding] = {}
        self._coding_of: dict[Any, Coding] = {}
        super().__init__(*args, **options)

    @property
    def may_have_extras(self) -> bool:
        """False if the file holds only the tracks that were read, and no chapters."""
        if self.format == "mpegts":
            return True
        others = [stream for stream in self._container.streams if stream.type != "audio"]
        only_film = len(others) <= 1 and all(stream in self._coding_of for stream in others)
        return not only_film or bool(self._container.chapters())

    def _attach(self, stream: Stream, track: Track) -> None:
        super()._attach(stream, track)
        if (decoder := self._decoders.get(stream)) is None:
            return
        if track not in self.codings:
            self.codings[track] = _coding(stream)
            if track.medium == "audio":
                decoder.out = _Channels(decoder.out.rate, self.codings[track])
                decoder.takes = decoder.out.takes
        self._coding_of[stream] = self.codings[track]
        if track.medium == "video":
            decoder.codec.options.pop("skip_loop_filter", None)

    def _packets(self) -> Packets:
        codings = self._coding_of
        for packet in super()._packets():
            if size := packet.size:
                codings[packet.stream].size += size
                yield packet


def pictures_at(path: str, times_s: Iterable[float]) -> Iterator[Picture]:
    """What the first picture track shows at these rising times, as far as it goes."""
    waiting = list(times_s)
    while waiting:
        with CloseReader(path, ["video"]) as reader:
            for picture in reader.blocks(waiting[0]):
                assert isinstance(picture, Picture)
                if waiting[0] < picture.end_s:
                    while waiting and waiting[0] < picture.end_s:
                        del waiting[0]
                        yield picture
                    if not waiting or (reader.can_jump and waiting[0] > picture.end_s + SEEK_S):
                        break
            else:
                return


class _Channels(SoundTrack):
    """Notes how the channels relate, before they are mixed down."""

    def __init__(self, rate: int, coding: Coding) -> None:
        super().__init__(rate)
        self._coding = coding

    def _convert(self, frame: av.AudioFrame) -> Iterator[Floats]:
        coding, count = self._coding, frame.layout.nb_channels
        if count > len(coding.products):
            coding.products = np.zeros((count, count))
            coding.channels, coding.layout = count, frame.layout.name
        if count == len(coding.products) > 1:
            samples = frame.to_ndarray()
            rows = samples if frame.format.is_planar else samples.reshape(-1, count).T
            some = rows[:, ::7].astype(np.float64)  # plenty, and out of step with common rates
            some -= 128 * (samples.dtype == np.uint8)
            with np.errstate(all="ignore"):
                coding.products += np.nan_to_num(some @ some.T, posinf=0, neginf=0)
        return super()._convert(frame)


def _coding(stream: Stream) -> Coding:
    codec: Any = stream.cctx
    name, language = codec.codec.canonical_name, language_of(stream)
    if isinstance(stream, av.AudioStream):
        coding = Coding(name, language, codec.sample_rate, channels=codec.layout.nb_channels)
        coding.depth = min(24, codec.format.bits) if coding.lossless and codec.format else 0
        return coding
    coding = Coding(name, language, float(stream.guessed_rate or 25))
    coding.hdr = HDR_TRANSFERS.get(codec.color_trc, "")
    coding.interlaced = codec.field_order not in PROGRESSIVE_ORDERS
    coding.alpha = "1" in (stream.metadata.get("alpha_mode"), stream.metadata.get("ALPHA_MODE"))
    if pixels := codec.format:
        coding.layout, coding.depth = pixels.name, pixels.components[0].bits
        coding.alpha |= any(part.is_alpha for part in pixels.components)
        if len(pixels.components) > 2:
            coding.chroma_share = pixels.chroma_width(16) * pixels.chroma_height(16) / 256
    return coding


def language_of(stream: Any) -> str:
    return "" if stream.language in (None, "und") else str(stream.language)
