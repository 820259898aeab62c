"""Read a plain sound file in large blocks.

A codec's frames last a few milliseconds, and handing each to Python adds a third to the cost of
decoding. FFmpeg's `amovie` filter runs that loop itself, but says nothing of damage. So its frames
are taken only while they follow on and add up to the stated length; `Reader` does the rest.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import av
from av.filter import Graph

from cliptrace.core.arrays import Floats
from cliptrace.media.decoder import Block, Decoder
from cliptrace.media.files import url_of
from cliptrace.media.header import OPTIONS
from cliptrace.media.info import Track
from cliptrace.media.reader import Reader
from cliptrace.media.sound import MAX_DRIFT_S

# These state their length, and declare all their tracks at the start.
PLAIN_FORMATS = ("flac", "ogg", "mp3", "mov", "matroska")
# These fail on damage, where others conceal it and only flag the frame.
PLAIN_CODECS = ("flac", "vorbis", "opus", "mp3", "aac", "alac")
BLOCK_SAMPLES = 1 << 16
MIN_S = 10
"""In a shorter file, opening it once more costs what is saved."""


class BulkReader(Reader):
    """Gives what `Reader` gives, in other blocks."""

    def __iter__(self) -> Iterator[tuple[Track, Block]]:
        given = 0
        if self._is_plain():
            ((stream, decoder),) = self._decoders.items()
            # A filter takes only names in UTF-8.
            with suppress(av.FFmpegError, UnicodeEncodeError, _IrregularError):
                for block in self._sound(stream.index, decoder):
                    given += len(block)
                    yield decoder.track, block
                return
            decoder.restart(given)
        yield from super().__iter__()

    def _is_plain(self) -> bool:
        codecs = [decoder.codec.name for decoder in self._decoders.values()]
        return (
            self.media == ("audio",)
            and len(codecs) == 1
            and codecs[0].startswith(PLAIN_CODECS)
            and self.format.startswith(PLAIN_FORMATS)
            and self.stated_s >= MIN_S
        )

    def _sound(self, index: int, decoder: Decoder) -> Iterator[Floats]:
        # A gap shows only in the next frame's timestamp, so each frame waits for the next.
        held, end_s = None, 0.0
        for frame in self._frames(index):
            if frame.pts is None:
                raise _IrregularError
            start_s = frame.pts * decoder.time_base_s - self._origin_s
            _expect(start_s, end_s)
            if held:
                yield from decoder.out.push_block(*held)
                self._check_length(end_s)
            else:
                end_s = start_s
            held, end_s = (frame, start_s), end_s + frame.samples / frame.sample_rate
        _expect(self.stated_s, end_s)
        assert held
        decoder.frames += 1
        yield from decoder.out.push_block(*held)
        yield from decoder.out.finish()

    def _frames(self, index: int) -> Iterator[av.AudioFrame]:
        graph = Graph()
        graph.threads = 1
        source = graph.add(
            "amovie",
            filename=url_of(self.path),
            format_opts=":".join(map("=".join, OPTIONS.items())),
            stream_index=str(index),
            dec_threads="1",
        )
        sink = graph.add("abuffersink")
        # A link's buffers all have the largest size, so small and large frames get a link each.
        graph.link_nodes(source, graph.add("anull"), sink).configure()
        graph.set_audio_frame_size(BLOCK_SAMPLES)
        with suppress(av.EOFError):
            while True:
                yield cast("av.AudioFrame", sink.pull())


class _IrregularError(Exception):
    pass


def _expect(found_s: float, expected_s: float) -> None:
    if abs(found_s - expected_s) > MAX_DRIFT_S:
        raise _IrregularError
