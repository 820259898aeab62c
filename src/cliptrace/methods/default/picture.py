"""The default search of pictures."""

from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from cliptrace.arrays import Bytes
from cliptrace.match import Edits, Hit
from cliptrace.matching.traces import Trace, Tracker
from cliptrace.matching.windows import Window, Windows
from cliptrace.media.picture import Picture
from cliptrace.methods.default import picture_proposals as proposals
from cliptrace.methods.default.picture_prints import CODES, KEYPOINTS, THUMBNAILS, VIEW, KeyFrames
from cliptrace.methods.default.picture_proposals import KeyFrame
from cliptrace.methods.default.picture_verifier import Pose, Verifier
from cliptrace.methods.default.picture_evidence import RULES, score
from cliptrace.protocol import Detector, Library
from cliptrace.video import codes, geometry, insets
from cliptrace.video.thumbnails import RATE, sized
from cliptrace.video.warp import Frames

STEP_S = 32.0
MARGIN_TICKS = 40
SMALL_PIXELS, WHOLE_PIXELS, LARGE_PIXELS = 160 * 90, 300 * 169, 480 * 270
# Coprime with the references' period, so that some key frames of a copy nearly coincide.
KEY_TICKS, STILL_TICKS = 7, 21
WHOLE_KEYPOINTS, BOX_KEYPOINTS = 180, 90
BOXES = 2
PROPOSALS = 30
MIN_SPOTS = 3


class PictureScanner:
    def __init__(self, library: Library, step_s: float = STEP_S) -> None:
        self._library = library
        self._coder = codes.Coder(library.model(KEYPOINTS))
        self._windows = Windows(round(step_s * RATE), MARGIN_TICKS, MARGIN_TICKS)
        self._key_frames = KeyFrames(KEY_TICKS, STILL_TICKS)
        self._tracker: Tracker[Pose] = Tracker(RULES)
        self._size: tuple[int, int] | None = None
        self._unseen: deque[tuple[int, Bytes]] = deque()
        self._seen: list[KeyFrame] = []
        self._aspect = 1.0

    def push(self, picture: Picture) -> None:
        if not (ticks := picture.ticks(RATE)):
            return
        if self._size is None:
            self._size = sized(*picture.size, SMALL_PIXELS)
            self._aspect = picture.size[0] / picture.size[1]
        small = picture.gray(*self._size)[None]
        for tick in ticks:
            if self._key_frames.wants(picture, tick):
                self._unseen.append((tick, picture.gray(*sized(*picture.size, LARGE_PIXELS))))
            self._search(self._windows.push(small))

    def finish(self) -> list[Hit]:
        self._search(self._windows.finish())
        return [self._hit(copy) for copy in self._tracker.copies()]

    def _search(self, windows: Iterable[Window]) -> None:
        library = self._library
        for window in windows:
            end = window.start + len(window.items)
            key_frames = self._look(window)
            verifier = Verifier(library, Frames(window.items), window.start, self._aspect)
            for trace in self._tracker.open:
                verifier.follow(library.prints(THUMBNAILS)[trace.print_id], trace.state)
            left = PROPOSALS
            for proposal in proposals.propose(key_frames, library):
                # A track's thumbnails are stored right before its keypoints.
                stored = library.prints(THUMBNAILS)[proposal.print_id - 1]
                if verifier.explains(stored, proposal.start, proposal.stop):
                    continue
                placement = proposals.place(proposal, key_frames, library)
                if placement is not None and placement.spots >= MIN_SPOTS:
                    verifier.test(stored, placement)
                if not (left := left - 1):
                    break
            self._tracker.update(verifier.traces, window.core.start / RATE, end / RATE)

    def _look(self, window: Window) -> list[KeyFrame]:
        """The window's key frames, each seen whole and in every box that it seems to hold."""
        end = window.start + len(window.items)
        self._seen = [frame for frame in self._seen if frame.tick >= window.start]
        while self._unseen and self._unseen[0][0] < end:
            tick, image = self._unseen.popleft()
            height, width = image.shape
            whole = _resized(image, sized(width, height, WHOLE_PIXELS))
            views = [(insets.WHOLE, self._coder.code(whole, tick, WHOLE_KEYPOINTS, query=True))]
            at = tick - window.start
            for box in insets.find_boxes(window.items[max(0, at - 12) : at + 13 : 4], BOXES):
                left, top, right, bottom = map(round, np.multiply(box, (width, height) * 2))
                part = _resized(image[top:bottom, left:right], VIEW)
                views.append((box, self._coder.code(part, tick, BOX_KEYPOINTS, query=True)))
            self._seen.append(KeyFrame.of(tick, views, self._seen[-2:]))
        return self._seen

    def _hit(self, copy: Trace[Pose]) -> Hit:
        pose = copy.state
        mirrored, rotation = geometry.orientation(pose.geometry, self._aspect)
        edits = Edits(copy.speed, None, mirrored, rotation, geometry.corners(pose.geometry))
        return Hit(
            copy.reference, copy.query_span, copy.reference_span, score(copy.cells), "video", edits
        )


def _resized(image: Bytes, size: tuple[int, int]) -> Bytes:
    if image.shape[1] > 1.3 * size[0]:
        image = np.asarray(cv2.GaussianBlur(image, (3, 3), 0.4 * image.shape[1] / size[0]), np.uint8)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), np.uint8)


DETECTOR = Detector((THUMBNAILS, KEYPOINTS), (CODES,), lambda library, _: PictureScanner(library))
