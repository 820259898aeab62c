"""How well `diff` finds the cuts in seeded re-cuts of films, and what it costs.

    python benchmarks/recuts.py FILMS WORK [--count N] [--seed N] [--seconds S] [--errors]

FILMS is any folder of videos. From each chosen film it makes, under WORK, a re-cut (stretches
removed, inserted, replaced and moved, at known frames) and a plain re-encode at CRF 33. Needs
`ffmpeg`. A cut is placed if a row of its medium starts or ends within one frame (in sound, 20 ms)
of it in both files. Cuts in a still picture or in silence have no one right place, and are
counted apart.
"""

import argparse
import json
import os
import random
import time
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")

import av
import bare_decode
import numpy as np
import tools

from cliptrace.comparison.job import compare

FPS, RATE, WIDTH, HEIGHT = 25, 44100, 480, 270
SAMPLES = RATE // FPS
TOLERANCE_S = {"video": 1 / FPS + 0.001, "audio": 0.020}
EDITS = 5
TIMED = 12
VISIBLE, AUDIBLE = 1.0, 10 ** (-55 / 20)
"""Mean grey levels, and amplitude, by which the two sides of a cut must differ to show it."""


def ffmpeg(*arguments, data=b""):
    return tools.ffmpeg("-threads", 1, *arguments, stdin=data)


