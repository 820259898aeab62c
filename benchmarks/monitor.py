"""Build a programme with advert breaks from real media, monitor it, and score the events.

    python benchmarks/monitor.py build WORK --spots DIR --filler DIR --speech DIR
        [--spot-pictures DIR --filler-pictures DIR] [--minutes 120] [--airings 40] [--seed 1]
    python benchmarks/monitor.py run WORK [--stream] [--media audio]

Building needs the ffmpeg program. `--stream` serves the programme on loopback as fast as it is
read, and drops the connection in the middle of an airing. Memory is read from /proc, so on Linux.
"""

import argparse
import io
import json
import os
import socket
import subprocess
import sys
import threading
from fractions import Fraction
from itertools import cycle, pairwise
from pathlib import Path

import av
import numpy as np
from tools import ffmpeg

from cliptrace import Index
from cliptrace.media.encode import sound_frame
from cliptrace.media.reader import Reader

RATE, FPS = 24_000, 25
FRAME = RATE // FPS
LENGTHS_S = 5, 10, 15, 20, 30
SPOTS, VERSIONED, TAG_S = 30, 4, 3
TALK_DB = 0
"""The level of a voice over a spot, relative to the spot."""
LOST_S = 6
ACCESS_UNIT, PARAMETER_SET = b"\0\0\0\1\x09", b"\0\0\1\x67"
CLIPTRACE = [sys.executable, "-m", "cliptrace"]


def shuffled(folder, rng, least_s=0):
    paths = [path for path in sorted(folder.iterdir()) if duration(path) >= least_s]
    return [paths[i] for i in rng.permutation(len(paths))]


def duration(path):
    with Reader(path, ()) as reader:
        return reader.stated_s


def sound_of(path, start_s=0, seconds=600):
    raw = ffmpeg(
        *f"-ss {start_s} -t {seconds} -i".split(), path, *f"-ac 1 -ar {RATE} -f f32le -".split()
    )
    samples = np.frombuffer(raw, np.float32)
    return samples * (0.08 / samples.std())


def frames_of(path, seconds, crf):
    """H.264 frames that can be cut off anywhere and joined without encoding them again."""
    settings = f"-an -vf fps={FPS},scale=320:180,setsar=1 -pix_fmt yuv420p -threads 1 -crf {crf}"
    settings += " -preset ultrafast -x264-params aud=1:keyint=50 -f h264 -"
    raw = ffmpeg("-t", seconds, "-i", path, *settings.split())
    return [ACCESS_UNIT + unit for unit in raw.split(ACCESS_UNIT)[1:]]


