"""Cases that the benchmark lacks, made from its references, each with exact truth.

    python benchmarks/cases.py DATA [--seed N] [--every N]

Run run.py first. Every query is a list of pieces; each piece of a reference must come out as
exactly one row, with the right media and all four times within 0.5 s, and there may be no other
row.
"""

import argparse
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tools import ffmpeg

import cliptrace
from cliptrace.media.excerpts import measure

PICTURE = "setpts=PTS-STARTPTS,fps=25,scale=480:270,setsar=1,format=yuv420p"
SOUND = "asetpts=PTS-STARTPTS,aresample=22050,aformat=channel_layouts=mono,apad"
TOLERANCE_S = 0.5


class Piece(NamedTuple):
    path: str
    start: float
    seconds: float


class Case(NamedTuple):
    """`sound` and `picture` are played in turn; `truth` is (piece, query start, speed, media)."""

    kind: str
    sound: list
    picture: list
    truth: list
    sound_filter: str = "anull"
    picture_filter: str = "null"
    voice: tuple = ()


def render(case, target):
    inputs, graph, maps = [], [], []

    def opened(piece):
        inputs.extend(["-ss", piece.start, "-t", piece.seconds + 0.5, "-i", piece.path])
        return inputs.count("-i") - 1

    for letter, pieces, clean, trim, kinds, change in (
        ("v", case.picture, PICTURE, "trim", "v=1:a=0", case.picture_filter),
        ("a", case.sound, SOUND, "atrim", "v=0:a=1", case.sound_filter),
    ):
        if pieces:
            numbers = [opened(piece) for piece in pieces]
            for n, piece in zip(numbers, pieces, strict=True):
                graph.append(f"[{n}:{letter}:0]{clean},{trim}=duration={piece.seconds}[p{n}]")
            joined = "".join(f"[p{n}]" for n in numbers)
            graph.append(f"{joined}concat=n={len(pieces)}:{kinds},{change}[{letter}]")
            maps += ["-map", f"[{letter}]"]
    if case.voice:
        piece, decibels = case.voice
        graph.append(f"[{opened(piece)}:a]{SOUND},loudnorm,volume={decibels}dB[voice]")
        graph.append("[a]loudnorm[level];[level][voice]amix=duration=first,aresample=22050[mix]")
        maps[-1] = "[mix]"
    codecs = "-c:a", "flac", "-preset", "superfast", "-crf", 27
    ffmpeg(*inputs, "-filter_complex", ";".join(graph), *maps, *codecs, target)


def in_turn(pieces, media, speed=1.0):
    starts = [sum(piece.seconds for piece in pieces[:i]) / speed for i in range(len(pieces))]
    return [(piece, start, speed, media) for piece, start in zip(pieces, starts, strict=True)]


def cut(rng, references, seconds):
    chosen = rng.choice([r for r in references if r.seconds > seconds + 6])
    return Piece(chosen.path, round(rng.uniform(2, chosen.seconds - seconds - 4), 1), seconds)


def edits(rng, references, media):
    """Compilations, repeats, cuts and whole copies, in one medium."""

    def case(kind, pieces):
        tracks = (pieces, []) if media == "audio" else ([], pieces)
        return Case(f"{kind}, {media}", *tracks, in_turn(pieces, media))

    for _ in range(2):
        yield case(
            "compilation of 20", [cut(rng, references, rng.randint(3, 6)) for _ in range(20)]
        )
    for _ in range(8):
        yield case("twice in a row", [cut(rng, references, rng.randint(5, 15))] * 2)
        whole = cut(rng, references, 25)
        after = whole._replace(start=whole.start + 15, seconds=10)
        yield case("a scene cut out", [whole._replace(seconds=10), after])
    long = [r for r in references if 70 < r.seconds < 330]
    for reference in rng.sample(long, min(6, len(long))):
        yield case("one long copy", [Piece(reference.path, 0, int(reference.seconds))])


