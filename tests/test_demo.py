import subprocess
import sys

import pytest

from cliptrace.evaluation import evaluate, read_run, read_truth


def cliptrace(*arguments):
    command = [sys.executable, "-m", "cliptrace", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, cliptrace("demo", "--keep", folder)


def test_the_demo_finds_what_it_planted(demo):
    _, done = demo
    assert done.returncode == 0, done.stderr
    found = done.stdout.partition("\nFound\n")[2]
    assert "4 of 4 copies found, 0 false alarms." in found
    rows = {line.split()[0]: line for line in found.splitlines() if line}
    assert "mirrored" in rows["reaction.mkv"]
    assert "no copies found" in rows["unrelated.mkv"]


def test_evaluate_searches_the_kept_folder_and_times_it(demo, tmp_path):
    folder, _ = demo
    truth, run = folder / "truth.csv", tmp_path / "run.txt"
    options = "--queries", folder / "queries" / "podcast.flac", "--year", 2010, "--write-run", run
    done = cliptrace("evaluate", truth, "--index", folder / "index", *options)
    assert done.returncode == 0, done.stderr
    figures = evaluate(read_truth(truth), read_run(run)).transforms["talked over, then MP3"]
    assert figures.nofa.actual == 0
    assert figures.f1 > 0.9
    assert figures.mean_processing_s > 0


def test_the_demo_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "truth.csv").write_text("mine")
    done = cliptrace("demo", "--keep", tmp_path)
    assert done.returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_help_does_not_load_the_numeric_stack():
    code = "import sys, cliptrace.cli; print({'numpy', 'av', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
