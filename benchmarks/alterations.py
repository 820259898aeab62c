"""Whether `diff` says what was altered, when and where, and which file holds more.

    python benchmarks/alterations.py FILMS WORK [--count N] [--seed N] [--errors] [KIND...]

FILMS is any folder of videos. Under WORK, 12 s of each chosen film with sound become A, and each
kind of change makes a B from it. Needs `ffmpeg` and the DejaVu fonts.
"""

import argparse
import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import av
from recuts import compare, length_s
from tools import FONT, ffmpeg

SECONDS, WHEN = 12, (4, 8)
DURING = "enable='between(t,4,7.99)'"
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -threads 1"
AAC = "-c:a aac -aac_coder fast"
TIME_S, PLACE = 0.6, 0.08
"""How far off a time may be, and an edge of a rectangle, in shares of the picture."""


@dataclass(frozen=True)
class Kind:
    """The rows of B must say `word`, and nothing else; with no word, all must be `same`."""

    arguments: str
    word: str = ""
    when: tuple[float, float] = (0, SECONDS)
    where: tuple[float, float, float, float] | None = None
    spare: bool | None = False
    """Whether B has nothing of its own. None if either answer is right. A is never spare."""
    suffix: str = ".mp4"
    first: str = ""
    """The arguments that make A, if it is not the plain film."""


def picture(filters, word="", *place, spare=False, crf=23):
    arguments = f"-filter_complex {filters} {H264} -crf {crf} -c:a copy"
    return Kind(arguments, word, *place, spare=spare)


def sound(filters, word="", *when, spare=False):
    arguments = f"-vn -filter_complex {filters} {AAC} -b:a 96k"
    return Kind(arguments, word, *when, spare=spare, suffix=".m4a")


def text(words, size, x, y, style="white:borderw=1"):
    return f"drawtext=fontfile={FONT}:text={words}:fontsize={size}:x={x}:y={y}:fontcolor={style}"


def patch(filters):
    graph = f"[0:v]split[a][b];[b]crop=120:90:180:90,{filters}[c];[a][c]overlay=180:90:{DURING}"
    return graph, WHEN, (0.375, 0.333, 0.625, 0.667)


def covered(filters):
    graph, *place = patch(filters)
    return picture(graph, "at x", *place)


def other_digit(size):
    """One digit of a price, in a B of lower quality."""
    a, b = (f"{text(f'EUR_1{digit}9', size, 200, 200)}:{DURING}" for digit in (9, 4))
    where = (200 + 3.3 * size) / 480, 0.74, (200 + 4 * size) / 480, (200 + size) / 270
    return replace(picture(b, "at x", WHEN, where, crf=27), first=picture(a, crf=20).arguments)


def voice(gain_db):
    over = f"[1:a]volume={gain_db}dB,volume=0:enable='not(between(t,4,8))'[v]"
    return f"{over};[0:a][v]amix=normalize=0:duration=first"


KINDS = {
    "smaller": picture("scale=320:180", spare=True, crf=28),
    "crf-26": picture("null", spare=True, crf=26),
    "upscale": picture("scale=240:136,scale=960:540", spare=True),
    "mpeg-2": Kind("-c:v mpeg2video -q:v 8 -c:a mp2 -b:a 128k", spare=True, suffix=".ts"),
    "vp9": Kind(
        "-c:v libvpx-vp9 -crf 42 -b:v 0 -deadline realtime -cpu-used 8 -c:a libopus -b:a 48k",
        spare=True,
        suffix=".webm",
    ),
    "30-fps": picture("fps=30", spare=True, crf=28),
    "sharpened": picture("unsharp=5:5:0.8", spare=None),
    "grain": picture("noise=c0s=8:c0f=t", spare=None),
    "caption": picture(
        f"{text('Tomorrow_at_nine', 18, 160, 230)}:{DURING}", "at x", WHEN, (0.33, 0.85, 0.73, 0.92)
    ),
    "small-print": picture(
        f"{text('Terms_apply', 11, 20, 20)}:{DURING}", "at x", WHEN, (0.04, 0.07, 0.19, 0.12)
    ),
    "faint-logo": picture(
        text("TV1", 26, 410, 16, "white@0.45:borderw=1:bordercolor=black@0.3"),
        "at x",
        (0, SECONDS),
        (0.85, 0.06, 0.96, 0.14),
    ),
    "flash": picture(
        text("BUY", 40, 190, 120) + ":enable='between(n,100,101)'",
        "at x",
        (4, 4.08),
        (0.4, 0.44, 0.59, 0.56),
    ),
    "coarse-caption": picture(
        f"{text('Live', 20, 30, 230)}:{DURING}", "at x", WHEN, (0.06, 0.85, 0.16, 0.92), crf=33
    ),
    "other-digit": other_digit(24),
    "other-small-digit": other_digit(14),
    "mosaic": covered("scale=10:8:flags=area,scale=120:90:flags=neighbor"),
    "blur": covered("gblur=sigma=6"),
    "box": covered("drawbox=c=0x20c040:t=fill"),
    "crop": picture("crop=432:244,scale=480:270", "cropped", spare=None),
    "corner-crop": picture("crop=340:220:20:40", "cropped", spare=None),
    "bars": picture("scale=426:240,pad=480:360:-1:-1", "bars added", spare=None),
    "matte": picture(
        "drawbox=h=32:c=black:t=fill,drawbox=y=238:c=black:t=fill", "cropped", spare=None
    ),
    "mirror": picture("hflip", "mirrored"),
    "grey": picture("hue=s=0", "colour lost", spare=None),
    "brighter": picture("eq=brightness=0.08:contrast=1.1", "brightness"),
    "half-rate": picture("fps=12.5", "lower frame rate", spare=None),
    "held-frames": picture("fps=8,fps=25", "lower frame rate", spare=None),
    "faster": Kind(
        f"-vf setpts=PTS/1.04 -r 26 -af asetrate=45864,aresample=44100 {H264} {AAC}",
        "speed",
        (0, SECONDS / 1.04),
    ),
    "mp3": Kind("-vn -b:a 64k", spare=True, suffix=".mp3"),
    "voice": sound(voice(0), "on top", WHEN),
    "quiet-voice": sound(voice(-10), "on top", WHEN),
    "muted-word": sound("volume=0:enable='between(t,5,5.4)'", "*", (5, 5.4), spare=None),
    "bleep": sound(r"aeval='if(between(t\,5\,5.4)\,sin(t*6283)/8\,val(ch))':c=same", "*", (5, 5.4)),
    "telephone": sound("aresample=8000,aresample=44100", "lower bandwidth", spare=None),
    "quieter": sound("volume=-8dB", "quieter"),
    "late-sound": Kind(f"-c:v copy -af adelay=300:all=1,atrim=0:{SECONDS} {AAC}", "late"),
}