def audio_cases(rng, references, speech):
    yield from edits(rng, references, "audio")
    music = [r for r in references if "asterisk" not in r.path and "fillets" not in r.path]
    for _ in range(20):
        ratio = round(rng.uniform(1.02, 1.25) ** rng.choice([-1, 1]), 3)
        for kind, change, speed, decibels in (
            ("speed with speech", f"asetrate={round(22050 * ratio)},aresample=22050", ratio, 0),
            ("tempo with speech", f"atempo={ratio}", ratio, 0),
            ("pitch with speech", f"rubberband=pitch={ratio}", 1, 0),
            ("music 20 dB under speech", "anull", 1, 20),
        ):
            piece = cut(rng, music if decibels else references, rng.randint(8, 25))
            voice = Piece(rng.choice(speech), rng.uniform(0, 100), 40), decibels
            yield Case(kind, [piece], [], in_turn([piece], "audio", speed), change, voice=voice)


def video_cases(rng, references, speech, filler):
    yield from edits(rng, references, "video")
    both = [r for r in references if "audio" in r.media]
    for _ in range(8):
        piece, voice = cut(rng, both, 12), Piece(rng.choice(speech), rng.uniform(0, 100), 12)
        yield Case("full copy", [piece], [piece], in_turn([piece], "audio+video"))
        yield Case("dubbed", [voice], [piece], in_turn([piece], "video"))
        yield Case("same sound", [piece], [Piece(filler, 0, 12)], in_turn([piece], "audio"))
        for kind, change in (
            ("pan", "crop=iw*0.6:ih*0.6:(iw-ow)*t/12:(ih-oh)*(1-t/12),scale=480:270"),
            ("slow zoom", "scale=960:540,zoompan=z=1+on/500:d=1:x=(iw-iw/zoom)/2:s=480x270"),
            (
                "split screen",
                "split[l][r];[r]scale=8:4,scale=480:270[s];[l][s]hstack,scale=640:180",
            ),
            ("colour filter", "hue=h=120:s=2,curves=vintage,vignette"),
            ("turned 45 degrees", "rotate=PI/4:ow=520:oh=520"),
        ):
            piece = cut(rng, references, 12)
            yield Case(kind, [], [piece], in_turn([piece], "video"), picture_filter=change)


def judge(case, matches, counts):
    """Count pieces found, found but inexact, and rows left over; return what went wrong."""
    left, notes = list(matches), []
    for piece, start, speed, media in case.truth:
        span = cliptrace.Span(start, start + piece.seconds / speed)
        rows = [m for m in left if m.reference == piece.path and m.query_span.overlap(span) > 0]
        counts["pieces"] += 1
        if not rows:
            notes.append(f"missed {piece}")
            continue
        left.remove(row := max(rows, key=lambda match: match.query_span.overlap(span)))
        counts["found"] += 1
        true = *span, piece.start, piece.start + piece.seconds
        errors = [
            abs(a - b) for a, b in zip((*row.query_span, *row.reference_span), true, strict=True)
        ]
        exact = max(errors) <= TOLERANCE_S and row.media == media
        counts["exact"] += exact
        if not exact:
            notes.append(
                f"inexact {Path(piece.path).stem} {row.media} {[round(e, 1) for e in errors]}"
            )
    counts["other rows"] += len(left)
    return notes + [
        f"other row {Path(m.reference).stem} {m.query_span} {m.score:.1f}" for m in left
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth case")
    args = parser.parse_args()
    corpus, rng = args.data / "corpus", random.Random(args.seed)
    speech = sorted(map(str, (corpus / "speech").iterdir()))
    filler = str(max((corpus / "video/filler").iterdir(), key=lambda path: measure(path)[1]))
    out = args.data / f"cases{args.seed}"
    out.mkdir(exist_ok=True)
    table = defaultdict(lambda: dict.fromkeys(("pieces", "found", "exact", "other rows"), 0))
    for medium, make, more in ("audio", audio_cases, ()), ("video", video_cases, (filler,)):
        with cliptrace.Index(args.data / "results" / f"{medium}-index") as index:
            cases = list(make(rng, index.references(), speech, *more))
            paths = [out / f"{medium}{number:03d}.mkv" for number in range(len(cases))]
            cases, paths = cases[:: args.every], paths[:: args.every]
            missing = [(c, path) for c, path in zip(cases, paths, strict=True) if not path.exists()]
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(lambda job: render(*job), missing))
            for case, outcome in zip(cases, index.search_each(paths), strict=True):
                for note in judge(case, outcome.matches, table[case.kind]):
                    print(f"{Path(outcome.path).stem} ({case.kind}): {note}")
    for kind, counts in table.items():
        print(f"{kind:28}", ", ".join(f"{count} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
