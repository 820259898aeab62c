"""Copies of pictures, from frames to rows."""

from functools import partial

import cv2
import numpy as np
import pytest
from kit import inline_index, rows, rows_about

from cliptrace import synthetic
from cliptrace.core.intervals import Union
from cliptrace.media.encode import write_media

FPS, SIZE = 10, (320, 180)


def film(seed, seconds):
    return np.array(list(synthetic.frames(seed, seconds, FPS, SIZE)))


def branded(frames):
    frames = frames.copy()
    for frame in frames:
        cv2.putText(frame, "NEWS 7", (205, 34), cv2.FONT_HERSHEY_DUPLEX, 0.9, (255, 255, 255), 2)
    return frames


def bars():
    colours = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
    card = cv2.resize(np.uint8([colours]) * 191, SIZE, interpolation=cv2.INTER_NEAREST)
    card[120:135] = card[0, ::-1] * (np.arange(320) // 46 % 2 == 0)[:, None]
    card[135:] = 10
    card[135:, 57:114] = 255
    return np.repeat(card[None], 6 * FPS, axis=0)


def studio(take):
    """One unmoving set, with figures that wander differently in each take."""
    frames = np.repeat(film(40, 0.1), 6 * FPS, axis=0)
    rng = np.random.default_rng(take)
    paths = rng.uniform(60, 130, (4, 2)) + rng.normal(0, 4, (len(frames), 4, 2)).cumsum(axis=0)
    for frame, places in zip(frames, paths.astype(int).tolist(), strict=True):
        for shade, (x, y) in enumerate(places):
            cv2.circle(frame, (x + 40 * shade, y), 14, (255 * (shade % 2),) * 3, -1)
    return frames


BLACK = np.zeros((6 * FPS, 180, 320, 3), np.uint8)


@pytest.fixture(scope="module")
def films():
    made = {"long": film(0, 45), "one": film(1, 14), "two": film(2, 14)}
    made["slides"] = np.repeat(np.concatenate([film(20 + i, 0.1) for i in range(3)]), 40 * FPS, 0)
    made["branded"] = branded(np.concatenate([film(3, 6), BLACK]))
    made["studio"] = studio(1)
    spot = film(5, 30)
    made["twice"] = np.concatenate([film(4, 16), spot[:250], film(6, 16), spot])
    made["leader"] = np.concatenate([bars(), BLACK])
    return made


@pytest.fixture(scope="module")
def index(tmp_path_factory, films):
    folder = tmp_path_factory.mktemp("picture")
    with inline_index(folder / "index") as built:
        built.add([write_media(folder / f"{k}.mkv", frames=v, fps=FPS) for k, v in films.items()])
        yield built


@pytest.fixture
def search(index, tmp_path):
    def run(*parts, fps=FPS):
        frames = (frame for part in parts for frame in part)
        return index.search(write_media(tmp_path / "q.mkv", frames=frames, fps=fps))

    return run


about = partial(rows_about, within=0.21)


def test_a_copy_between_other_pictures(search, films):
    found = search(film(90, 2), films["one"][30:90], film(91, 2))
    assert rows(found) == about(("one", 2, 8, 3))
    edits = found[0].edits
    assert (found[0].media, edits.speed, edits.mirrored) == ("video", 1, False)
    np.testing.assert_allclose(edits.corners, [(0, 0), (1, 0), (1, 1), (0, 1)], atol=0.02)


def test_a_mirrored_inset_is_located(search, films):
    query = film(92, 6)
    query[:, 27:99, 160:288] = [
        cv2.resize(f[:, ::-1], (128, 72), interpolation=cv2.INTER_AREA)
        for f in films["two"][40:100]
    ]
    found = search(query)
    assert rows(found) == about(("two", 0, 6, 4))
    assert (found[0].edits.mirrored, found[0].edits.speed) == (True, 1)
    corners = [(0.9, 0.15), (0.5, 0.15), (0.5, 0.55), (0.9, 0.55)]
    np.testing.assert_allclose(found[0].edits.corners, corners, atol=0.02)


@pytest.mark.parametrize("degrees", [12, -90])
def test_rotation_is_measured(search, films, degrees):
    turn = cv2.getRotationMatrix2D((160, 90), -degrees, 1)
    found = search([cv2.warpAffine(frame, turn, SIZE) for frame in films["one"][:50]])
    assert rows(found) == about(("one", 0, 5, 0))
    assert found[0].edits.rotation == pytest.approx(degrees, abs=1.5)


def test_a_vertical_crop_that_pans_is_one_row(search, films):
    found = search([frame[:, x : x + 120] for x, frame in enumerate(films["two"][:120], 30)])
    assert rows(found) == about(("two", 0, 12, 0), within=0.5)


@pytest.mark.parametrize("fps", [8, 12.5])
def test_speed_is_measured(search, films, fps):
    found = search(films["one"], fps=fps)
    assert rows(found) == about(("one", 0, 140 / fps, 0))
    assert found[0].edits.speed == pytest.approx(fps / FPS, abs=0.011)


def test_repeats_and_cuts_give_their_pieces(search, films):
    found = search(films["one"][:40], films["one"][:40], films["one"][70:])
    assert rows(found) == about(("one", 0, 4, 0), ("one", 4, 8, 0), ("one", 8, 15, 7))


def test_a_replaced_scene_is_a_hole(search, films):
    found = search(films["one"][:50], film(95, 1.5), films["one"][65:])
    assert rows(found) == about(("one", 0, 5, 0), ("one", 6.5, 14, 6.5))


def test_evidence_moves_to_no_place_that_shows_something_else(search, films):
    found = search(films["twice"][:160], films["twice"][570:])
    first, *_ = rows(found)
    assert (first[1], first[3]) == pytest.approx((0, 0), abs=0.21)
    assert Union(m.query_span for m in found).seconds == pytest.approx(46, abs=0.5)


@pytest.mark.parametrize(("name", "seconds"), [("long", 45), ("slides", 120)])
def test_a_long_copy_is_one_row(search, films, name, seconds):
    assert rows(search(film(93, 3), films[name])) == about((name, 3, 3 + seconds, 0))


def test_a_still_is_found_and_has_no_speed(search, films):
    (found,) = search(films["slides"][450:500])
    assert found.edits.speed is None
    assert 40 <= found.reference_span.start <= 75


def test_another_take_of_a_scene_is_no_copy(search, films):
    assert rows(search(films["studio"])) == about(("studio", 0, 6, 0))
    assert search(studio(2)) == []


def test_black_bars_and_a_shared_logo_are_no_evidence(search):
    assert search(bars(), BLACK, branded(film(94, 6)), branded(BLACK)) == []


@pytest.mark.parametrize("size", [(40, 200), (400, 50)])
def test_a_long_thin_picture_matches_itself(tmp_path, size):
    path = write_media(tmp_path / "thin.mkv", frames=synthetic.frames(7, 5, FPS, size), fps=FPS)
    with inline_index(tmp_path / "index") as built:
        built.add(path)
        assert rows(built.search(path)) == about(("thin", 0, 5, 0))


def deck(*slides):
    """Slides of 4 s in one template, with a title and a line of text each."""
    frames = np.full((len(slides), 180, 320, 3), 240, np.uint8)
    frames[:, :, 200:] = film(41, 0.1)[0, :, 200:]
    for frame, lines in zip(frames, slides, strict=True):
        for y, line in zip((40, 100), lines, strict=True):
            cv2.putText(frame, line, (10, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1)
    return np.repeat(frames, 4 * FPS, axis=0)


def test_a_shared_template_is_no_shared_picture(tmp_path):
    first = deck(("Soil types", "Clay is wet"), ("Roots", "Tap roots go deep"), ("Seeds", "Sow"))
    second = deck(("Felling", "Wear a helmet"), ("Chain saws", "Oil"), ("Exam", "Monday at nine"))
    own, other = (
        write_media(tmp_path / f"week{week}.mkv", frames=frames, fps=FPS)
        for week, frames in enumerate((first, second), 1)
    )
    with inline_index(tmp_path / "index") as built:
        built.add(own)
        assert rows(built.search(own)) == about(("week1", 0, 12, 0))
        assert built.search(other) == []


def test_a_slow_shot_that_plays_on_is_not_its_start_again(tmp_path):
    scene = film(42, 0.1)[0].astype(np.float32)
    ripples = np.random.default_rng(0).normal(0, 4, (12 * FPS, 16, 24, 1)).astype(np.float32)
    frames = [np.uint8((scene + cv2.resize(r, SIZE)[..., None]).clip(0, 255)) for r in ripples]
    with inline_index(tmp_path / "index") as built:
        built.add(write_media(tmp_path / "start.mkv", frames=frames[: 8 * FPS], fps=FPS))
        found = built.search(write_media(tmp_path / "whole.mkv", frames=frames, fps=FPS))
    assert rows(found) == about(("start", 0, 8, 0))