def decode(path, start_s, seconds):
    """Frames in 4:2:0, and the sound that goes with each frame, or None."""
    source = "-ss", start_s, "-t", seconds, "-i", path
    shape = f"fps={FPS},scale={WIDTH}:{HEIGHT},format=yuv420p"
    frames = np.frombuffer(ffmpeg(*source, "-vf", shape, "-f", "rawvideo", "-"), np.uint8)
    frames = frames.reshape(-1, WIDTH * HEIGHT * 3 // 2)
    with av.open(path) as container:
        if not container.streams.audio:
            return frames, None
    sound = np.frombuffer(ffmpeg(*source, "-ac", 1, "-ar", RATE, "-f", "f32le", "-"), np.float32)
    count = min(len(frames), len(sound) // SAMPLES)
    return frames[:count], sound[: count * SAMPLES].reshape(count, SAMPLES)


def encode(path, frames, sound, crf, width=WIDTH):
    inputs = ["-f", "rawvideo", "-s", f"{WIDTH}x{HEIGHT}", "-r", FPS, "-i", "-"]
    raw = path.with_suffix(".f32")
    if sound is not None:
        sound.tofile(raw)
        inputs += ["-f", "f32le", "-ar", RATE, "-i", raw, "-aac_coder", "fast"]
        inputs += ["-b:a", "128k" if crf < 24 else "64k"]
    codec = "-c:v", "libx264", "-preset", "veryfast", "-crf", crf, "-threads", 1
    ffmpeg(*inputs, "-vf", f"scale={width}:-2", *codec, path, data=frames.tobytes())
    raw.unlink(missing_ok=True)


def plan(rng, count, spare):
    """The frames of the re-cut. Those from `count` on are of another film."""
    length = count // EDITS
    parts, moved, taken = [], [], count
    for slot in range(EDITS):
        kind = rng.choice(["remove", "remove", "insert", "replace", "move"])
        size = rng.choice([rng.randint(3, 12), rng.randint(13, max(13, length // 2))])
        size = max(size, 13) if kind == "move" else size
        first, last = slot * length, count if slot == EDITS - 1 else (slot + 1) * length
        at = rng.randint(first + 15, last - size - 15)
        parts.append(list(range(first, at)))
        if kind in ("insert", "replace") and taken + size <= count + spare:
            parts[-1] += range(taken, taken + size)
            taken += size
        parts[-1] += range(at if kind == "insert" else at + size, last)
        if kind == "move":
            moved.append((rng.choice([s for s in range(EDITS) if abs(s - slot) > 1]), at, size))
    for slot, at, size in moved:
        parts[slot] += range(at, at + size)
    return [frame for part in parts for frame in part]


def cuts_of(order, count, frames, sound):
    """For each cut and medium: its time in B, the times that it joins in A, and if it shows."""

    def shows(medium, one, other):
        if max(one, other) >= len(frames) or min(one, other) < 0:
            return True
        if medium == "audio":
            return bool(np.std(sound[one] - sound[other]) > AUDIBLE)
        luma = frames[[one, other], : WIDTH * HEIGHT].astype(np.int16)
        return bool(np.abs(luma[0] - luma[1]).mean() > VISIBLE)

    for place, (before, after) in enumerate(pairwise(order), 1):
        if after != before + 1 or after == count:
            in_a = [(before + 1) / FPS] * (before < count) + [after / FPS] * (after < count)
            for medium in ["video"] + ["audio"] * (sound is not None):
                plain = shows(medium, before + 1, after) and shows(medium, before, after - 1)
                yield {"medium": medium, "b": place / FPS, "a": in_a, "plain": plain}


def build(folder, film, other, rng, seconds):
    with av.open(film) as container:
        start_s = round(rng.uniform(0, max(0, container.duration / 1e6 - seconds)), 1)
    frames, sound = decode(film, start_s, seconds)
    extra, extra_sound = decode(other, 2, seconds / 3)
    folder.mkdir(parents=True, exist_ok=True)
    encode(folder / "a.mp4", frames, sound, 20)
    same = "-c:v", "libx264", "-preset", "veryfast", "-crf", 33, "-threads", 1, "-b:a", "64k"
    ffmpeg("-i", folder / "a.mp4", *same, "-aac_coder", "fast", folder / "plain.mp4")
    count, order = len(frames), plan(rng, len(frames), len(extra))
    frames = np.concatenate([frames, extra])
    if sound is not None:
        silence = np.zeros((len(extra), SAMPLES), np.float32)
        sound = np.concatenate([sound, silence if extra_sound is None else extra_sound])
    crf, width = rng.randint(23, 33), rng.choice([WIDTH, WIDTH, 384, 320])
    encode(folder / "b.mp4", frames[order], None if sound is None else sound[order], crf, width)
    (folder / "cuts.json").write_text(json.dumps(list(cuts_of(order, count, frames, sound))))


def is_placed(cut, changes):
    edges = [
        edge
        for change in changes
        if cut["medium"] in change.media and change.kind not in ("added", "removed", "replaced")
        for edge in zip(change.a_span, change.b_span, strict=True)
    ]
    limit = TOLERANCE_S[cut["medium"]]
    return all(
        any(abs(a - in_a) <= limit and abs(b - cut["b"]) <= limit for a, b in edges)
        for in_a in cut["a"]
    )


def is_stray(change, cuts):
    """Whether a row tells of a difference that nobody made."""
    near = any(abs(cut["b"] - edge) < 0.5 for cut in cuts for edge in change.b_span)
    near |= any(abs(a - edge) < 0.5 for cut in cuts for a in cut["a"] for edge in change.a_span)
    return change.kind == "altered" or (change.kind != "same" and not near)


def brief(change):
    return f"[{change.kind} {[*change.a_span]} {[*change.b_span]} {change.media} {change.note}]"


def score(folder, totals, complain):
    a, b, plain = (str(folder / f"{name}.mp4") for name in ("a", "b", "plain"))
    recut, encoded = compare(a, b), compare(a, plain)
    cuts = json.loads((folder / "cuts.json").read_text())
    for cut in cuts:
        totals[cut["medium"], cut["plain"]] += 1
        totals[cut["medium"], cut["plain"], "placed"] += (placed := is_placed(cut, recut.changes))
        if cut["plain"] and not placed:
            complain(folder.name, "missed", cut)
    for change in recut.changes:
        if is_stray(change, cuts):
            totals["stray"] += 1
            complain(folder.name, "stray", brief(change))
    differences = [change for change in encoded.changes if change.kind != "same"]
    totals["same"] += not differences
    totals["spare"] += not encoded.only_b
    if differences or encoded.only_b:
        complain(folder.name, "re-encode", encoded.only_b, *map(brief, differences[:3]))


def cost(folders):
    """Taken after scoring, when every kernel is loaded."""
    diff_s = bare_s = 0.0
    for folder, name in product(folders, ("b.mp4", "plain.mp4")):
        paths = str(folder / "a.mp4"), str(folder / name)
        bare_s += bare_decode.cpu_seconds(paths)
        began = time.process_time()
        compare(*paths)
        diff_s += time.process_time() - began
    return diff_s / bare_s


def length_s(path):
    try:
        with av.open(path) as container:
            return (container.duration or 0) / 1e6 if container.streams.video else 0
    except av.FFmpegError, OSError:
        return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("films", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--count", type=int, default=30, help="how many films to use")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=24, help="of each film, at least 15")
    parser.add_argument("--errors", action="store_true", help="list what is wrong")
    args = parser.parse_args()
    films = [path for path in sorted(args.films.rglob("*")) if length_s(path) >= args.seconds]
    random.Random(args.seed).shuffle(films)
    totals, folders = Counter(), []
    for film, other in list(pairwise([*films, films[0]]))[: args.count]:
        folders.append(args.work / f"{args.seed}-{film.stem}")
        if not (folders[-1] / "cuts.json").exists():
            build(folders[-1], film, other, random.Random(folders[-1].name), args.seconds)
    for folder in folders:
        score(folder, totals, print if args.errors else lambda *_: None)
    for medium, name in ("video", "picture"), ("audio", "sound"):
        clear, unclear = (
            f"{totals[medium, p, 'placed']} of {totals[medium, p]}" for p in (True, False)
        )
        print(f"cuts placed in {name}: {clear}; where it is still or silent: {unclear}")
    print(f"stray rows in {len(folders)} re-cuts: {totals['stray']}")
    print(f"re-encodes with no difference: {totals['same']}; spare: {totals['spare']}")
    print(f"cost: {cost(folders[:TIMED]):.2f} times decoding")


if __name__ == "__main__":
    main()
