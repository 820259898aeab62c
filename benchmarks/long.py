"""Add and search recordings of 1 and 10 hours: cost, peak memory, and the times at their ends.

    python benchmarks/long.py [--hours 1 10]            (Linux)

A recording is a lecture of sorts, cheap to decode: noise that never repeats and a slide every
five minutes, with a 20 s clip of music and footage at its very end. Each is added and searched
for the clip, and is then itself the query against the clip.
"""

import argparse
import csv
import io
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from measure import cliptrace

from cliptrace import synthetic
from cliptrace.media.encode import sound_frame

RATE, FPS, SIZE = 8000, 10, (240, 136)
CLIP_S, SLIDE_S = 20, 300
TIMES = "query_start", "query_end", "ref_start", "ref_end"


def write(path, lead_s):
    """The clip, after this many seconds of filler."""
    rng, music = np.random.default_rng(lead_s), synthetic.music(0, CLIP_S, RATE)
    footage = synthetic.frames(0, CLIP_S, FPS, SIZE)
    with av.open(path, "w") as container:
        picture = container.add_stream("mjpeg", FPS)
        picture.cctx.width, picture.cctx.height, picture.cctx.pix_fmt = *SIZE, "yuvj420p"
        sound = container.add_stream("pcm_u8", RATE, layout="mono")

        def show(image, number):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            container.mux(picture.encode(frame))

        for second in range(lead_s + CLIP_S):
            if second >= lead_s:
                samples = music[(second - lead_s) * RATE :][:RATE]
                for number in range(FPS):
                    show(next(footage), second * FPS + number)
            else:
                samples = rng.standard_normal(RATE, np.float32) / 10
                if second % SLIDE_S == 0:
                    show(next(synthetic.frames(1 + second, 1, 1, SIZE)), second * FPS)
            container.mux(sound.encode(sound_frame(samples, RATE, second * RATE)))
        for stream in picture, sound:
            container.mux(stream.encode(None))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    for hours in parser.parse_args().hours:
        with tempfile.TemporaryDirectory() as name:
            folder, end = Path(name), round(hours * 3600)
            clip, long = write(folder / "clip.mkv", 0), write(folder / "long.mkv", end - CLIP_S)
            whole, tail = (0, CLIP_S), (end - CLIP_S, end)
            cliptrace("add", clip, "--index", folder / "clips")
            search = "search", "--format", "csv", "--index"
            steps = {
                "add": (("add", long, "--index", folder / "longs"), ()),
                "find the clip in it": ((*search, folder / "longs", clip), (*whole, *tail)),
                "search it": ((*search, folder / "clips", long), (*tail, *whole)),
            }
            for step, (args, expected) in steps.items():
                cpu_s, _, megabytes, out = cliptrace(*args)
                found = [
                    f"{row['media']} off by "
                    f"{np.abs([float(row[key]) for key in TIMES] - np.array(expected)).max():.2f} s"
                    for row in csv.DictReader(io.StringIO(out))
                ]
                result = f"; found: {', '.join(found) or 'nothing'}" if expected else ""
                print(
                    f"{hours:g} h, {step}: {cpu_s:.1f} CPU s, {megabytes:.0f} MB{result}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
