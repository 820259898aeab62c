"""Meta's vPDQ, from PyPI's vpdq, at its own limits of quality and distance, with our matcher."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import common
import frame_hashes
import numpy as np
import vpdq

QUERY_STEP_S, REFERENCE_STEP_S, MAX_BITS, MIN_QUALITY = 1.0, 0.1, 31, 50
SIDE = 256
"""Frames are shrunk to this. Its default, the full size, takes three times as long at 720p."""


def computed(path, step_s):
    frames = vpdq.computeHash(
        path, seconds_per_hash=step_s, thread_count=1, downsample_width=SIDE, downsample_height=SIDE
    )
    good = [frame for frame in frames if frame.quality >= MIN_QUALITY]
    words = np.frombuffer(b"".join(bytes.fromhex(frame.hex) for frame in good), np.uint64)
    return np.array([frame.timestamp for frame in good]), words.reshape(-1, 4)


def hashes(path, step_s):
    """In a child process, so that a crash costs one file."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(computed, path, step_s).result()


def index(files, state):
    frame_hashes.save(state, common.each(files, lambda path: hashes(path, REFERENCE_STEP_S)))


def search(files, state):
    stored = frame_hashes.load(state)
    for name, (times, words) in common.each(files, lambda path: hashes(path, QUERY_STEP_S)):
        for row in frame_hashes.match(stored, times, words, MAX_BITS, QUERY_STEP_S):
            yield name, *row


if __name__ == "__main__":
    common.main(index, search)
