"""Timelines are read back with OpenTimelineIO, as an editor's tools would."""

import io
import shutil
from dataclasses import replace

import av
import numpy as np
import opentimelineio as otio
import pytest
from kit import InlinePool, inline_index
from typer.testing import CliRunner

from cliptrace import Edits, Match, Span, UsageError, synthetic
from cliptrace.cli import app, search
from cliptrace.comparison.results import Change
from cliptrace.media.encode import write_media
from cliptrace.timelines import conforming, write_timeline
from cliptrace.timelines.cuts import standard_rate

RATE, FPS, SIZE = 8000, 25, (192, 108)
SHOTS = [(1, 103, 212), (3, 0, 50), (2, 31, 140)]
"""The seed and the frames of each shot. Seed 3 has no master."""


def shot(seed, first, stop):
    frames = list(synthetic.frames(seed, stop / FPS, FPS, SIZE))[first:]
    return frames, synthetic.music(seed, 10, RATE)[first * RATE // FPS : stop * RATE // FPS]


def write(path, *shots):
    frames, sounds = zip(*(shot(*each) for each in shots), strict=True)
    frames, sound = [frame for own in frames for frame in own], np.concatenate(sounds)
    path.parent.mkdir(exist_ok=True)
    return write_media(path, frames=frames, sound=sound, rate=RATE, fps=FPS)


@pytest.fixture(scope="module")
def edit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timelines")
    with inline_index(folder / "index") as index:
        index.add([write(folder / f"masters/camera roll {n}.mkv", (n, 0, 250)) for n in (1, 2)])
        yield index, write(folder / "cut.mkv", *SHOTS)


def read(text, format_, rate=FPS):
    if format_ == "edl":
        return otio.adapters.read_from_string(text, "cmx_3600", rate=rate)
    return otio.adapters.read_from_string(text)


def written(index, query, matches, format_, **options):
    file = io.StringIO()
    write_timeline(file, query, matches, index, format=format_, pool=InlinePool(), **options)
    return file.getvalue()


def shots(track):
    """Each clip's name, its first frame in the track and in its master, and its length."""
    return [
        (
            clip.name,
            clip.range_in_parent().start_time.to_frames(),
            clip.source_range.start_time.to_frames(),
            clip.duration().to_frames(),
        )
        for clip in track.find_clips()
    ]


@pytest.mark.parametrize("format_", ["otio", "edl"])
def test_a_cut_is_rebuilt_to_the_frame(edit, format_, no_workers, monkeypatch):
    monkeypatch.setattr(search, "Pool", InlinePool)
    index, query = edit
    output = query.with_suffix(f".{format_}")
    call = ["search", query, "--index", index.path, "--format", format_, "--output", output]
    assert CliRunner().invoke(app, list(map(str, call))).exit_code == 0
    picture, sound = read(output.read_text(), format_).tracks
    assert (picture.kind, sound.kind) == ("Video", "Audio")
    expected = [("camera roll 1.mkv", 0, 103, 109), ("camera roll 2.mkv", 159, 31, 109)]
    assert shots(picture) == shots(sound) == expected
    urls = [clip.media_reference.target_url for clip in picture.find_clips()]
    assert urls == [path.as_uri() for path in sorted(query.parent.glob("masters/*"))]
    assert CliRunner().invoke(app, list(map(str, call))).exit_code == 0


def test_material_that_a_cut_uses_twice_leaves_no_gap(edit, tmp_path):
    query = write(tmp_path / "twice.mkv", (1, 100, 250), (1, 0, 145))
    text = written(edit[0], query, edit[0].search(query), "otio")
    for track in read(text, "otio").tracks:
        shown = [source + n for _, _, source, count in shots(track) for n in range(count)]
        assert shown == pytest.approx([*range(100, 250), *range(145)], abs=3)
    assert "moved" not in text


def test_altered_sound_that_the_search_did_not_find_is_no_source(edit):
    (reference, _), span = edit[0].references(), Span(1, 3)
    heard = Change("altered", span, span, "audio", "45 dB quieter")
    assert conforming._refined([], reference, [heard]) == []
    (clip,) = conforming._refined([], reference, [replace(heard, kind="same", note="")])
    assert (clip.span, clip.exact) == (span, True)


@pytest.fixture
def offline(edit, fresh, tmp_path):
    """An index whose masters are gone, and a maker of matches with them."""
    masters = shutil.copytree(edit[1].parent / "masters", tmp_path / "masters")
    (masters / "camera roll 2.mkv").rename(masters / "camera roll 2\n003  BL.mkv")
    references = [outcome.reference for outcome in fresh.add(masters)]
    shutil.rmtree(masters)

    def match(number, span, source, media="video"):
        path, sha256 = references[number].path, references[number].sha256
        spans = Span(*span), Span(*source)
        edits = Edits(speed=spans[1].seconds / spans[0].seconds)
        return Match(str(edit[1]), path, *spans, 9, media, edits, reference_hash=sha256)

    return fresh, edit[1], match


@pytest.mark.parametrize("format_", ["otio", "edl"])
@pytest.mark.parametrize("rate", [25, 30000 / 1001])
def test_speed_and_media_of_offline_masters(offline, format_, rate):
    index, query, match = offline
    matches = [
        match(0, (0, 2), (4, 8)),
        match(1, (2, 5), (1, 4)),
        match(1, (0, 4), (2, 6), "audio"),
    ]
    weak = replace(match(0, (6, 8), (0, 2)), weak=True)
    text = written(index, query, [*matches, weak], format_, frame_rate=round(rate, 2))
    picture, sound = read(text, format_, rate).tracks
    second = round(rate)
    frames = [(0, 4 * second, 2 * second), (2 * second, second, 3 * second)]
    assert [each[1:] for each in shots(picture)] == frames
    assert [each[1:] for each in shots(sound)] == [(0, 2 * second, 4 * second)]
    fast, plain = picture.find_clips()
    assert (fast.effects[0].time_scalar, len(plain.effects)) == (pytest.approx(2, abs=0.01), 0)
    if format_ == "edl":
        assert "00:00:04:00 00:00:08:00 00:00:00:00 00:00:02:00\nM2   CAMERARO " in text
        assert plain.metadata["cmx_3600"]["reel"] == "CAMERAR2"
        assert text.count("not compared closely") == 3


def test_a_second_source_of_one_moment_gets_a_muted_track(offline):
    index, query, match = offline
    matches = [match(0, (0, 6), (0, 6)), match(1, (4, 8), (0, 4))]
    first, second = read(written(index, query, matches, "otio"), "otio").tracks
    assert [each[1:] for each in shots(first)] == [(0, 0, 150), (150, 50, 50)]
    assert ([each[1:] for each in shots(second)], second.enabled) == ([(100, 0, 100)], False)


@pytest.mark.parametrize("format_", ["otio", "edl"])
def test_source_times_count_from_the_masters_timecode(edit, fresh, tmp_path, format_):
    master = tmp_path / "master.mov"
    with av.open(edit[1]) as source, av.open(master, "w") as target:
        target.metadata["timecode"] = "10:00:00:00"
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(source.streams.video[0]):
            if packet.dts is not None:
                packet.stream = stream
                target.mux(packet)
    fresh.add(master)
    query = write(tmp_path / "part.mkv", (1, 103, 200))
    (track,) = read(written(fresh, query, fresh.search(query), format_), format_).tracks
    assert shots(track) == [("master.mov", 0, 10 * 3600 * FPS, 97)]


@pytest.mark.parametrize("format_", ["otio", "edl"])
def test_no_matches_make_an_empty_timeline(edit, format_):
    assert len(read(written(*edit, [], format_), format_).tracks) == 0


def test_wrong_calls_are_refused_before_any_work(edit):
    index, query = edit
    for words, message in [
        ([query.parent / "masters", "--format", "edl"], "these paths hold 2 files"),
        ([query, "--format", "otio", "--frame-rate", "17"], "a frame rate is"),
        ([query, "--frame-rate", "25"], "goes with"),
    ]:
        call = ["search", "--index", *map(str, (index.path, *words))]
        with pytest.raises(UsageError, match=message):
            CliRunner().invoke(app, call, catch_exceptions=False)


def test_any_frame_rate_gets_one_that_has_a_timecode():
    rates = 23.976, 24, 12, 10, 12.5, 29.83, 59.94, 120, 0
    expected = 23.976, 24, 24, 30, 25, 29.97, 59.94, 60, 24
    assert tuple(round(standard_rate(rate), 3) for rate in rates) == expected
