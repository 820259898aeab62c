"""The search of one track of pictures, from its frames or from its stored fingerprints."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import cv2
import numpy as np

from cliptrace.core.arrays import Bools, Bytes, Doubles
from cliptrace.core.intervals import Union
from cliptrace.core.match import Edits, Hit
from cliptrace.core.records import Reference
from cliptrace.matching.tracking import AlignmentTrack
from cliptrace.matching.windows import Window
from cliptrace.media.picture import Picture
from cliptrace.methods.default.scanner import WindowScanner
from cliptrace.methods.default.settings import FILE_PACE, Pace
from cliptrace.methods.default.video import codes, geometry, insets, score
from cliptrace.methods.default.video.content import is_active, recurs
from cliptrace.methods.default.video.fingerprint import KEYPOINTS, THUMBNAILS, KeyFrames
from cliptrace.methods.default.video.propose import KeyFrame, VideoProposer, VideoQuery
from cliptrace.methods.default.video.settings import KEY_FRAMING, LOOKING, RECALL, SCORING
from cliptrace.methods.default.video.thumbnails import HEIGHT, RATE, WIDTH, sized
from cliptrace.methods.default.video.verify import Pose, VideoVerifier
from cliptrace.methods.default.video.warp import IntegralImages
from cliptrace.protocol import Fingerprint, IndexReader


class VideoScanner(WindowScanner[VideoQuery, Pose]):
    kind, rules, tail = THUMBNAILS, score.RULES, SCORING.tail

    def __init__(
        self, proposers: Sequence[type[VideoProposer]], pace: Pace, index: IndexReader
    ) -> None:
        super().__init__(proposers, pace, index)
        self._coder = codes.Coder(index.model(KEYPOINTS))
        self._key_frames = KeyFrames(LOOKING.period, LOOKING.still_period)
        self._size: tuple[int, int] | None = None
        self._unseen: deque[tuple[int, Bytes]] = deque()
        self._seen: list[KeyFrame] = []
        self._aspect = 1.0

    def push(self, picture: Picture) -> None:
        if not (frames := picture.frames(RATE)):
            return
        if self._size is None:
            self._size = sized(*picture.size, LOOKING.small_pixels)
            self._aspect = picture.size[0] / picture.size[1]
        small = picture.gray(*self._size)[None]
        for frame in frames:
            if self._key_frames.wants(picture, frame):
                large = picture.gray(*sized(*picture.size, LOOKING.large_pixels))
                self._unseen.append((frame, large))
            super().push(small)

    def _describe(self, window: Window) -> tuple[VideoQuery, VideoVerifier]:
        self._seen = [key for key in self._seen if key.frame >= window.start]
        self._look(window)
        counts = Counter(box for key in self._seen for box in key.boxes)
        boxes = [box for box, _ in counts.most_common(LOOKING.window_boxes)]
        images = IntegralImages(window.items)
        pixels = images.thumbnails(np.arange(len(images)), geometry.rectangle(*insets.WHOLE))
        self._note_activity(window.start, is_active(pixels))
        verifier = VideoVerifier(self.index, images, window.start, self._aspect, boxes)
        return VideoQuery(images, window.start, self._seen), verifier

    def _copies(self) -> list[AlignmentTrack[Pose]]:
        """A slow shot that plays on past a copy's end looks like that end again. But it moves in
        its own way, where the copy has shown that the reference's motion comes through.
        """
        copies, followed = super()._copies(), defaultdict[int, Union](Union)
        for copy in copies:
            if score.moves(copy.cells):
                followed[copy.fingerprint_id].add(copy.reference_span)
        return [
            copy
            for copy in copies
            if not score.moves_apart(copy.cells)
            or followed[copy.fingerprint_id].overlap(copy.reference_span)
            < copy.reference_span.seconds / 2
        ]

    def _recurs(self, fingerprint_id: int, here_s: Doubles, there_s: Doubles) -> Bools:
        return recurs(self.index, fingerprint_id, here_s, there_s)

    def _look(self, window: Window) -> None:
        """Describe the window's new key frames: whole, and in each box that they seem to hold."""
        code, (reach, step) = self._coder.code, LOOKING.box_frames
        while self._unseen and self._unseen[0][0] < window.start + len(window.items):
            frame, image = self._unseen.popleft()
            height, width = image.shape
            whole = _resized(image, sized(width, height, LOOKING.whole_pixels))
            views = [(insets.WHOLE, code(whole, frame, LOOKING.whole_keypoints, query=True))]
            at = frame - window.start
            around = window.items[max(0, at - reach) : at + reach + 1 : step]
            for box in insets.find_boxes(around, LOOKING.boxes):
                left, top, right, bottom = map(round, np.multiply(box, (width, height) * 2))
                part = _resized(image[top:bottom, left:right], KEY_FRAMING.view)
                views.append((box, code(part, frame, LOOKING.box_keypoints, query=True)))
            self._seen.append(KeyFrame.of(frame, views, self._seen))

    def _edits(self, copy: AlignmentTrack[Pose]) -> Edits:
        pose = copy.state
        speed = copy.speed if pose.alignment.speed != 1 else 1.0
        mirrored, rotation = geometry.orientation(pose.geometry, pose.aspect)
        known_speed = speed if score.moves(copy.cells) else None
        return Edits(known_speed, None, mirrored, rotation, geometry.corners(pose.geometry))


class StoredVideoScanner(VideoScanner):
    def __init__(
        self,
        proposers: Sequence[type[VideoProposer]],
        index: IndexReader,
        stored: Fingerprint,
        reference: Reference,
    ) -> None:
        super().__init__(proposers, FILE_PACE, index)
        self._thumbnails, self._keypoints = stored, index.sibling(stored.id, KEYPOINTS)
        self._aspect = reference.width / reference.height if reference.height else 1.0
        self._looked = 0

    def run(self) -> list[Hit]:
        stored, step = self._thumbnails, RECALL.block_frames
        for start in range(0, stored.frames, step):
            pixels = self.index.rows(THUMBNAILS, stored.id, start, start + step)["pixels"]
            self._search_all(self._windows.push(pixels.reshape(-1, HEIGHT, WIDTH).copy()))
        return self.finish()

    def _look(self, window: Window) -> None:
        if self._keypoints is None:
            return
        start, self._looked = self._looked, window.start + len(window.items)
        rows = self.index.rows(KEYPOINTS, self._keypoints.id, start, self._looked)
        for frame in np.unique(rows["frame"]).tolist():
            coded = self._coder.recall(rows[rows["frame"] == frame])
            self._seen.append(KeyFrame.of(frame, [(insets.WHOLE, coded)], self._seen))


def _resized(image: Bytes, size: tuple[int, int]) -> Bytes:
    if (shrink := image.shape[1] / size[0]) > LOOKING.blur_from:
        image = np.asarray(cv2.GaussianBlur(image, (3, 3), LOOKING.blur_sigma * shrink))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), np.uint8)
