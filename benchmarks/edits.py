"""Build queries that are edited as uploads are: fast cuts, extreme speeds, blends and stills.

    python benchmarks/edits.py DATA {audio,video} OUT [--seed N] [--each N]

The truth has a row for each copied piece, so score it with score_seconds.py. A quarter of the
queries are made in the same way from unrelated material only. The transforms are those of
`cliptrace simulate` wherever it has them.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import corpus
import cv2
import numpy as np

from cliptrace import Span
from cliptrace.evaluation import write_truth
from cliptrace.evaluation.records import Copy, Query, Truth
from cliptrace.evaluation.simulation import picture, sound
from cliptrace.evaluation.simulation.draft import Draft
from cliptrace.evaluation.simulation.filler import (
    SILENT,
    Filler,
    Source,
    choose,
    levelled,
    loudness,
)
from cliptrace.evaluation.simulation.render import SAMPLES_PER_FRAME
from cliptrace.evaluation.simulation.transforms import some
from cliptrace.media.encode import FPS, RATE, write_media
from cliptrace.media.excerpts import cut_frames, cut_sound, measure

SIZE = 480, 270
MARGIN_S = 0.5
"""A header's length includes padding that is never played."""
TRIES = 100
STILL_QUALITY = 65


class Piece(NamedTuple):
    """A stretch of a file, in frames. A still has a length of 0."""

    path: str
    first: int
    length: int

    def sound(self):
        first, count = self.first * SAMPLES_PER_FRAME, self.length * SAMPLES_PER_FRAME
        samples = cut_sound(self.path, RATE, first, count)
        return np.pad(samples, (0, count - len(samples)))

    def frames(self):
        shown = list(cut_frames(self.path, FPS, self.first, self.length or 1, SIZE))
        return shown + shown[-1:] * (self.length - len(shown))


@dataclass
class Cutter:
    """Draws one query's pieces. `sources` are the references, or filler if it holds no copy."""

    rng: np.random.Generator
    sources: list[Source]
    filler: list[Source]
    audible: bool

    def frames(self, low_s, high_s):
        return round(self.rng.uniform(low_s, high_s) * FPS)

    def cut(self, pool, low_s, high_s):
        length = self.frames(low_s, high_s)
        fitting = lasting(pool, length / FPS + MARGIN_S)
        for _ in range(TRIES):
            source = choose(self.rng, fitting)
            first = self.frames(0, source.seconds - MARGIN_S - length / FPS)
            piece = Piece(source.path, first, length)
            if not self.audible or loudness(piece.sound()) > SILENT:
                return piece
        raise SystemExit("the corpus is silent")

    def between(self, piece):
        return [self.cut(self.filler, 2, 5), piece, self.cut(self.filler, 2, 5)]


def lasting(pool, seconds):
    if not (fitting := [source for source in pool if source.seconds >= seconds]):
        raise SystemExit(f"the references and the filler each need a file of {seconds:.0f} s")
    return fitting


def ordinary(c):
    return c.between(c.cut(c.sources, 6, 16))


def lone_shot(c):
    return c.between(c.cut(c.sources, *((1.6, 2.6) if c.audible else (1, 2))))


def montage(c):
    """Short shots from all over two works, in any order, among unrelated shots."""
    long = lasting(c.sources, 25)
    works = [long[i] for i in c.rng.permutation(len(long))[:2]]
    lengths = (1, 2) if c.audible else (0.7, 2)
    return [c.cut(works if c.rng.random() < 0.7 else c.filler, *lengths) for _ in range(14)]


def jump_cuts(c):
    """One stretch with a little dropped every second or two."""
    whole, pieces, at = c.cut(c.sources, 20, 24), [], 0
    while at + (length := c.frames(1, 2.5)) < whole.length:
        pieces.append(Piece(whole.path, whole.first + at, length))
        at += length + c.frames(0.3, 1.5)
    return pieces


def holes(c):
    """One stretch in which two short scenes are replaced, so that all its parts lie on one line."""
    whole, pieces, at = c.cut(c.sources, 24, 24), [], 0
    for _ in range(3):
        pieces += [Piece(whole.path, whole.first + at, 5 * FPS), c.cut(c.filler, 1.5, 4)]
        at += 5 * FPS + pieces[-1].length
    return pieces[:-1]


def one_frame(c):
    return [c.cut(c.sources, 1, 1)._replace(length=0)]


def retimed(low, high, *, keep_pitch=True):
    return lambda draft: draft.retime(draft.between(low, high), keep_pitch=keep_pitch)


def graded(draft):
    """More contrast, another saturation, and sharpening."""
    gain, colours = draft.between(1.1, 1.5), picture.saturation(draft.between(0, 2))
    matrix = np.column_stack([gain * colours, np.full(3, 128 * (1 - gain))])

    def grade(frame, _):
        frame = cv2.transform(frame, matrix)
        return cv2.addWeighted(frame, 2.5, cv2.GaussianBlur(frame, (5, 5), 0), -1.5, 0)

    draft.each_frame(grade)


def small_inset(draft):
    picture.inset(draft, draft.between(0.2, 0.3), draft.one_of(picture.PLACES))


