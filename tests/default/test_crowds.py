"""Material that more references share than one round of a search has room for."""

import numpy as np
import pytest
from kit import inline_index, names

from cliptrace import IncompleteWarning, Options, synthetic
from cliptrace.jobs import recall
from cliptrace.matching import crowds
from cliptrace.media.encode import write_media
from cliptrace.methods.default.audio import propose as sound_proposals
from cliptrace.methods.default.video import propose as picture_proposals
from cliptrace.monitor import Monitor

RATE, FPS, SIZE, EPISODES = 8000, 10, (160, 90), 48


def twins(first, count):
    """Files with the same media and other bytes."""
    for number in range(count):
        box = b"\0\0\0\x0cfree" + number.to_bytes(4)
        first.with_stem(f"episode{number}").write_bytes(first.read_bytes() + box)
    first.unlink()


def clip(path, *seeds):
    sound = np.concatenate([synthetic.music(seed, 5, RATE) for seed in seeds])
    frames = [frame for seed in seeds for frame in synthetic.frames(seed, 5, FPS, SIZE)]
    return write_media(path, sound=sound, frames=frames, rate=RATE, fps=FPS)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowds")
    (folder / "refs").mkdir()
    twins(clip(folder / "refs/jingle.mov", 1), EPISODES)
    clip(folder / "refs/other.mov", 2)
    with inline_index(folder / "index") as index:
        index.add(folder / "refs", methods=["default", "energy-difference", "words"])
        yield index, clip(folder / "query.mkv", 3, 1, 2)


@pytest.mark.parametrize("media", ["audio", "video"])
@pytest.mark.parametrize(
    "limits", [{"hough_peaks": 10}, {"budget": 30, "pair_budget": 1, "triplet_budget": 0}], ids=str
)
def test_every_reference_is_found(series, monkeypatch, media, limits):
    for module in sound_proposals, picture_proposals:
        own = {name: value for name, value in limits.items() if name in module.VOTING._fields}
        monkeypatch.setattr(module, "VOTING", module.VOTING._replace(**own))
    index, query = series
    (outcome,) = index.search_each(query, media=media)
    assert names(outcome.matches) == names(index.references())
    assert not outcome.incomplete


def test_a_crowd_past_the_limit_is_told(series, monkeypatch):
    monkeypatch.setattr(crowds, "CROWDS", crowds.CROWDS._replace(most=20))
    index, query = series
    with pytest.warns(IncompleteWarning, match="query.mkv: incomplete"):
        index.search(query, media="audio")
    assert list(Monitor(query, index.path, media="audio"))[-1].incomplete
    episode = index.references()[0]
    assert recall.search("", episode, index.path, Options(media="audio")).incomplete


@pytest.mark.parametrize("method", ["energy-difference", "audio-words", "visual-words"])
def test_the_papers_short_lists_say_when_they_are_full(series, method):
    index, query = series
    shared, own = index.search_each([query, query.with_name("refs") / "other.mov"], method=method)
    assert (bool(shared.incomplete), bool(own.incomplete)) == (True, False)


def test_the_largest_number_at_one_moment():
    verified = crowds.Verified()
    for number, span in enumerate([(0, 10), (5, 20), (8, 9), (15, 30), (40, 50)]):
        verified.add(number, *span)
    verified.add(0, 1, 9)
    assert (len(verified), verified.crowd()) == (5, 3)
