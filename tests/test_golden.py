"""Today's code against what release 0.1.0 stored, as `fixtures/golden/record.py` recorded it.

A failure here means that users' indexes would stop matching. Do not record anew. A changed
fingerprint is a new, optional kind, and changed words need a new version of their kind.

CPUs and libraries round differently, which moves a few peaks and flips a few bits. The tolerances
allow for that, and the last tests show that they let no real change through.
"""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kit import inline_index

from cliptrace import methods
from cliptrace.matching import votes
from cliptrace.methods import default
from cliptrace.methods.default import audio, video
from cliptrace.methods.default.audio import peaks, words
from cliptrace.methods.default.audio.propose import PairProposer, TripletProposer
from cliptrace.methods.default.video.propose import KeypointProposer
from cliptrace.store import format1, kinds
from cliptrace.store.fingerprints import FingerprintFile

GOLDEN = Path(__file__).parent / "fixtures/golden"
FILM = "/media/film.mkv"
SCORES = json.loads((GOLDEN / "scores.json").read_text())
KINDS = {kind.name: kind for kind in methods.kinds(methods.METHODS)}
WORD_KINDS = {each.name: each for each in methods.word_kinds(methods.METHODS)}
RECORDED = format1.constants()


def rows_in(paths, kind):
    """The film's rows, from the one file among these that holds them."""
    files = (FingerprintFile(path) for path in paths if path.suffix == f".{kind.name}")
    (file,) = (file for file in files if file.trailer["path"].endswith("film.mkv"))
    assert file.trailer["version"] == kind.version
    return np.concatenate([file.chunk(number, kind.dtype) for number in range(file.chunks)])


def golden_rows(kind):
    return rows_in(GOLDEN.glob("*/prints/*"), kind)


def near(old, new, **slacks):
    """Shape (old, new): whether two rows are of one frame, and close in these fields."""
    close = old["frame"][:, None] == new["frame"]
    for name, slack in slacks.items():
        apart = abs(old[name].astype(np.float64)[:, None] - new[name])
        close &= apart.reshape(*close.shape, -1).max(axis=2) <= slack
    return close


def bits(old, new, name):
    return np.bitwise_count(old[name][:, None] ^ new[name])


def same_audio_words(old, new):
    """A frame's words come in order of time."""
    return np.diag(np.diag(near(old, new, mfcc=0, plp=0, concatenated=0)))


# When two rows are the same, and the share of each side's rows that must have such a twin.
TWINS = {
    "peaks": (lambda old, new: near(old, new, frequency=0, tier=0), 0.97),
    "thumbnails": (lambda old, new: near(old, new, pixels=2), 1.0),
    "keypoints": (
        lambda old, new: (
            near(old, new, x=1, y=1, size=2, angle=3, aspect=0) & (bits(old, new, "code") <= 4)
        ),
        0.9,
    ),
    "crim-cepstra": (
        lambda old, new: near(old, new, level=0.07, cepstra=0.02) & (bits(old, new, "word") == 0),
        0.99,
    ),
    "crim-grid": (lambda old, new: near(old, new, grid=2 * 256), 1.0),
    "audio-words": (same_audio_words, 0.97),
    "visual-words": (
        lambda old, new: (
            near(old, new, place=0.002, axis=0.002, word=0) & (bits(old, new, "signature") <= 8)
        ),
        0.8,
    ),
}


def check_rows(index, name):
    kind, (twins, least) = KINDS[name], TWINS[name]
    close = twins(golden_rows(kind), rows_in(index.path.glob("prints/*"), kind))
    assert min(close.any(axis=0).mean(), close.any(axis=1).mean()) >= least


def check_words(word_kind):
    with np.load(GOLDEN / "words.npz") as arrays:
        old = [arrays[f"{word_kind.name} {part}"] for part in ("keys", "frames", "payload")]
    new = word_kind.words(golden_rows(word_kind.kind))
    # A weight may be rounded the other way. Any other payload must be exact.
    shift = 6 * word_kind.name.startswith("audio-words")
    old, new = (
        Counter(zip(keys, frames, *[payload >> shift][: len(payload)], strict=True))
        for keys, frames, payload in (old, new)
    )
    assert (old & new).total() >= 0.99 * max(old.total(), new.total()) > 0


# Each one's medium and query, which holds seconds 2 to 9 of the film at this speed.
PROPOSERS = {
    "pairs": (PairProposer, audio, "query.mkv", 1.0),
    "triplets": (TripletProposer, audio, "faster.flac", 1.08),
    "codes": (KeypointProposer, video, "query.mkv", 1.0),
}


