"""Thorn's perception, from PyPI: its reader, bar removal and 256-bit PHash, with our matcher."""

import common
import cv2
import frame_hashes
import numpy as np
from perception import hashers

QUERY_STEP_S, REFERENCE_STEP_S, MAX_BITS = 1.0, 0.25, 50
MAX_SIDE = 480
MIN_SPREAD = 4
"""In grey levels. Blank frames would match everything."""
HASHER = hashers.PHash(hash_size=16)


def hashes(path, step_s, sides):
    """Times, and for each of `sides` (1 as it is, -1 mirrored) the hashes."""
    times, found = [], []
    for frame, _, time in hashers.tools.read_video(path, frames_per_second=1 / step_s):
        if (scale := MAX_SIDE / max(frame.shape[:2])) < 1:
            frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if box := hashers.tools.unletterbox(frame, only_remove_black=True):
            (left, right), (top, bottom) = box
            frame = frame[top:bottom, left:right]
        if frame.std() >= MIN_SPREAD:
            times.append(time)
            views = (np.ascontiguousarray(frame[:, ::side]) for side in sides)
            found += [np.packbits(HASHER.compute(view, hash_format="vector")) for view in views]
    words = np.array(found, np.uint8).reshape(-1, len(sides), 32).view(np.uint64)
    return np.array(times), *words.swapaxes(0, 1)


def index(files, state):
    frame_hashes.save(state, common.each(files, lambda p: hashes(p, REFERENCE_STEP_S, [1])))


def search(files, state):
    stored = frame_hashes.load(state)
    for name, (times, *sides) in common.each(files, lambda p: hashes(p, QUERY_STEP_S, [1, -1])):
        for words in sides:
            for row in frame_hashes.match(stored, times, words, MAX_BITS, QUERY_STEP_S):
                yield name, *row


if __name__ == "__main__":
    cv2.setNumThreads(1)
    common.main(index, search)
