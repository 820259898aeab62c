import csv
import io
import json
import math

import pytest
from kit import excerpt
from typer.testing import CliRunner

from cliptrace import Evidence, Span, UsageError
from cliptrace.cli import app
from cliptrace.core.match import Hit
from cliptrace.evaluation import TableError
from cliptrace.matching.ignoring import outside_ignored
from cliptrace.tags import Annotation, Sheet


@pytest.fixture
def run(stocked, no_workers):
    def run(*arguments):
        command = [*map(str, arguments), "--index", str(stocked.path)]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    return run


def sheet(tmp_path, text):
    (tmp_path / "rights.csv").write_text(text, encoding="utf-8", newline="")
    return tmp_path / "rights.csv"


def stored(index):
    return {r.path.rpartition("/")[2]: (r.tags, list(r.ignored)) for r in index.references()}


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("0-12.5", [(0, 12.5)]),
        ("1:00 \u2013 1:00:30", [(60, 3630)]),
        ("0-1,5; 3-4, 58:00-", [(0, 1.5), (3, 4), (3480, math.inf)]),
    ],
)
def test_ranges(text, spans):
    assert Annotation.parse(ranges=[text]).ignored == spans


@pytest.mark.parametrize("text", ["12", "5-3", "4-4", "-3", "12-Jan", "1-2-3", "0-nan", ""])
def test_a_wrong_range_is_named(text):
    with pytest.raises(UsageError, match=repr(text)):
        Annotation.parse(ranges=[text])


@pytest.mark.parametrize("tags", [["owner"], ["=A"], ["owner="], ["owner=A", "owner=B"]])
def test_a_wrong_tag_is_refused(tags):
    with pytest.raises(UsageError):
        Annotation.parse(tags)


def test_added_tags_reach_every_output_and_ranges_never_match(run, tmp_path):
    jingle = excerpt(tmp_path / "jingle.wav", 7, 0, 12)
    assert run("add", jingle, "--tag", "owner=A=B", "--ignore", "0-0:06").exit_code == 0
    (match,) = json.loads(run("search", jingle, "--format", "json").stdout)
    assert match["tags"] == {"owner": "A=B"}
    assert (match["ref_start"], match["ref_end"]) == pytest.approx((6, 12), abs=0.3)
    assert "owner=A=B" in run("search", jingle).stdout
    assert "no copies" in run("search", excerpt(tmp_path / "intro.wav", 7, 0, 6)).stdout
    assert run("list").stdout.split()[-2:] == ["owner=A=B", "0:00.0-0:06.0"]
    *_, row = csv.DictReader(io.StringIO(run("list", "--format", "csv").stdout))
    assert (json.loads(row["tags"]), json.loads(row["ignored"])) == ({"owner": "A=B"}, [[0, 6]])


def test_tag_adds_to_what_is_there(run, stocked, originals):
    song = originals / "song.wav"
    run("tag", originals, "--tag", "owner=A", "--tag", "year=2020", "--ignore", "1-3")
    run("tag", song, "--untag", "year", "--ignore", "2-4", "--ignore", "7-")
    assert stored(stocked)["song.wav"] == ({"owner": "A"}, [(1, 4), (7, 8)])
    assert stored(stocked)["film.mkv"] == ({"owner": "A", "year": "2020"}, [(1, 3)])
    done = run("tag", song, "--clear-ignored", "--ignore", "1:00-2:00")
    assert "ends at 8.0 s" in done.stderr
    assert stored(stocked)["song.wav"] == ({"owner": "A"}, [])


@pytest.mark.parametrize("arguments", [[], ["x.mp4"], ["--tag", "a=b"]])
def test_tag_needs_both_a_target_and_a_change(run, arguments):
    with pytest.raises(UsageError, match="give PATH"):
        run("tag", *arguments)