def check_proposer(index, name, monkeypatch):
    """Its score is the height of its Hough peak, which no later stage has touched."""
    proposer, medium, query, speed = PROPOSERS[name]
    heights, proposals, strongest = [0], [], votes.strongest

    def watched(*args):
        found = strongest(*args)
        heights.extend(found.heights.tolist())
        return found

    class Watched(proposer):
        def propose(self, effort):
            for proposal in super().propose(effort):
                proposals.append(proposal)
                yield proposal

    # Pairs stay in the method, since their number tells the other proposer the index's size.
    detector = medium.detector(Watched)
    detector = replace(detector, word_kinds=medium.detector(*medium.PROPOSERS).word_kinds)
    monkeypatch.setattr(default, "METHOD", default.method(detector))
    monkeypatch.setattr(votes, "strongest", watched)
    matches = index.search(GOLDEN / query)
    assert max(heights) >= 0.9 * SCORES["proposers"][name]
    alignment, rate = proposals[0].alignment, detector.kinds[0].rate
    assert alignment.to_reference(3 * rate) / rate == pytest.approx(2 + 3 * speed, abs=0.5)
    assert {match.reference for match in matches} == {FILM}


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    with inline_index(tmp_path_factory.mktemp("today") / "index") as index:
        index.add(GOLDEN / "film.mkv", methods=["default", "crim", "words"])
    return index


@pytest.fixture
def released(tmp_path):
    with inline_index(shutil.copytree(GOLDEN / "default", tmp_path / "index")) as index:
        yield index


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    """Its catalog is rebuilt, which takes the very models that made the fingerprints."""
    folder = shutil.copytree(GOLDEN / "papers", tmp_path_factory.mktemp("papers") / "index")
    (folder / "lock").touch()
    with inline_index(folder) as index:
        report = index.verify(repair=True)
        assert (report.references, report.lost) == (2, ())
        yield index


def test_every_kind_that_a_search_needs_was_stored_by_the_first_release():
    needed = {kind.key for kind in KINDS.values() if not kind.optional}
    assert needed == {(name, 1) for name in TWINS} == {(name, 1) for name in RECORDED["kinds"]}


@pytest.mark.parametrize("name", RECORDED["kinds"])
def test_the_settings_of_each_kind(name):
    settings = json.loads(kinds.settings_of(KINDS[name]))
    assert {key: settings.get(key) for key in RECORDED["kinds"][name]} == RECORDED["kinds"][name]


@pytest.mark.parametrize("name", TWINS)
def test_the_rows_of_each_kind(today, name):
    check_rows(today, name)


@pytest.mark.parametrize("name", RECORDED["word_kinds"])
def test_the_words_of_each_kind(name):
    """They come from the stored rows, so that nothing of decoding or extraction is in the way."""
    settings = json.loads(kinds.word_settings_of(WORD_KINDS[name]))
    assert (WORD_KINDS[name].version, settings) == (1, RECORDED["word_kinds"][name])
    check_words(WORD_KINDS[name])


@pytest.mark.parametrize("name", PROPOSERS)
def test_the_score_of_each_proposer_alone(released, name, monkeypatch):
    check_proposer(released, name, monkeypatch)


@pytest.mark.parametrize("method", SCORES["methods"])
def test_the_score_of_each_method_of_the_papers(papers, method):
    matches = papers.search(GOLDEN / "query.mkv", method=method, weak=True)
    best = max(match.score for match in matches if match.reference == FILM)
    assert best == pytest.approx(SCORES["methods"][method], rel=0.1)


@pytest.mark.parametrize("name", ["pairs", "triplets"])
def test_scrambled_words_would_fail(released, name, monkeypatch):
    """They are scrambled alike for references and queries, so a new index would still work."""

    def scrambled(*args):
        keys, *rest = real(*args)
        return keys ^ 1, *rest

    real = getattr(words, f"_{name}")
    monkeypatch.setattr(words, f"_{name}", scrambled)
    with pytest.raises(AssertionError):
        check_words(WORD_KINDS[name])
    with pytest.raises(AssertionError):
        check_proposer(released, name, monkeypatch)


@pytest.mark.parametrize("window", [np.hamming, np.blackman, np.bartlett])
def test_another_fft_window_would_fail(fresh, monkeypatch, window):
    monkeypatch.setattr(peaks, "_WINDOW", window(len(peaks._WINDOW) + 1)[:-1].astype(np.float32))
    monkeypatch.setattr(default, "METHOD", default.method(audio.detector(*audio.PROPOSERS)))
    fresh.add(GOLDEN / "film.mkv")
    with pytest.raises(AssertionError):
        check_rows(fresh, "peaks")
