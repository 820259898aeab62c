import csv
import io
import shutil

import numpy as np
import pytest
from kit import inline_index
from typer.testing import CliRunner

from cliptrace import synthetic
from cliptrace.cli import app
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
    write("master.mkv", frames=frames, sound=song)
    write("small.mkv", frames=frames[:, ::2, ::2], sound=song, crf=32)
    write("clip.mkv", frames=frames[35:85, :, ::-1], sound=song[28_000:68_000])
    write("same-song.mkv", frames=film(2, 12), sound=song)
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


def summary(found):
    return {
        name(group.keep): ([*map(name, group.duplicates)], [*map(name, group.excerpts)])
        for group in found.groups
    }


def test_the_best_copy_is_kept_with_its_reason_and_gain(archive):
    folder, _, found = archive
    group = found.groups[[name(g.keep) for g in found.groups].index("master.mkv")]
    assert summary(found)["master.mkv"] == (["small.mkv"], [])
    assert group.why == "it has the largest picture"
    assert group.duplicate_bytes == (folder / "small.mkv").stat().st_size


def test_relations(archive):
    relations = {frozenset([name(p.a), name(p.b)]): p.relation for p in archive[2].pairs}
    assert relations[frozenset(["master.mkv", "small.mkv"])] == "duplicate"
    assert relations[frozenset(["master.mkv", "same-song.mkv"])] == "shared"
    assert relations[frozenset(["intro.wav", "episode7.wav"])] == "excerpt"
    episodes = [r for pair, r in relations.items() if all("episode" in n for n in pair)]
    assert episodes == ["shared"] * 45


def test_a_mirrored_clip_is_found_but_is_no_spare_copy(archive):
    (pair,) = (p for p in archive[2].pairs if {name(p.a), name(p.b)} == {"clip.mkv", "master.mkv"})
    assert pair.relation == "shared"
    assert [(m.media, m.edits.mirrored) for m in pair.matches] == [("audio+video", True)]


def test_a_shared_intro_chains_nothing(archive):
    episodes = [members for keep, members in summary(archive[2]).items() if "episode" in keep]
    assert episodes == [([], ["intro.wav"])]


def test_a_link_is_neither_kept_nor_counted(archive):
    assert summary(archive[2])["alone-again.wav"] == (["alone.wav"], [])


def test_the_media_may_be_gone(archive, no_workers):
    folder, index, found = archive
    hidden = folder.rename(folder.with_name("offline"))
    try:
        result = CliRunner().invoke(
            app, ["duplicates", "--index", str(index.path), "--format", "csv"]
        )
    finally:
        hidden.rename(folder)
    assert result.exit_code == 0
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(rows[0])[:2] == ["query_id", "ref_id"]
    (row,) = (row for row in rows if row["relation"] == "duplicate")
    assert (name(row["keep_id"]), row["media"]) == ("master.mkv", "audio+video")
    assert sum(row["relation"] == "shared" for row in rows) == sum(
        len(pair.matches) for pair in found.pairs if pair.relation == "shared"
    )


def test_paths_with_a_report(archive, tmp_path, no_workers):
    paths = [str(archive[0] / file) for file in ("master.mkv", "small.mkv")]
    result = CliRunner().invoke(app, ["duplicates", *paths, "--report", str(tmp_path / "r.html")])
    assert result.exit_code == 0
    assert "it has the largest picture" in result.stdout
    assert "it has the largest picture" in (tmp_path / "r.html").read_text(encoding="utf-8")
