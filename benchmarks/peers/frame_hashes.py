"""Our matcher for peers that only hash frames: a Hamming search and a histogram of offsets."""

import numpy as np

OFFSET_SLACK_S, MAX_GAP_S = 1.01, 5.0
MAX_PER_REFERENCE = 50


def save(state, items):
    """Each item is a name, and the times and 256-bit hashes (n, 4) of its frames."""
    names, frames = zip(*items, strict=True)
    times, hashes = zip(*frames, strict=True)
    np.savez(
        state / "frames.npz",
        names=names,
        reference=np.repeat(np.arange(len(names), dtype=np.int32), [len(t) for t in times]),
        time=np.concatenate(times).astype(np.float32),
        hash=np.ascontiguousarray(np.concatenate(hashes).T),
    )


def load(state):
    return dict(np.load(state / "frames.npz"))


def match(index, times, hashes, max_bits, step_s):
    """Yield a reference's name, the four times and a score.

    The score is the seconds of query frames that agree on an offset. Each weighs from 1, at a
    distance of 0, to 0.5 at `max_bits`, so that the sharpest offset wins a tie.
    """
    hits = []
    for number, words in enumerate(hashes):
        parts = zip(index["hash"], words, strict=True)
        bits = sum(np.bitwise_count(stored ^ word).astype(np.int16) for stored, word in parts)
        near = np.flatnonzero(bits <= max_bits)
        hits.append((np.full(len(near), number), near, bits[near]))
    if not hits:
        return
    frames, stored, bits = map(np.concatenate, zip(*hits, strict=True))
    for reference in np.unique(index["reference"][stored]):
        own = np.flatnonzero(index["reference"][stored] == reference)
        own = own[np.argsort(bits[own], kind="stable")]
        at, weights = times[frames[own]], 1 - 0.5 * bits[own] / max_bits
        for row in copies(at, index["time"][stored[own]] - at, weights, step_s):
            yield str(index["names"][reference]), *row


def copies(at, offsets, weights, step_s):
    """The runs along the fullest offsets. Hits come in order of distance."""
    for _ in range(MAX_PER_REFERENCE):
        if not len(at):
            return
        bins = np.round(offsets / step_s).astype(int)
        peak = (np.bincount(bins - bins.min(), weights).argmax() + bins.min()) * step_s
        near = np.flatnonzero(np.abs(offsets - peak) <= OFFSET_SLACK_S)
        near = near[np.unique(at[near], return_index=True)[1]]  # the closest for each query frame
        runs = np.split(near, np.flatnonzero(np.diff(at[near]) > MAX_GAP_S) + 1)
        run = runs[np.argmax([weights[each].sum() for each in runs])]
        first, last, offset = at[run[0]], at[run[-1]], np.median(offsets[run])
        end = last + step_s
        yield first, end, first + offset, end + offset, weights[run].sum() * step_s
        left = (at < first) | (at > last)
        at, offsets, weights = at[left], offsets[left], weights[left]