def test_a_sheet_from_a_spreadsheet(run, stocked, originals, tmp_path):
    text = (
        "\ufeffRights, spring;;\r\n\r\nPath;Rights Owner;Ignore\r\n"
        'film.mkv;"Émile; Sons";0-1,5\r\nfilm.mkv;;0:03-0:04\r\n;;\r\n'
        f"{originals.name}\\song;B;\r\ngone.mp4;C;\r\n"
    )
    done = run("tag", "--tags", sheet(tmp_path, text))
    assert done.exit_code == 1
    assert "line 8: gone.mp4 is not indexed" in done.stderr
    assert stored(stocked) == {
        "film.mkv": ({"rights_owner": "Émile; Sons"}, [(0, 1.5), (3, 4)]),
        "mute.mkv": ({}, []),
        "song.wav": ({"rights_owner": "B"}, []),
    }


def test_rows_for_two_paths_of_one_content_both_count(run, stocked, originals, tmp_path):
    (tmp_path / "again.wav").write_bytes((originals / "song.wav").read_bytes())
    rights = sheet(tmp_path, "path,ignore\nsong.wav,0-1\nagain.wav,5-6\n")
    assert run("add", tmp_path / "again.wav", "--tags", rights).exit_code == 0
    assert stored(stocked)["song.wav"][1] == [(0, 1), (5, 6)]


def test_a_name_that_fits_two_files_is_not_guessed(stocked, tmp_path):
    stocked.add([excerpt(tmp_path / side / "take.wav", i, 0, 2) for i, side in enumerate("ab", 8)])
    with pytest.raises(TableError, match=r"take\.wav may mean"):
        Sheet(sheet(tmp_path, "path,owner\nsong.wav,A\ntake.wav,A\n")).apply(stocked)
    assert not any(reference.tags for reference in stocked.references())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,owner\na,b\n", "columns path"),
        ("path,ignored\na,0-5\n", "would be a tag"),
        ("path,ignore\na,12-Jan\n", "line 2: end in '12-Jan'"),
        ("path,owner\na,A\na,B\n", "line 3: owner is given as both"),
        ("path,owner\n,A\n", "line 2: no path"),
    ],
)
def test_a_wrong_sheet_is_refused_before_anything_is_added(run, stocked, tmp_path, text, cause):
    with pytest.raises(TableError, match=cause):
        run("add", excerpt(tmp_path / "new.wav", 9, 0, 2), "--tags", sheet(tmp_path, text))
    assert len(stocked.references()) == 3


def trimmed(*ranges):
    """What is left of seconds 10-30 of a reference, played at double speed."""
    evidence = Evidence("audio", Span(0, 10), tuple(range(10)))
    hit = Hit(1, Span(0, 10), Span(10, 30), 100, "audio", evidence=(evidence,))
    return hit, outside_ignored([hit], lambda _: [Span(*span) for span in ranges])


def test_a_range_splits_a_hit_and_takes_its_share_of_the_score():
    _, parts = trimmed((16, 22), (14, 20), (15, 16))
    assert [(part.query_span, part.reference_span, part.score) for part in parts] == [
        ((0, 2), (10, 14), 20),
        ((6, 10), (22, 30), 40),
    ]
    assert parts[1].evidence == (Evidence("audio", Span(6, 10), (6, 7, 8, 9)),)


def test_what_spills_over_a_range_is_no_copy():
    assert trimmed((11, 29))[1] == trimmed((0, 99))[1] == []


def test_a_hit_beside_a_range_keeps_its_score():
    hit, parts = trimmed((0, 10), (30, 40))
    assert parts == [hit]
    _, (part,) = trimmed((0, 10.1))
    assert (part.reference_span, part.score) == ((10.1, 30), 100)


def test_a_papers_method_honours_ranges_too(fresh, originals):
    fresh.add(originals / "song.wav", methods=["crim-audio"])
    fresh.annotate(fresh.references(), ignored=[(0, 4)])
    (match,) = fresh.search(originals / "song.wav", method="crim-audio")
    assert match.reference_span == pytest.approx((4, 8), abs=0.3)
