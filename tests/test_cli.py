"""The commands that fill, search and look after an index: their output and exit statuses."""

import csv
import io
import json
import shutil
import sys
from collections import namedtuple

import pytest
from kit import excerpt, flip

from cliptrace import cli
from cliptrace.files.formats import write_csv

Run = namedtuple("Run", "status out err")
COLUMNS = "query_id,ref_id,query_start,query_end,ref_start,ref_end,score,media"


@pytest.fixture
def run(no_workers, capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["cliptrace", *map(str, args)])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        return Run(caught.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def copy(tmp_path):
    """Seconds 3 to 8 of song.wav."""
    return excerpt(tmp_path / "copy.wav", 2, 3, 8).name


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_add_sums_up_and_goes_on_past_a_bad_file(run, tmp_path):
    excerpt(tmp_path / "in/song.wav", 5, 0, 3)
    (tmp_path / "in/notes.txt").write_text("to do\n")
    skipped = "skipped: in/notes.txt: not audio or video\n"
    assert run("add", "in", "--index", "i") == (0, "", f"{skipped}Files: 1 skipped, 1 added.\n")
    status, out, err = run("add", "gone.mp4", "in/song.wav", "--index", "i")
    assert (status, out) == (1, "")
    assert err == "error: gone.mp4: No such file or directory\nFiles: 1 failed, 1 unchanged.\n"


def test_search_as_csv_json_and_table(run, stocked, originals, copy):
    search = "search", copy, "--index", stocked.path
    status, out, err = run(*search, "--format", "csv")
    assert (status, err) == (0, "1 copy found. Files: 1 searched.\n")
    assert out.startswith(f"{COLUMNS},")
    ((query, reference, *times, score, media),) = (
        [r[c] for c in COLUMNS.split(",")] for r in rows(out)
    )
    assert (query, reference, media) == (copy, str(originals / "song.wav"), "audio")
    assert list(map(float, times)) == pytest.approx([0, 5, 3, 8], abs=0.25)

    (record,) = json.loads(run(*search, "--format", "json").out)
    assert (list(record), record["score"]) == (list(rows(out)[0]), float(score))
    header, line = (line.split() for line in run(*search).out.splitlines())
    assert header[:4] == ["Query", "At", "Reference", "From"]
    assert (line[0], line[2], line[5]) == (copy, reference, "audio")


def test_no_match_is_said_plainly_and_is_a_success(run, stocked, tmp_path):
    search = "search", excerpt(tmp_path / "other.wav", 9, 0, 4), "--index", stocked.path
    status, out, err = run(*search)
    assert (status, err) == (0, "No copies found. Files: 1 searched.\n")
    assert "no copies found" in out
    assert rows(run(*search, "--format", "csv").out) == []
    assert json.loads(run(*search, "--format", "json").out) == []


def test_a_missing_query_is_never_no_match(run, stocked, copy):
    status, out, err = run("search", "gone.mp4", "--index", stocked.path)
    assert (status, out) == (1, "")
    assert err == "error: gone.mp4: No such file or directory\nFiles: 1 failed.\n"
    status, out, _ = run("search", "gone.mp4", copy, "--index", stocked.path, "--format", "csv")
    assert (status, len(rows(out))) == (1, 1)


def test_against_needs_no_index(run, originals, copy):
    status, out, _ = run("search", copy, "--against", originals / "song.wav", "--format", "csv")
    assert (status, [row["ref_id"] for row in rows(out)]) == (0, [str(originals / "song.wav")])


@pytest.mark.parametrize(
    "call",
    [
        "search copy.wav",
        "search copy.wav --index typo",
        "search copy.wav --index stocked --against copy.wav",
        "search copy.wav --index stocked --method typo",
        "search copy.wav --index stocked --media smell",
        "search copy.wav --index stocked --output nowhere/out.csv",
        "add copy.wav",
        "add copy.wav --index .",
        "list --index typo",
        "info --index typo",
        "remove copy.wav --index typo",
        "verify --index typo --repair",
        "merge typo --index new",
    ],
)
def test_a_wrong_call_exits_with_2_and_makes_nothing(run, stocked, copy, tmp_path, call):
    status, out, err = run(*call.split())
    assert (status, out) == (2, "")
    assert "error: " in err.lower()
    assert sorted(path.name for path in tmp_path.iterdir()) == [copy, "stocked"]


def test_output_replaces_a_file_only_when_complete_and_writes_through_a_link(
    run, stocked, copy, tmp_path
):
    target = tmp_path / "out.csv"
    target.write_text("old")
    assert run("search", copy, "--index", "typo", "--output", target).status == 2
    assert target.read_text() == "old"
    (tmp_path / "link").symlink_to(target)
    for name in "link", "out.csv":
        search = "search", copy, "--index", stocked.path, "--format", "csv"
        assert run(*search, "--output", name)[:2] == (0, "")
        assert len(rows(target.read_text())) == 1


def test_list_info_and_remove(run, stocked, originals):
    index = "--index", stocked.path
    listed = rows(run("list", *index, "--format", "csv").out)
    assert [list(row.values())[2:6] for row in listed] == [
        ["8.0", "audio+video", "320", "180"],
        ["8.0", "video", "320", "180"],
        ["8.0", "audio", "0", "0"],
    ]
    assert list(listed[0])[:6] == ["ref_id", "sha256", "seconds", "media", "width", "height"]
    shown_hash = run("list", *index).out.splitlines()[1].split()[0]
    assert run("remove", "typo.mp4", *index) == (1, "", "error: typo.mp4: not in the index\n")
    removal = run("remove", shown_hash, originals / "song.wav", *index)
    assert removal == (0, "", "Removed 2 references.\n")
    (left,) = json.loads(run("list", *index, "--format", "json").out)
    assert left["ref_id"] == str(originals / "mute.mkv")
    assert json.loads(run("info", *index, "--format", "json").out)["references"] == 1
    assert ["References", "1"] in [line.split() for line in run("info", *index).out.splitlines()]


def test_verify_repair_and_merge(run, stocked, originals):
    index = "--index", stocked.path
    assert run("verify", *index) == (0, "", "The index is sound, with 3 references.\n")
    backup = run("merge", stocked.path, "--index", "backup")
    assert backup == (0, "", "References: 3 added, 0 known.\n")
    for path in stocked.path.glob("prints/*.peaks"):
        flip(path, 50)
    status, out, err = run("search", originals / "song.wav", *index)
    assert (status, out) == (1, "")
    assert err.endswith("is damaged; run `cliptrace verify --repair`\n")
    for flags in (), ("--repair",):
        status, out, _ = run("verify", *index, *flags)
        lost = [f"lost: {originals / name}" for name in ("film.mkv", "song.wav")]
        assert (status, out.splitlines()[2:]) == (1, lost)
    assert run("merge", "backup", *index).err == "References: 2 added, 1 known.\n"
    flip(next(stocked.path.glob("segments/*")))
    assert run("verify", *index, "--repair").status == run("verify", *index).status == 0


def test_names_and_tags_are_harmless_in_every_format(run, stocked, copy, tmp_path):
    name = '=cmd\x1b[2J\u202e[red]\ncaf\udce9,"é".wav'
    shutil.copy(copy, tmp_path / name)
    stocked.annotate(stocked.references(), tags={"note": "\x1b]0;x\x07\x9b"})
    stocked.add(name)
    results = {}
    for format_ in "table", "csv", "json":
        options = "--index", stocked.path, "--format", format_
        results[format_] = run("search", name, f"{name}.gone", *options)
        for text in *results[format_][1:], run("list", *options).out:
            assert text.replace("\n", "").isprintable()
    spelled = r'=cmd\x1b[2J\u202e[red]\ncaf\udce9,"é".wav'
    assert spelled in results["table"].out
    assert spelled in results["table"].err
    assert rows(results["csv"].out)[0]["query_id"] == f"./{spelled}"
    assert json.loads(results["json"].out)[0]["query_id"] == name


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_no_text_cell_starts_like_a_formula(text):
    file = io.StringIO()
    write_csv([{"ref_id": text, "note": text, "score": -1.5}], ["ref_id", "note", "score"], file)
    assert rows(file.getvalue()) == [{"ref_id": f"./{text}", "note": f"'{text}", "score": "-1.5"}]
