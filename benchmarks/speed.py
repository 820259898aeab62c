"""Time start-up, 1080p H.264, and two cores against one.

    python benchmarks/speed.py DATA [--only start hd cores]

Run run.py first. The media is made from the benchmark's with ffmpeg, in DATA/speed.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import run
import tools
from measure import cliptrace

from cliptrace import Index

HD_FILES, HD_S = 5, 60
HD = {"clean": ("", "-crf", "23"), "grainy": (",noise=alls=3:allf=t", "-b:v", "5M")}


def ffmpeg(target, *arguments):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        tools.ffmpeg(*arguments, target)
    return target


def largest(folder, count):
    return sorted(folder.iterdir(), key=lambda path: -path.stat().st_size)[:count]


def start(data):
    index = data / "results/video-index"
    query = min((data / "av/queries").iterdir())

    def median(*arguments):
        return statistics.median(cliptrace(*arguments).wall_s for _ in range(5))

    print(f"--help: {median('--help'):.2f} s; list: {median('list', '--index', index):.2f} s")
    for folder in filter(Path.exists, (index, index.with_name("video-index-400"))):
        with Index(folder) as library:
            times = []
            for _ in range(6):
                began = time.perf_counter()
                library.search(query)
                times.append(time.perf_counter() - began)
        warm, new = statistics.median(times), median("search", query, "--index", folder)
        print(f"search {folder.name}: {warm:.2f} s when open, {new:.2f} s in a new process")


def hd(data):
    """Enlarged references, so every second of a query is a copy that must be verified."""
    for name, (grain, *quality) in HD.items():
        folder = data / "speed" / name
        for source in largest(run.references(data, "video"), HD_FILES):
            picture = "-vf", f"scale=1920:1080:flags=lanczos,setsar=1{grain}", "-preset", "veryfast"
            ffmpeg(folder / source.name, "-i", source, "-t", HD_S, *picture, *quality)
        with tempfile.TemporaryDirectory() as work:
            add = partial(run.add, folder, Path(work, "index"))
            run.print_cost(f"1080p, {name}, add", add, folder)
        search = partial(cliptrace, "search", folder, "--index", data / "results/video-index")
        run.print_cost(f"1080p, {name}, search", search, folder)


def joined(target, sources, seconds, picture):
    """These files' first seconds, one after another."""
    inputs = [part for source in sources for part in ("-t", seconds, "-i", source)]
    shaped = "".join(f"[{i}:v]scale=480:270,setsar=1,fps=25[v{i}];" for i in range(len(sources)))
    pads = "".join(f"[v{i}]" * picture + f"[{i}:a]" for i in range(len(sources)))
    graph = f"{shaped * picture}{pads}concat=n={len(sources)}:v={int(picture)}:a=1"
    return ffmpeg(target, *inputs, "-filter_complex", graph, "-ar", 44100, "-ac", 2)


def cores(data):
    folder, sounds = data / "speed", largest(run.references(data, "audio"), 15)
    music = joined(folder / "music.m4a", sounds, 120, picture=False)
    clips = joined(folder / "clips.mp4", largest(data / "av/queries", 40), 30, picture=True)
    works = {
        "a batch of sound": (data / "audio/queries", "audio"),
        "a batch of video": (data / "av/queries", "video"),
        "8 h of sound": (
            ffmpeg(folder / "long.m4a", "-stream_loop", -1, "-i", music, "-t", 28800, "-c", "copy"),
            "audio",
        ),
        "1 h of video": (
            ffmpeg(folder / "long.mp4", "-stream_loop", -1, "-i", clips, "-t", 3600, "-c", "copy"),
            "video",
        ),
    }
    for name, (path, medium) in works.items():
        adds, searches = [], []
        for count in 1, 2:
            with tempfile.TemporaryDirectory() as index:
                adds.append(cliptrace("add", path, "--index", index, cores=count))
            index = data / f"results/{medium}-index"
            searches.append(cliptrace("search", path, "--index", index, cores=count))
        assert searches[0].output == searches[1].output
        for work, (one, two) in ("add", adds), ("search", searches):
            times = f"{one.wall_s:.1f} s on one core, {two.wall_s:.1f} s on two"
            print(f"{work} {name}: {times}, {one.wall_s / two.wall_s:.2f}x", flush=True)


def main():
    parts = {part.__name__: part for part in (start, hd, cores)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for name in args.only:
        parts[name](args.data)


if __name__ == "__main__":
    main()
