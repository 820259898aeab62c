"""Chromaprint's fpcalc, from Debian's libchromaprint-tools, with our exhaustive alignment.

Along every offset, a run gains MAX_BITS less the differing bits for each 32-bit item. Its score is
that gain as seconds of a perfect match.
"""

import json
import subprocess

import common
import numpy as np

ITEM_S = 1365 / 11025
REACH_S = 2.6
"""How much more sound an item depends on."""
MAX_BITS, MIN_SCORE, MAX_OFFSETS = 10, 0.4, 300
SILENCE = 627964279


def fingerprint(path):
    # fpcalc 1.5 can exit with 3 at the end of a file, and still print a whole fingerprint.
    done = subprocess.run(["fpcalc", "-raw", "-json", "-length", "0", path], capture_output=True)
    if not done.stdout.strip():
        raise RuntimeError(done.stderr.decode(errors="replace"))
    return np.array(json.loads(done.stdout)["fingerprint"], np.uint32)


def index(files, state):
    names, items = zip(*(p for p in common.each(files, fingerprint) if len(p[1])), strict=True)
    ends = np.cumsum([len(each) for each in items])
    np.savez(state / "items.npz", names=names, ends=ends, items=np.concatenate(items))


def runs(gains):
    """The run with the highest sum, and then the same to its left and right."""
    left = [(0, len(gains))]
    while left:
        low, high = left.pop()
        sums = np.concatenate([[0], np.cumsum(gains[low:high])])
        end = int((sums - np.minimum.accumulate(sums)).argmax())
        start = int(sums[: end + 1].argmin())
        if (score := (sums[end] - sums[start]) / MAX_BITS * ITEM_S) >= MIN_SCORE:
            yield low + start, low + end, score
            left += [(low, low + start), (low + end, high)]


def best_offsets(query, items, starts):
    count = len(query)
    running, best = np.zeros((2, len(items) + count), np.int32)
    for i, item in enumerate(query):
        gains, highest = (array[count - i :][: len(items)] for array in (running, best))
        gains[starts] = 0
        if item == SILENCE:
            gains -= MAX_BITS
        else:
            gains += np.int8(MAX_BITS) - np.bitwise_count(items ^ item).view(np.int8)
        np.maximum(gains, 0, out=gains)
        np.maximum(highest, gains, out=highest)
    enough = best >= MIN_SCORE * MAX_BITS / ITEM_S
    peaks = np.flatnonzero(enough & (best >= np.roll(best, 1)) & (best > np.roll(best, -1)))
    return peaks[np.argsort(-best[peaks], kind="stable")][: max(MAX_OFFSETS, count // 4)] - count


def search(files, state):
    stored = np.load(state / "items.npz")
    names, ends, items = stored["names"], stored["ends"], stored["items"]
    starts = np.concatenate([[0], ends[:-1]])
    for name, query in common.each(files, fingerprint):
        rows, kept = [], []
        for offset in best_offsets(query, items, starts):
            for k in np.flatnonzero((ends > offset) & (starts < offset + len(query))):
                low, high = max(0, starts[k] - offset), min(len(query), ends[k] - offset)
                differing = np.bitwise_count(query[low:high] ^ items[low + offset : high + offset])
                gains = MAX_BITS - differing.astype(int)
                gains[query[low:high] == SILENCE] = -MAX_BITS
                rows += [(s, k, low + a, low + b, offset - starts[k]) for a, b, s in runs(gains)]
        for score, k, a, b, offset in sorted(rows, reverse=True):
            # One alignment stands for each stretch of the query and each reference.
            if all(min(b, y) - max(a, x) < (b - a) / 2 for r, x, y in kept if r == k):
                kept.append((k, a, b))
                start, end, shift = a * ITEM_S, b * ITEM_S + REACH_S, offset * ITEM_S
                yield name, names[k], start, end, start + shift, end + shift, score


if __name__ == "__main__":
    common.main(index, search)