def prepare(folder, film, other):
    folder.mkdir(parents=True, exist_ok=True)
    level = "-af", "loudnorm=I=-22", "-ar", 44100, "-ac", 2
    shape = "-vf", "fps=25,scale=480:270,setsar=1", *H264.split(), "-crf", 19, *AAC.split()
    ffmpeg("-ss", 8, "-t", SECONDS, "-i", other, "-vn", *level, folder / "other.flac")
    ffmpeg("-ss", 8, "-t", SECONDS, "-i", film, *level, *shape, "-b:a", "160k", folder / "a.mp4")


def make(plain, name, arguments):
    if not (path := plain.with_name(name)).exists():
        draft = path.with_stem("draft")
        ffmpeg("-i", plain, "-i", plain.with_name("other.flac"), *arguments.split(), draft)
        draft.rename(path)
    return path


def faults(kind, found):
    """A row for the picture that a file of sound lacks is no fault."""
    rows = [c for c in found.changes if c.kind != "same" and c.note != "only A has picture"]
    if not found.only_a:
        yield "A is spare"
    if kind.spare is not None and kind.spare == bool(found.only_b):
        yield "B is not spare" if kind.spare else "B is spare"
    said = [c for c in rows if kind.word == "*" or (kind.word and kind.word in c.note)]
    if any(c.b_span.seconds > TIME_S for c in rows if c not in said) or (rows and not kind.word):
        yield "stray rows"
    if kind.word and not said:
        yield "not said"
    elif kind.word:
        ends = min(c.b_span.start for c in said), max(c.b_span.end for c in said)
        if any(abs(ours - true) > TIME_S for ours, true in zip(ends, kind.when, strict=True)):
            yield "wrong time"
    if kind.where and said:
        left, top, right, bottom = zip(*(r for c in said for r in c.regions), strict=True)
        box = min(left), min(top), max(right), max(bottom)
        if any(abs(ours - true) > PLACE for ours, true in zip(box, kind.where, strict=True)):
            yield "wrong place"


def has_sound(path):
    with av.open(path) as container:
        return bool(container.streams.audio)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("films", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--count", type=int, default=6, help="how many films to use")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--errors", action="store_true", help="list what is wrong")
    args = parser.parse_intermixed_args()
    films = [p for p in sorted(args.films.rglob("*")) if length_s(p) >= 24 and has_sound(p)]
    random.Random(args.seed).shuffle(films)
    chosen, right, wrong = list(pairwise([*films, films[0]]))[: args.count], Counter(), Counter()
    for film, other in chosen:
        if not (plain := args.work / film.stem / "a.mp4").exists():
            prepare(plain.parent, film, other)
        for name in args.kinds:
            kind = KINDS[name]
            a = make(plain, f"{name}-a.mp4", kind.first) if kind.first else plain
            found = compare(str(a), str(make(plain, name + kind.suffix, kind.arguments)))
            wrong.update(own := list(faults(kind, found)))
            right[name] += not own
            if own and args.errors:
                print(film.stem, name, own, found.only_a, found.only_b)
                for c in [c for c in found.changes if c.kind != "same"][:3]:
                    print("     ", c.kind, *c.b_span, c.media, c.note[:160])
    print(", ".join(f"{name} {count}" for name, count in right.items()))
    print(f"right: {right.total()} of {len(chosen) * len(args.kinds)}; faults: {dict(wrong)}")


if __name__ == "__main__":
    main()
