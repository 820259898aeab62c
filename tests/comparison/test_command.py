import base64
import csv
import io
import re
import tempfile

import cv2
import numpy as np
import pytest
from comparison.editions import film, music, write
from kit import InlinePool, files_limited_to
from typer.testing import CliRunner

import cliptrace
from cliptrace.cli import app
from cliptrace.comparison import api
from cliptrace.report import diff as report


@pytest.fixture(autouse=True)
def inline(monkeypatch):
    monkeypatch.setattr(api, "Pool", InlinePool)
    monkeypatch.setattr(report, "Pool", InlinePool)


def run(*words):
    return CliRunner().invoke(app, ["diff", *map(str, words)])


def test_the_rows_and_the_report_show_one_altered_frame(master, tmp_path):
    frames = film()
    frames[77, 16:48, 128:192] = 255
    b = write(tmp_path / "<b>&.mkv", frames, music())
    done = run(master, b, "--format", "csv", "--report", tmp_path / "r.html")
    assert done.exit_code == 0
    assert done.stdout.startswith("kind,a_start,a_end,b_start,b_end,media,note,")
    (row,) = (row for row in csv.DictReader(io.StringIO(done.stdout)) if row["kind"] != "same")
    assert (row["kind"], row["b_start"], row["b_end"]) == ("altered", "3.08", "3.12")
    assert "Neither file can stand in for the other" in done.stderr
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;&amp;.mkv" in page
    assert page.count('<polygon points="0.480,0.091 0.770,0.091 0.770,0.353 0.480,0.353"') == 2
    in_a, in_b = (
        cv2.imdecode(np.frombuffer(base64.b64decode(data), np.uint8), cv2.IMREAD_GRAYSCALE)
        for data in re.findall(r'base64,([^"]*)"', page)
    )
    assert in_b[20:44, 132:188].min() > 230 > in_a[20:44, 132:188].mean()


def test_a_file_that_cannot_be_read_is_named(song, tmp_path):
    (broken := tmp_path / "broken.mp4").write_text("no film")
    for path in broken, tmp_path / "missing.mp4", tmp_path:
        with pytest.raises(cliptrace.MediaError, match=path.name):
            cliptrace.diff(song, path)


def test_an_output_never_replaces_an_input(song, tmp_path):
    b = write(tmp_path / "b.flac", sound=music())
    before = (tmp_path / "b.flac").read_bytes()
    assert run(song, b, "--output", b).exit_code
    assert run(song, b, "--report", b).exit_code
    assert (tmp_path / "b.flac").read_bytes() == before


def test_a_full_disk_is_named(song):
    with files_limited_to(10_000), pytest.raises(cliptrace.MediaError, match=tempfile.gettempdir()):
        cliptrace.diff(song, song)