def write(path, sound, frames, codec):
    with av.open(path, "w") as out:
        audio = out.add_stream(codec, RATE, layout="mono")
        audio.cctx.format, audio.cctx.bit_rate = "s16", 48_000
        if frames:
            with av.open(io.BytesIO(b"".join(frames[:FPS])), format="h264") as head:
                video = out.add_stream_from_template(head.streams.video[0])
        for number in range(len(sound) // FRAME):
            if number % FPS == 0:
                second = sound[number * FRAME :][:RATE].clip(-1, 1)
                out.mux(audio.encode(sound_frame(second, RATE, number * FRAME)))
            if frames:
                packet = av.Packet(frames[number])
                packet.stream, packet.time_base = video, Fraction(1, FPS)
                packet.pts, packet.dts, packet.duration = number, number, 1
                packet.is_keyframe = PARAMETER_SET in frames[number]
                out.mux(packet)
        out.mux(audio.encode(None))


def make_spots(arguments, rng, voice):
    """Each has a reference file, and the sound and frames that go on air.

    The first few get a second version: the same music with other words and another picture
    in the last seconds.
    """
    sounds = shuffled(arguments.spots, rng, 60)
    pictures = arguments.spot_pictures and shuffled(arguments.spot_pictures, rng, 31)
    endings = arguments.spot_pictures and [
        path for path in shuffled(arguments.spot_pictures, rng, 5) if path not in pictures
    ]
    spots = {}
    for number in range(SPOTS):
        seconds = LENGTHS_S[(number + 1) % len(LENGTHS_S)]
        bed = sound_of(sounds[number], 20, seconds + 1)[: seconds * RATE]
        master, aired = (
            frames_of(pictures[number], seconds + 1, crf)[: seconds * FPS] if pictures else []
            for crf in (22, 30)
        )
        for version in "ab" if number < VERSIONED else [""]:
            sound = bed.copy()
            if version:
                sound[-TAG_S * RATE :] += voice(TAG_S * RATE)
            if version == "b" and pictures:
                master, aired = (
                    body[: -TAG_S * FPS] + frames_of(endings[number], 4, crf)[: TAG_S * FPS]
                    for body, crf in ((master, 22), (aired, 30))
                )
            name = f"spot-{number:02d}{version}.mkv"
            write(arguments.work / "spots" / name, sound, master, "flac")
            spots[name] = sound, aired
    return spots


def build(arguments):
    rng, work = np.random.default_rng(arguments.seed), arguments.work
    (work / "spots").mkdir(parents=True)
    speech, spoken = np.concatenate([sound_of(p) for p in shuffled(arguments.speech, rng)]), 0

    def voice(samples):
        nonlocal spoken
        spoken += samples
        words = speech[spoken - samples : spoken]
        return words * (0.08 / words.std())

    spots = make_spots(arguments, rng, voice)
    total = round(arguments.minutes * 60 * FPS)
    sound, frames = np.empty(total * FRAME, np.float32), []
    at = 0
    for path in cycle(shuffled(arguments.filler, rng)):
        part = sound_of(path)[: len(sound) - at]
        sound[at : at + len(part)] = part
        if (at := at + len(part)) == len(sound):
            break
    paths = shuffled(arguments.filler_pictures, rng) if arguments.filler_pictures else []
    clips = cycle(frames_of(path, 30, 30) for path in paths)

    def fill(until):
        while paths and len(frames) < until:
            frames.extend(next(clips)[: until - len(frames)])

    # Every version airs, four spots never do, and the rest are drawn at random.
    names = list(spots)[:-4]
    order = [*names[: 2 * VERSIONED], *rng.choice(names, arguments.airings)][: arguments.airings]
    breaks = np.array_split(rng.permutation(order), max(1, round(arguments.airings / 2.5)))
    truth = []
    for number, names in enumerate(breaks):
        at = round((number + rng.uniform(0.1, 0.4)) * total / len(breaks))
        for name in names:
            own, aired = spots[name]
            talked, cut = len(truth) % 4 == 1, len(truth) % 10 == 8 and len(own) > 10 * RATE
            cut &= name[-5].isdigit()  # without its end, nothing tells a version from the other
            length = len(own) // FRAME * (3 if cut else 5) // 5
            place = sound[at * FRAME : (at + length) * FRAME]
            place[:] = own[: len(place)] + talked * 10 ** (TALK_DB / 20) * voice(len(place))
            fill(at)
            frames += aired[:length]
            span = {"start": at / FPS, "end": (at + length) / FPS}
            truth.append({"name": name, **span, "talked": talked, "cut": cut})
            at += length
    fill(total)
    write(work / "programme.ts", sound, frames, "mp2")
    (work / "truth.json").write_text(json.dumps(truth, indent=1))
    with Index(work / "index", jobs=1) as index:
        index.add(work / "spots")


def serve(path, drop_s):
    """Returns the URL of a stream that loses LOST_S seconds at `drop_s`, and ends for good."""
    with av.open(path) as container:
        timed = [
            (float(packet.pts * packet.time_base) - container.start_time / 1e6, packet.pos)
            for packet in container.demux(audio=0)
            if packet.pos is not None
        ]
    stop, resume = (next(pos for at, pos in timed if at >= t) for t in (drop_s, drop_s + LOST_S))
    listener = socket.create_server(("127.0.0.1", 0))

    def send():
        with listener, path.open("rb") as file:
            for offset, size in (0, stop), (resume, None):
                with listener.accept()[0] as client:
                    client.recv(65536)
                    client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
                    client.sendfile(file, offset, size)

    threading.Thread(target=send, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/live"


def run(arguments):
    work = arguments.work
    truth = json.loads((work / "truth.json").read_text())
    source, options = work / "programme.ts", ["--media", arguments.media] * bool(arguments.media)
    if arguments.stream:
        long = [a for a in truth if a["end"] - a["start"] >= 20]
        victim = min(long, key=lambda a: abs(a["start"] - duration(source) / 2))
        source, options = serve(source, victim["start"] + 7), [*options, "--give-up", "3"]
    command = [*CLIPTRACE, "monitor", source, "--index", work / "index", *options]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    events, memory = [], []
    for line in process.stdout:
        events.append(json.loads(line))
        if events[-1]["event"] == "end":
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            memory.append((events[-1]["position"], pages * os.sysconf("SC_PAGESIZE") / 1e6))
    usage = os.wait4(process.pid, 0)[2]
    if not memory:
        sys.exit("the monitor told of no airing")
    (work / "events.json").write_text(json.dumps(events, indent=1))
    report(truth, events)
    seconds, cpu_s = events[-1]["seconds"], usage.ru_utime + usage.ru_stime
    print(f"{seconds:.0f} s of media in {cpu_s:.1f} CPU s: {seconds / cpu_s:.0f} times real time")
    samples = [memory[i * (len(memory) - 1) // 4] for i in range(5)]
    print("resident:", ", ".join(f"{mb:.0f} MB at {at / 60:.0f} min" for at, mb in samples))


def report(truth, events):
    starts = {e["airing"]: e for e in events if e["event"] == "start"}
    others = [e for e in events if e["event"] == "end"]
    delays, errors, marked = [], [], 0
    for airing in truth:
        same = (e for e in others if Path(e["ref_id"]).name == airing["name"])
        inside = (
            e
            for e in same
            if airing["start"] < (e["query_start"] + e["query_end"]) / 2 < airing["end"]
        )
        if (end := next(inside, None)) is None:
            print("missed:", airing)
            continue
        others.remove(end)
        delays.append(starts[end["airing"]]["position"] - airing["start"])
        errors.append(max(abs(end[f"query_{side}"] - airing[side]) for side in ("start", "end")))
        marked += end["cut_short"] == airing["cut"]
        if delays[-1] > 5 or errors[-1] > 0.5 or end["cut_short"] != airing["cut"]:
            print(f"flawed: {airing}, told after {delays[-1]:.1f} s as", *list(end.values())[4:10])
    for event in others:
        print("false:", *list(event.values())[3:10])
    talked, cut = (sum(airing[key] for airing in truth) for key in ("talked", "cut"))
    joined = sum(a["end"] == b["start"] for a, b in pairwise(truth))
    print(f"{len(truth)} airings: {joined} right after another, {talked} talked over, {cut} cut")
    cancelled = sum(event["event"] == "cancel" for event in events)
    print(f"found {len(errors)}, false {len(others)}, cancelled {cancelled}, marked right {marked}")
    for label, values in ("start told after", delays), ("worse end off by", errors):
        print(f"{label}: median {np.median(values):.2f} s, worst {max(values):.2f} s")
    print("gaps:", [(e["query_start"], e["query_end"]) for e in events if e["event"] == "gap"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    building, running = (commands.add_parser(command.__name__) for command in (build, run))
    for command, function in (building, build), (running, run):
        command.add_argument("work", type=Path)
        command.set_defaults(function=function)
    for name in "spots", "filler", "speech", "spot-pictures", "filler-pictures":
        building.add_argument(f"--{name}", type=Path, required="pictures" not in name)
    for name, default in ("minutes", 120), ("airings", 40), ("seed", 1):
        building.add_argument(f"--{name}", type=int, default=default)
    running.add_argument("--stream", action="store_true")
    running.add_argument("--media", choices=["audio", "video"])
    arguments = parser.parse_args()
    arguments.function(arguments)


if __name__ == "__main__":
    main()
