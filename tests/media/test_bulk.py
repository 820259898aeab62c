"""`BulkReader` must give what `Reader` gives, whether or not it gets through the file."""

import os
import random
from dataclasses import replace

import av
import numpy as np
import pytest
from kit import RATE, tune

from cliptrace.media.bulk import BulkReader
from cliptrace.media.encode import write_media
from cliptrace.media.reader import Reader

SECONDS = 12
NAMES = "a.flac", "a.mp3", "a.m4a", "a.mkv", "a.ogg"


def write(path, late_s=0):
    """An Ogg file can have its second half come late."""
    sound = tune(1, SECONDS)
    if path.suffix != ".ogg":
        return write_media(path, sound=sound, rate=RATE)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libopus", 24000, layout="mono")
        frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        for packet in *stream.encode(frame), *stream.encode(None):
            if packet.pts * packet.time_base > SECONDS / 2:
                packet.pts = packet.dts = packet.pts + round(late_s / packet.time_base)
            file.mux(packet)
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bulk")
    return {name: write(folder / name) for name in NAMES}


def read(kind, path):
    with kind(path) as reader:
        samples = np.concatenate([block for _, block in reader])
        return samples, replace(reader.info, seconds=round(reader.info.seconds, 6))


def assert_alike(path):
    (ours, info), (theirs, expected) = read(BulkReader, path), read(Reader, path)
    assert info == expected
    np.testing.assert_array_equal(ours, theirs)
    return info


@pytest.mark.parametrize("name", NAMES)
def test_a_sound_file_needs_no_packets(files, name, monkeypatch):
    monkeypatch.setattr(BulkReader, "_packets", None)
    assert assert_alike(files[name]).seconds == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize("name", NAMES)
def test_damage_is_read_and_noted_alike(files, name, tmp_path):
    noted = 0
    for seed in range(12):
        rng, data = random.Random(seed), bytearray(files[name].read_bytes())
        at, size = rng.randrange(len(data) // 4, len(data) // 2), rng.choice([10, 500, 9000])
        if seed % 3 and name != "a.m4a":  # whose table of packets comes last
            del data[at : at + size if seed % 2 else None]
        else:
            data[at : at + size] = rng.randbytes(size)
        (path := tmp_path / name).write_bytes(data)
        info = assert_alike(path)
        noted += bool(info.damage) or info.seconds < SECONDS - 1
    assert noted


def test_a_gap_in_the_timestamps_becomes_silence(tmp_path):
    info = assert_alike(write(tmp_path / "gap.ogg", late_s=2))
    assert info.seconds == pytest.approx(SECONDS + 2, abs=0.1)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_joined_files_are_read_past_their_stated_end(files, name, tmp_path):
    (path := tmp_path / name).write_bytes(2 * files[name].read_bytes())
    assert assert_alike(path).seconds == pytest.approx(2 * SECONDS, abs=0.3)


@pytest.mark.parametrize("name", [b"take:2,'a'[b];c=d.flac", b"caf\xe9.flac"])
def test_a_name_is_only_a_name(files, name, tmp_path):
    (path := tmp_path / os.fsdecode(name)).write_bytes(files["a.flac"].read_bytes())
    assert assert_alike(path).seconds == SECONDS
