import csv
import io
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from kit import InlinePool, inline_index, mux
from typer.testing import CliRunner

from cliptrace import MediaError, Span, synthetic
from cliptrace.cli import app
from cliptrace.cli import duplicates as command
from cliptrace.duplicates import advice, choosing
from cliptrace.media.encode import write_media

RATE, FPS = 8000, 10


def sound(seed, seconds):
    return synthetic.music(seed, seconds, RATE)


def film(seed, seconds, size=(320, 180)):
    return np.array(list(synthetic.frames(seed, seconds, FPS, size)))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive") / "media"
    folder.mkdir()

    def write(name, **tracks):
        return write_media(folder / name, rate=RATE, fps=FPS, **tracks)

    frames, song = film(1, 12), sound(1, 12)
    write("master.mkv", frames=frames, sound=song, crf=20)
    write("small.mkv", frames=[cv2.pyrDown(frame) for frame in frames], sound=song, crf=32)
    write("clip.mkv", frames=frames[35:85, :, ::-1], sound=song[28_000:68_000])
    write("same-song.mkv", frames=film(2, 12), sound=song)
    mux(folder / "silent.mkv", [folder / "master.mkv"])
    write("intro.wav", sound=sound(9, 5))
    for number in range(10):
        write(f"episode{number}.wav", sound=np.append(sound(9, 5), sound(10 + number, 15)))
    shutil.copy(write("alone.wav", sound=sound(30, 8)), folder / "alone-again.wav")
    (folder / "a-link.wav").symlink_to("alone.wav")
    with inline_index(folder.parent / "index") as index:
        index.add(folder)
        yield folder, index, index.duplicates()


def name(path):
    return path.rpartition("/")[2]


def seconds_in(phrase):
    return float(re.fullmatch(r"0:(\S+) of sound", phrase)[1])


def summary(found):
    return {
        name(group.keep): ([*map(name, group.duplicates)], [*map(name, group.excerpts)])
        for group in found.groups
    }


def run(*arguments):
    return CliRunner().invoke(app, ["duplicates", *map(str, arguments)], catch_exceptions=False)


