"""The benchmarks' own logic, on which the published figures rest."""

import runpy
from importlib import import_module
from pathlib import Path

import pytest
from kit import excerpt

from cliptrace.evaluation import read_truth
from cliptrace.media.excerpts import measure

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("scripts/*.py")])
TIMES = "query_start", "query_end", "ref_start", "ref_end"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


def row(query, reference, *times, **more):
    return {"query_id": query, "ref_id": reference, **dict(zip(TIMES, times, strict=False)), **more}


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_every_script_fits_the_package(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    assert runpy.run_path(str(path))["__doc__"]


def test_misses_are_counted_above_the_worst_false_alarm(load):
    truth = [row(query, "film", 0, 10, 20, 30, transform="t") for query in "abcd"]
    matches = [
        row("a", "film", 0, 10, 25, 35, score=9),
        row("a", "film", 0, 2, 70, 72, score=1),
        row("b", "film", 0, 10, 20, 30, score=3),
        row("c", "film", 10, 12, 30, 32, score=8),
        row("none", "film", 0, 5, 0, 5, score=4),
    ]
    table, _ = load("score").score([*truth, row("none", "", transform="t")], matches)
    figures = {"copies": 4, "false alarms": 1, "miss": 0.5, "miss@0FA": 0.75, "miss@1%": 0.75}
    assert table["all"] == {**figures, "F1": 0.75, "ends": 0, "extra": 0.5}


def test_seconds_are_found_placed_or_stray(load):
    truth = [row("a", "film", at, at + 10, at * 3, at * 3 + 10, transform="t") for at in (0, 20)]
    matches = [row("a", "film", 0, 25, 0, 25), row("a", "song", 0, 1, 0, 1)]
    table, _ = load("score_seconds").score(truth, matches)
    expected = {"queries": 1, "found": 0.75, "placed": 0.5, "false alarms": 1, "stray": 0.4}
    assert table["all"] == pytest.approx(expected)


def test_any_folder_makes_edited_uploads_whose_truth_is_right(load, tmp_path, fresh, monkeypatch):
    for seed in range(5):
        excerpt(tmp_path / f"own/{seed}/take.1.wav", seed, 0, 26)
    (tmp_path / "own/notes.txt").write_text("not media")
    corpus, edits = load("corpus").build(tmp_path, "audio", tmp_path / "own"), load("edits")
    assert [len(list((corpus / role).iterdir())) for role in ("refs", "filler")] == [4, 1]
    recipe = edits.holes, edits.retimed(1.1, 1.1, keep_pitch=False)
    monkeypatch.setitem(edits.RECIPES, "audio", {"holes": recipe})
    monkeypatch.setattr(edits, "ProcessPoolExecutor", load("concurrent.futures").ThreadPoolExecutor)
    edits.build(corpus, "audio", tmp_path / "edits", seed=1, each=4, jobs=1)

    truth = read_truth(tmp_path / "edits/truth.csv")
    assert (len(truth.queries), len(truth.copies)) == (4, 9)
    fresh.add(corpus / "refs")
    for copy in truth.copies[:3]:
        query = tmp_path / f"edits/queries/{copy.query}.flac"
        assert measure(query)[1] == pytest.approx(truth.queries[copy.query].seconds, abs=0.01)
        match = max(fresh.search(query), key=lambda m: m.query_span.overlap(copy.query_span))
        shift_s = match.reference_span.start - 1.1 * match.query_span.start
        assert match.reference == copy.reference
        assert shift_s == pytest.approx(copy.reference_span[0] - 1.1 * copy.query_span[0], abs=0.1)
