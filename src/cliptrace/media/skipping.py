"""Leave out of decoding the frames that nobody would look at."""

from collections import deque
from typing import Any

import av

from cliptrace.media.picture import frames_between

MAX_STALE_S = 0.2
"""With an irregular frame rate, a picture may be this much too old."""


class Skipper:
    """Tells an H.264 decoder to drop the frames that cover no frame and that no frame builds on.

    That is up to a third of them. The pictures at the frames stay the same.
    """

    def __init__(self, stream: av.VideoStream, frame_s: float, rate: float) -> None:
        self._codec: Any = stream.codec_context
        self._time_base_s, self._frame_s, self._rate = float(stream.time_base or 0), frame_s, rate
        self._recent_s: deque[float] = deque(maxlen=8)

    def prepare(self, packet: av.Packet[Any], offset_s: float, *, progressive: bool) -> None:
        """Call before decoding a packet. The two fields of a frame must not be parted."""
        unseen = False
        if packet.pts is not None and progressive:
            start_s = packet.pts * self._time_base_s + offset_s
            # Such a frame is sent after one that is shown later, which says that it is brief.
            if any(0 < later_s - start_s < MAX_STALE_S for later_s in self._recent_s):
                # A little longer, since containers round their timestamps.
                end_s = (
                    start_s + max(self._frame_s, (packet.duration or 0) * self._time_base_s) + 0.002
                )
                unseen = not frames_between(start_s, end_s, self._rate)
            self._recent_s.append(start_s)
        self._codec.skip_frame = "NONREF" if unseen else "DEFAULT"
