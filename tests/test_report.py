import base64
import hashlib
import io
import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from kit import InlinePool, excerpt
from typer.testing import CliRunner

from cliptrace import Edits, Match, Span, UsageError, synthetic
from cliptrace.cli import app
from cliptrace.media.excerpts import cut_frames
from cliptrace.report import Section, page, write_report
from cliptrace.report.figures import Figures, short_names
from cliptrace.report.outline import outline


def report(matches, index, **options):
    file = io.StringIO()
    write_report(file, matches, index, pool=InlinePool(), **options)
    return file.getvalue()


def pictures(text):
    """Grey images by their description."""
    found = re.findall(r'<img alt="([^"]*)" src="data:image/jpeg;base64,([^"]*)"', text)
    return {
        alt: cv2.imdecode(np.frombuffer(base64.b64decode(data), np.uint8), cv2.IMREAD_GRAYSCALE)
        for alt, data in found
    }


def likeness(image, path, seconds):
    (frame,) = cut_frames(path, 10, round(seconds * 10), 1, (24, 16))
    small = cv2.resize(image, (24, 16), interpolation=cv2.INTER_AREA)
    return np.corrcoef(small.ravel(), cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).ravel())[0, 1]


def copy_of(reference, query, **fields):
    match = Match(str(query), reference.path, Span(0, 4), Span(4, 8), 20.0, "video")
    return replace(match, reference_hash=reference.sha256, **fields)


def test_search_writes_a_page_that_stands_alone(
    stocked, originals, tmp_path, no_workers, monkeypatch
):
    monkeypatch.setattr(page, "Pool", InlinePool)
    query = shutil.copy(originals / "film.mkv", tmp_path / "suspect.mkv")
    clean, broken = excerpt(tmp_path / "clean.wav", 11, 0, 3), tmp_path / "broken.mp4"
    broken.write_text("no film")
    options = "--index", stocked.path, "--report", tmp_path / "r.html", "--profile", "balanced"
    done = CliRunner().invoke(app, list(map(str, ("search", query, clean, broken, *options))))
    assert done.exit_code == 1
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "1 copy in 1 of 2 files" in text
    assert text.count(hashlib.sha256(query.read_bytes()).hexdigest()) == 2
    assert "<td>profile</td><td>balanced</td>" in text
    assert "<td>clean.wav</td><td>0:03.0</td>" in text
    assert "<td>broken.mp4</td><td>not audio or video" in text
    assert len(pictures(text)) == 8
    assert text.count("<polygon") == 6
    assert text.count("Evidence in the") == 2
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', text)) == {"data:", "#"}
    assert str(tmp_path.parent) not in text


@pytest.mark.parametrize("fate", ["kept", "touched", "gone", "overwritten"])
def test_frames_are_of_the_indexed_content(fresh, originals, tmp_path, fate):
    film, path = originals / "film.mkv", tmp_path / "original.mkv"
    shutil.copy(film, path)
    (outcome,) = fresh.add(path)
    if fate == "gone":
        path.unlink()
    elif fate == "touched":
        path.touch()
    elif fate == "overwritten":  # and of the same size
        path.write_bytes((originals / "mute.mkv").read_bytes().ljust(10**7)[: film.stat().st_size])
    text = report([copy_of(outcome.reference, film)], fresh)
    offline = fate in ("gone", "overwritten")
    shown = pictures(text)["Frame of original.mkv · 0:06.5" + " · stored thumbnail" * offline]
    assert likeness(shown, film, 6.5) > 0.95 > likeness(shown, film, 2.5)
    assert ("offline or changed" in text) == offline


def test_two_references_that_are_both_offline(fresh, tmp_path):
    paths = [tmp_path / folder / "same.mkv" for folder in "ab"]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        synthetic.write_clip(path, seed, 8, fps=5, size=(96, 54))
    a, b = (outcome.reference for outcome in fresh.add(paths))
    for path in paths:
        path.unlink()
    groups = Section("Groups", ("Keep", "Why"), [("b/same.mkv", "larger & longer")])
    text = report([copy_of(b, a.path, media="audio+video")], fresh, sections=[groups])
    assert "Frame of a/same.mkv · 0:02.0 · stored thumbnail" in pictures(text)
    assert len(pictures(text)) == 6
    assert text.count("The file is offline") == 2
    assert a.sha256 in text
    assert "1 copy covers 0:04.0 of 0:08.0 (50%)" in text
    assert "<td>larger &amp; longer</td>" in text


def test_names_and_tags_stay_text(stocked):
    name = '"><img src=x onerror=alert(1)>\udcff.mp4'
    match = copy_of(stocked.references()[0], name, tags={"<b>": "</style><script>"})
    text = report([match], stocked, title="<i>")
    assert not re.search("<script|<img src|<i>", text)
    assert "&lt;b&gt;: &lt;/style&gt;&lt;script&gt;" in text
    assert b"No such file" in text.encode()


def test_only_the_strongest_matches_get_pictures(stocked, originals, monkeypatch):
    monkeypatch.setattr(page, "MAX_ILLUSTRATED", 1)
    faint = copy_of(stocked.references()[0], originals / "mute.mkv")
    text = report([faint, replace(faint, score=30.0, query_span=Span(4, 8))], stocked)
    assert "Only the 1 strongest" in text
    assert [alt[-6:] for alt in pictures(text) if "mute" in alt][::3] == ["0:04.5", "0:07.5"]


def test_a_report_does_not_overwrite_media(tmp_path):
    command = ["search", "b.mp4", "--index", "x", "--report", str(tmp_path / "a.mp4")]
    with pytest.raises(UsageError, match=r"must end in \.html"):
        CliRunner().invoke(app, command, catch_exceptions=False)


def test_a_crop_is_outlined_on_the_reference():
    zoomed = Edits(corners=((-0.5, -1), (1.5, -1), (1.5, 1), (-0.5, 1)))
    match = Match("q", "r", Span(0, 1), Span(0, 1), 9, "video", zoomed)
    (shape,) = outline(match, on_reference=True)
    assert shape.get("points") == "0.250,0.500 0.750,0.500 0.750,1.000 0.250,1.000"


def test_the_timeline_places_matches_and_counts_an_overlap_once():
    spans = Span(10, 30), Span(20, 40), Span(25, 26)
    matches = [Match("q", "r", span, span, 9, "audio") for span in spans]
    figures = Figures(
        [*matches, replace(matches[0], query_span=Span(50, 60), weak=True)], 100, {"r": "r"}
    )
    assert figures.coverage() == "3 copies cover 0:30.0 of 1:40.0 (30%)"
    first = next(figures.timeline().iter("rect"))
    assert (first.get("x"), first.get("width")) == ("10.000%", "20.000%")


def test_names_keep_only_the_folders_that_tell_them_apart():
    names = short_names(["/m/a/x.mp4", "/m/b/x.mp4", "/m/b/y.mp4", "x.mp4"])
    assert list(names.values()) == ["a/x.mp4", "b/x.mp4", "y.mp4", "x.mp4"]