def table(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def pair_of(found, *names):
    (pair,) = (pair for pair in found.pairs if {name(pair.a), name(pair.b)} == {*names})
    return pair


@pytest.fixture
def inline(no_workers, monkeypatch):
    monkeypatch.setattr(command, "Pool", InlinePool)


def test_the_best_copy_is_kept_with_its_reason_and_gain(archive):
    folder, _, found = archive
    group = found.groups[[name(g.keep) for g in found.groups].index("master.mkv")]
    assert summary(found)["master.mkv"] == (["small.mkv"], ["silent.mkv"])
    assert "detail" in group.why
    assert group.duplicate_bytes == (folder / "small.mkv").stat().st_size


def test_relations(archive):
    found = archive[2]
    assert pair_of(found, "master.mkv", "small.mkv").relation == "duplicate"
    assert pair_of(found, "master.mkv", "same-song.mkv").relation == "shared"
    part = pair_of(found, "master.mkv", "silent.mkv")
    assert (part.relation, name(part.a), part.only_a) == ("excerpt", "silent.mkv", ())
    episodes = [p for p in found.pairs if "episode" in name(p.a) and "episode" in name(p.b)]
    assert [(pair.relation, pair.common) for pair in episodes] == [("shared", 0)] * 45
    assert not set(episodes) & set(found.staying())


def test_a_mirrored_clip_is_found_but_is_no_spare_copy(archive):
    pair = pair_of(archive[2], "clip.mkv", "master.mkv")
    assert pair.relation == "shared"
    assert {m.edits.mirrored for m in pair.matches if "video" in m.media} == {True}
    assert pair.only_a
    assert pair.only_b


def test_a_shared_intro_chains_nothing(archive):
    episodes = [members for keep, members in summary(archive[2]).items() if "episode" in keep]
    assert episodes == [([], ["intro.wav"])]


def test_a_link_is_neither_kept_nor_counted(archive):
    assert summary(archive[2])["alone-again.wav"] == (["alone.wav"], [])


def test_offline_media_is_not_compared_and_never_spare(archive, inline):
    folder, index, _ = archive
    hidden = folder.rename(folder.with_name("offline"))
    try:
        result = run("--index", index.path, "--format", "csv")
    finally:
        hidden.rename(folder)
    assert result.exit_code == 0
    rows = table(result)
    assert list(rows[0])[:2] == ["query_id", "ref_id"]
    assert not any(row["keep_id"] for row in rows)
    alike = [row for row in rows if row["relation"] != "shared"]
    assert {row["relation"] for row in alike} == {"identical", "duplicate", "excerpt"}
    assert {row["differences"] for row in alike} == {"not compared: the media is offline"}


@pytest.fixture
def takes(tmp_path):
    """Writes stretches of one tune, and others' after them."""

    def write(file, *parts, **options):
        (tmp_path / "in" / file).parent.mkdir(parents=True, exist_ok=True)
        samples = np.concatenate([sound(seed, seconds) for seed, seconds in parts])
        return write_media(tmp_path / "in" / file, sound=samples, rate=RATE, **options)

    return write


def test_another_ending_keeps_both_and_says_why(takes, inline):
    takes("a.wav", (1, 30), (2, 1))
    rows = table(run(takes("b.wav", (1, 30), (3, 1)).parent, "--format", "csv"))
    assert {(row["relation"], row["keep_id"]) for row in rows} == {("shared", "")}
    assert re.fullmatch(r"only .\.wav has .*sound.*; only .\.wav has .*", rows[0]["differences"])


def test_a_file_that_changed_or_fails_is_not_compared(takes, fresh, monkeypatch):
    master, _ = takes("a.wav", (1, 8)), takes("b.mp3", (1, 8), bit_rate=16_000)
    fresh.add(master.parent)

    def fail(path, _):
        raise MediaError(path, "its decoder crashed")

    monkeypatch.setattr("cliptrace.comparison.job.compare", fail)
    found = fresh.duplicates()
    assert (found.groups, found.pairs[0].obstacle) == ((), f"{master}: its decoder crashed")
    takes("a.wav", (2, 8))  # of the same size
    found = fresh.duplicates()
    assert (found.groups, found.pairs[0].obstacle) == ((), "the media is offline")


def test_lossless_copies_of_short_files_are_found_and_the_limit_is_told(takes, fresh):
    takes("hit.flac", (1, 0.6))
    takes("other.wav", (2, 0.6))
    fresh.add(takes("hit.wav", (1, 0.6)).parent)
    found = fresh.duplicates()
    assert found.pairs == (pair_of(found, "hit.flac", "hit.wav"),)
    assert found.pairs[0].compared
    assert "3 files are under 3 s" in found.summary()


def test_silence_inside_a_file_is_not_material_that_another_lacks(fresh, tmp_path):
    paused = np.concatenate([sound(1, 6), np.zeros(10 * RATE, np.float32), sound(2, 6)])
    (tmp_path / "in").mkdir()
    write_media(tmp_path / "in/paused.wav", sound=paused, rate=RATE)
    write_media(tmp_path / "in/more.wav", sound=np.append(sound(1, 6), sound(3, 6)), rate=RATE)
    fresh.add(tmp_path / "in")
    (pair,) = fresh.duplicates().pairs
    assert [*map(seconds_in, pair.only_a + pair.only_b)] == [pytest.approx(6, abs=1)] * 2


def test_common_material_claims_each_medium_only_where_it_matches():
    parts = [("audio+video", Span(0, 4)), ("audio", Span(4, 30)), ("audio+video", Span(50, 60))]
    assert list(advice._stretches(parts)) == [
        ((0, 30), "audio"),
        ((0, 4), "video"),
        ((50, 60), "audio+video"),
    ]


def test_seconds_that_match_twice_count_once(fresh, tmp_path):
    for seed in 2, 3:
        frames = np.concatenate([film(1, 4, (160, 90)), film(seed, 20, (160, 90))])
        write_media(tmp_path / f"{seed}.mkv", frames=frames, sound=sound(1, 24), rate=RATE, fps=FPS)
    fresh.add([tmp_path / "2.mkv", tmp_path / "3.mkv"])
    (pair,) = fresh.duplicates().pairs
    assert 23 < pair.seconds <= 24
    assert re.fullmatch(r"0:2[34]\.\d of sound, 0:0[34]\.\d of picture", pair.shares())


def test_a_crowd_is_searched_and_reported_once(takes, fresh):
    for number in range(20):
        takes(f"e{number:02}.wav", (100 + number, 1 + number / 7), (9, 5), (200 + number, 6))
    fresh.add(takes("copy.flac", (107, 2), (9, 5), (207, 6)).parent)
    found = fresh.duplicates()
    assert summary(found) == {"e07.wav": (["copy.flac"], [])}
    (intro,) = found.common
    starts = {name(each.path): each.span.start for each in intro.occurrences}
    assert starts == {f"e{n:02}.wav": pytest.approx(1 + n / 7, abs=0.6) for n in range(20)}
    assert list(starts) == sorted(starts)
    assert len(found.pairs) < 25
    assert found.staying() == []
    assert fresh._pool.jobs.count("compare") == 1
    assert len(fresh.duplicates(all_pairs=True).pairs) == 21 * 20 / 2


def test_many_copies_of_one_file_are_each_compared_with_the_best(takes, fresh):
    for number in range(14):
        copy = takes(f"copy{number}.mov", (1, 6))
        copy.write_bytes(copy.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4))
    fresh.add(takes("master.wav", (1, 6), (2, 0.9)).parent)
    found = fresh.duplicates()
    assert {keep: len(copies) for keep, (copies, _) in summary(found).items()} == {"master.wav": 14}
    assert sum(pair.compared and "master" in pair.a + pair.b for pair in found.pairs) == 14
    assert fresh._pool.jobs.count("compare") == 14