def blended(draft):
    share, other = draft.between(0.5, 0.75), draft.other_frames(draft.size)
    draft.each_frame(lambda frame, _: cv2.addWeighted(frame, share, next(other), 1 - share, 0))


def meme(draft):
    """Cropped at the sides, in a white frame with room on top."""
    (width, height), (kept, _) = draft.size, draft.scaled(draft.between(0.6, 0.9))
    left, margins = (width - kept) // 2, ((90, 20), (10, 10), (0, 0))
    draft.each_frame(
        lambda frame, _: np.pad(frame[:, left : left + kept], margins, constant_values=255),
        (kept + 20, height + 110),
    )


def reverb(draft):
    draft.filter("aecho=0.8:0.7:60|130|210|340:0.5|0.4|0.3|0.2")


# How the pieces are cut, and then the steps that change the whole query.
RECIPES = {
    "video": {
        "montage": (montage,),
        "montage-styled": (
            *(montage, some(1, picture.zoom, picture.vertical_crop)),
            *(graded, picture.caption),
        ),
        "jump-cuts": (jump_cuts, some(1, picture.mirror, picture.zoom, picture.vertical_blurred)),
        "holes": (holes, some(1, picture.gamma, picture.caption, picture.ratio)),
        "lone-shot": (lone_shot, some(1, picture.gamma, picture.caption, picture.zoom)),
        "fast": (ordinary, retimed(1.3, 2)),
        "slow": (ordinary, retimed(0.5, 0.77)),
        "small-inset": (ordinary, small_inset),
        "blend": (ordinary, blended),
        "still": (one_frame,),
        "still-meme": (one_frame, meme, picture.caption),
    },
    "audio": {
        "montage": (montage, sound.mp3),
        "jump-cuts": (jump_cuts, sound.mp3),
        "holes": (holes, sound.mp3),
        "lone-shot": (lone_shot, sound.mp3),
        "nightcore": (ordinary, retimed(1.27, 1.5, keep_pitch=False)),
        "slowed-reverb": (ordinary, retimed(0.66, 0.85, keep_pitch=False), reverb),
        "fast": (ordinary, retimed(1.3, 2)),
        "slow": (ordinary, retimed(0.5, 0.77)),
        "far-pitch": (ordinary, sound.pitch(1.26, 1.42)),
    },
}


def render(medium, references, filler, stem, recipe, unrelated, seed):
    """Write one query. Returns what it is, and the copies in it."""
    rng, (cut, *steps) = np.random.default_rng(seed), RECIPES[medium][recipe]
    pieces = cut(Cutter(rng, filler if unrelated else references, filler, medium == "audio"))
    draft = Draft(rng, Filler(rng, filler), sum(piece.length for piece in pieces) / FPS, SIZE)
    if medium == "audio":
        draft.sound = np.concatenate([levelled(piece.sound()) for piece in pieces])
    else:
        draft.frames = chain.from_iterable(piece.frames() for piece in pieces)
    for step in steps:
        step(draft)
    if medium == "audio":
        write_media(stem.with_suffix(".flac"), sound=draft.sound / max(1, abs(draft.sound).max()))
    elif draft.seconds:
        write_media(stem.with_suffix(".mkv"), frames=draft.frames, preset="superfast")
    else:
        image = cv2.cvtColor(next(draft.frames), cv2.COLOR_RGB2BGR)
        cv2.imwrite(f"{stem}.jpg", image, [cv2.IMWRITE_JPEG_QUALITY, STILL_QUALITY])
    indexed, copies, at = {source.path for source in references}, [], 0
    for path, first, length in pieces:
        if path in indexed:
            here = Span(at / FPS / draft.speed, (at + length) / FPS / draft.speed)
            copies.append(Copy(stem.name, path, here, Span(first / FPS, (first + length) / FPS)))
        at += length
    return Query(recipe, round(draft.seconds, 3)), copies


def build(folder, medium, out, seed, each, jobs=None):
    """`folder` holds `refs` and `filler`."""
    pools = (
        [Source(str(path), *measure(path)) for path in sorted((folder / role).iterdir())]
        for role in corpus.ROLES
    )
    wanted = list(product(RECIPES[medium], range(each)))
    plan = [wanted[i] for i in np.random.default_rng(seed).permutation(len(wanted))]
    (out / "queries").mkdir(parents=True, exist_ok=True)
    make = partial(render, medium, *pools)
    with ProcessPoolExecutor(jobs) as pool:
        work = {
            (name := f"edit{n:04d}"): pool.submit(
                make, out / "queries" / name, recipe, number % 4 == 3, (seed, n)
            )
            for n, (recipe, number) in enumerate(plan)
        }
    made = {name: future.result() for name, future in work.items()}
    copies = [copy for _, found in made.values() for copy in found]
    with (out / "truth.csv").open("w", newline="", encoding="utf-8") as file:
        write_truth(Truth(copies, {name: query for name, (query, _) in made.items()}), file)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("medium", choices=RECIPES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=24, help="queries per recipe")
    args = parser.parse_args()
    build(corpus.build(args.data, args.medium), args.medium, args.out, args.seed, args.each)


if __name__ == "__main__":
    main()
