"""The default search of pictures."""

from collections import Counter, deque

import cv2
import numpy as np

from cliptrace.arrays import Bytes
from cliptrace.match import Edits
from cliptrace.matching.crowds import Effort, search_rounds
from cliptrace.matching.traces import Trace
from cliptrace.matching.windows import Window, Windows
from cliptrace.media.picture import Picture
from cliptrace.methods.default import picture_evidence as evidence
from cliptrace.methods.default import picture_proposals as proposals
from cliptrace.methods.default.picture_prints import KEYPOINTS, THUMBNAILS, VIEW, KeyFrames
from cliptrace.methods.default.picture_proposals import KeyFrame, Proposal
from cliptrace.methods.default.picture_verifier import Pose, Verifier
from cliptrace.methods.default.scanner import MARGIN_S, STEP_S, WindowScanner, try_proposals
from cliptrace.protocol import Library
from cliptrace.video import codes, geometry, insets
from cliptrace.video.thumbnails import RATE, sized
from cliptrace.video.warp import Frames

SMALL_PIXELS, WHOLE_PIXELS, LARGE_PIXELS = 160 * 90, 300 * 169, 480 * 270
# Coprime with the references' period, so that some key frames of a copy nearly coincide.
KEY_TICKS, STILL_TICKS = 7, 21
WHOLE_KEYPOINTS, BOX_KEYPOINTS = 240, 110
BOXES = 2
FAILURES, FAILURES_PER_SECOND = 20, 0.7


class PictureScanner(WindowScanner[Pose]):
    medium = "video"

    def __init__(
        self,
        library: Library,
        step_s: float = STEP_S,
        before_s: float = MARGIN_S,
        after_s: float = MARGIN_S,
    ) -> None:
        windows = Windows(*(round(s * RATE) for s in (step_s, before_s, after_s)))
        super().__init__(library, windows, evidence.RULES)
        self._coder = codes.Coder(library.model(KEYPOINTS))
        self._key_frames = KeyFrames(KEY_TICKS, STILL_TICKS)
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
            self._search_all(self._windows.push(small))

    def _search(self, window: Window) -> None:
        library, thumbnails = self.library, self.library.prints(THUMBNAILS)
        self._seen = [frame for frame in self._seen if frame.tick >= window.start]
        self._look(window)
        counts = Counter(box for frame in self._seen for box in frame.boxes)
        boxes = [box for box, _ in counts.most_common(6)]
        verifier = Verifier(library, Frames(window.items), window.start, self._aspect, boxes)
        for trace in self.tracker.open:
            if trace.print_id in thumbnails:
                verifier.follow(thumbnails[trace.print_id], trace.state)

        def test(rank: int, proposal: Proposal) -> bool:
            stored = thumbnails[proposal.print_id]
            if verifier.explains(stored.id, proposal.start, proposal.stop):
                return True
            # In fast motion only frames that nearly coincide give a true geometry, so the
            # likeliest proposals try many.
            placement = proposals.place(proposal, self._seen, 16 if rank < 6 else 3, library)
            return placement is not None and verifier.test(stored, placement)

        allowance = FAILURES + FAILURES_PER_SECOND * len(window.items) / RATE

        def search(effort: Effort) -> None:
            proposed = proposals.propose(self._seen, library, effort)
            try_proposals(proposed, test, allowance, effort, verifier.verified)

        self.capped |= not search_rounds(verifier.verified, search)
        end = window.start + len(window.items)
        self._update(verifier.traces, window.core.start / RATE, end / RATE)

    def _look(self, window: Window) -> None:
        """Describe the window's new key frames: whole, and in each box that they seem to hold."""
        while self._unseen and self._unseen[0][0] < window.start + len(window.items):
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

    def _edits(self, copy: Trace[Pose]) -> Edits:
        pose = copy.state
        speed = (copy.speed if pose.speed != 1 else 1.0) if evidence.moves(copy.cells) else None
        mirrored, rotation = geometry.orientation(pose.geometry, pose.aspect)
        return Edits(speed, None, mirrored, rotation, geometry.corners(pose.geometry))


def _resized(image: Bytes, size: tuple[int, int]) -> Bytes:
    shrink = image.shape[1] / size[0]
    smooth = cv2.GaussianBlur(image, (3, 3), 0.4 * shrink) if shrink > 1.3 else image
    return np.asarray(cv2.resize(smooth, size, interpolation=cv2.INTER_LINEAR), np.uint8)