def test_versions_past_the_limit_stay_and_are_named(takes, fresh, monkeypatch):
    monkeypatch.setattr(choosing, "PAIRING", choosing.PAIRING._replace(max_tries=1))
    fresh.add([takes(f"v{number}.wav", (1, 10), (20 + number, 1)) for number in range(3)])
    found = fresh.duplicates()
    assert (found.groups, len(found.unsettled)) == ((), 1)
    assert [pair.obstacle for pair in found.pairs if not pair.compared] == [
        "there are too many versions"
    ]


def test_the_report_names_files_in_full_and_lists_what_failed(takes, inline, tmp_path):
    takes("cardA/C0001.wav", (5, 6))
    takes("cardB/C0001.wav", (1, 4))
    takes("<b>.wav", (1, 9))
    shutil.copy(takes("twin.wav", (6, 4)), tmp_path / "in/twin2.wav")
    (tmp_path / "in/broken.mp4").write_text("no film")
    assert run(tmp_path / "in", "--report", tmp_path / "r.html").exit_code == 1
    text = (tmp_path / "r.html").read_text(encoding="utf-8").partition("<body>")[2]
    words = " ".join(re.sub("<[^>]*>", " ", text).split())
    assert "What to keep, and what may go 2 files may go, which gains" in words
    assert (
        f"keep &lt;b&gt;.wav it holds all of the others may go {Path('cardB/C0001.wav')}" in words
    )
    assert "keep twin.wav the files are identical may go twin2.wav the same bytes" in words
    assert "broken.mp4 not audio or video" in words
    assert not re.search("No copies|came from|cardA", words)
    assert text.count("<img") == 4


def test_moved_files_are_never_the_ones_to_keep(takes, inline, tmp_path):
    folder, aside = tmp_path / "in", tmp_path / "in/0-aside"
    copy = shutil.copy(takes("a/x.wav", (1, 5)), folder / "y.wav")
    assert run(folder, "--move", aside).exit_code == 0
    assert (copy.exists(), (aside / "y.wav").exists()) == (False, True)
    for paths in [folder], [aside, folder]:
        assert table(run(*paths, "--move", aside, "--format", "csv")) == []
    assert run("--undo", aside).exit_code == 0
    assert copy.read_bytes() == (folder / "a/x.wav").read_bytes()
