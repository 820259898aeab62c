"""Each method from files to matches. Searches run in this process, which compiles kernels once."""

import cv2
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from cliptrace import Index, Options, UsageError, methods, synthetic, training
from cliptrace.cli.train import train
from cliptrace.evaluation import Copy, Truth
from cliptrace.jobs import search as searching
from cliptrace.jobs.views import snapshot
from cliptrace.media.encode import write_media
from cliptrace.methods.papers.crim import exhaustive
from cliptrace.methods.papers.words import audio as words_audio
from cliptrace.methods.papers.words import bags

RATE, FPS, SIZE = 8000, 12.5, (240, 136)
NAMES = [name for name in methods.METHODS if name != "default"]


def sound(seed, start, end):
    return synthetic.music(seed, end, RATE)[round(start * RATE) :]


def pictures(seed, start, end):
    return list(synthetic.frames(seed, end, FPS, SIZE))[round(start * FPS) :]


def write(path, *parts):
    """Join excerpts, each given as (seed, start, end)."""
    frames = [frame for part in parts for frame in pictures(*part)]
    samples = np.concatenate([sound(*part) for part in parts])
    return write_media(path, sound=samples, frames=frames, rate=RATE, fps=FPS)


def search(index, path, method, **options):
    return searching.search(
        str(path), path.stem, index.path, Options(method=method, **options)
    ).matches


def places(matches):
    return np.array([(*match.query_span, match.reference_span.start) for match in matches])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    (folder / "refs").mkdir()
    for seed in 1, 2:
        write(folder / f"refs/{seed}.mkv", (seed, 0, 20))
    write(folder / "copies.mkv", (1, 4, 12), (9, 0, 4), (2, 10, 18), (1, 4, 12))
    write(folder / "none.mkv", (8, 0, 8))
    blank = [np.zeros_like(pictures(1, 0, 1)[0])] * 30
    for path in folder / "refs/blank.mkv", folder / "blank.mkv":
        write_media(path, sound=np.zeros(2 * RATE), frames=blank, rate=RATE, fps=FPS)
    return folder


@pytest.fixture(scope="module")
def index(folder):
    with Index(folder / "index", jobs=1) as index:
        index.add(folder / "refs", methods=NAMES)
        yield index


@pytest.mark.parametrize("method", NAMES)
def test_every_copy_is_reported_even_a_repeated_one(index, folder, method):
    matches = search(index, folder / "copies.mkv", method)
    assert [m.reference[-5:] for m in matches] == ["1.mkv", "2.mkv", "1.mkv"]
    expected = np.array([(0, 8, 4), (12, 20, 10), (20, 28, 4)])
    # Bags last a second, and a single vocabulary also confuses the music next to a copy with it.
    slack_s = 4 if method.startswith("audio-words-") else 1.5 if "words" in method else 0.5
    assert places(matches) == pytest.approx(expected, abs=slack_s)
    offsets = [m.reference_span.start - m.query_span.start for m in matches]
    assert offsets == pytest.approx([4, -2, -16], abs=0.75)
    media = "+".join(sorted({d.medium for d in methods.load(method).detectors}))
    assert {m.media for m in matches} == {media}


@pytest.mark.parametrize("method", NAMES)
def test_unrelated_and_blank_queries_find_nothing(index, folder, method):
    assert search(index, folder / "none.mkv", method) == ()
    assert search(index, folder / "blank.mkv", method, weak=True) == ()


@pytest.mark.parametrize("method", ["crim-audio-gaussianised", "energy-difference", "audio-words"])
def test_a_copy_across_windows_and_pieces_is_one_match(index, tmp_path, method, monkeypatch):
    monkeypatch.setattr(exhaustive, "PIECE_S", 7)
    monkeypatch.setattr(exhaustive, "SHARD_S", 14)
    monkeypatch.setattr(bags, "WINDOW_S", 5)
    samples = np.concatenate([sound(7, 0, 26), sound(2, 2, 19), np.zeros(30 * RATE)])
    matches = search(index, write_media(tmp_path / "long.flac", sound=samples, rate=RATE), method)
    assert places(matches) == pytest.approx(np.array([(26, 43, 2)]), abs=1)


def test_a_mirrored_inset_is_found_and_described(index, tmp_path):
    frames = pictures(9, 0, 8)
    for frame, inset in zip(frames, pictures(2, 4, 12), strict=True):
        frame[:54, -96:] = cv2.resize(inset, (96, 54), interpolation=cv2.INTER_AREA)[:, ::-1]
    query = write_media(tmp_path / "inset.mkv", frames=frames, fps=FPS)
    (match,) = search(index, query, "crim-video")
    assert match.edits.mirrored
    assert np.array(match.edits.corners) == pytest.approx(
        np.array([(1, 0), (0.6, 0), (0.6, 0.4), (1, 0.4)])
    )


def test_variants_share_fingerprints_and_others_say_how_to_add_theirs(folder, tmp_path):
    with Index(tmp_path / "index", jobs=1) as index:
        index.add(folder / "refs/1.mkv", methods=["crim-audio-mfcc"])
        assert len(search(index, folder / "copies.mkv", "energy-difference")) == 2
        with pytest.raises(UsageError, match=r"cliptrace add .* --method audio-words"):
            search(index, folder / "copies.mkv", "audio-words")


def run_train(*arguments):
    app = typer.Typer()
    app.command()(train)
    return CliRunner().invoke(app, [*map(str, arguments), "--jobs", "1"], catch_exceptions=False)


def test_a_trained_vocabulary_serves_its_index(folder, tmp_path):
    material = write_media(tmp_path / "own.flac", sound=sound(5, 0, 110), rate=RATE)
    arguments = material, "--index", tmp_path / "index", "--method", "audio-words"
    assert run_train(*arguments).exit_code == 0
    with Index(tmp_path / "index", jobs=1) as index:
        index.add(folder / "refs", methods=["audio-words"])
        assert len(search(index, folder / "copies.mkv", "audio-words")) == 3
    own = snapshot(index.path, (words_audio.WORDS,), ()).model(words_audio.WORDS)
    assert not np.array_equal(own["mfcc"], words_audio.WORDS.shipped_model()["mfcc"])
    with pytest.raises(UsageError, match="use a new index"):
        run_train(*arguments)


@pytest.mark.parametrize(
    ("method", "message"), [("visual-words", "too little video"), ("crim", "has no vocabulary")]
)
def test_training_that_cannot_work_leaves_no_index(folder, tmp_path, method, message):
    with pytest.raises(UsageError, match=message):
        run_train(folder / "none.mkv", "--index", tmp_path / "index", "--method", method)
    assert not (tmp_path / "index").exists()


def test_fitted_weights_separate_copies_from_the_rest(index, folder):
    truth = folder / "truth.csv"
    truth.write_text(
        "query_id,ref_id,query_start,query_end,ref_start,ref_end\n"
        "copies,1,0,8,4,12\ncopies,2,12,20,10,18\ncopies,1,20,28,4,12\nnone,,,,,\n"
    )
    queries = folder / "copies.mkv", folder / "none.mkv"
    printed = run_train(*queries, "--index", index.path, "--truth", truth).stdout
    weights = tuple(map(float, printed.split()[-3:]))
    options = {"fusion": "logistic", "fusion_weights": weights}
    assert [len(search(index, query, "words", **options)) for query in queries] == [3, 0]


def test_a_truth_about_other_files_is_refused(index, folder):
    matches = search(index, folder / "copies.mkv", "audio-words")
    truth = Truth([Copy("other", "1", matches[0].query_span, matches[0].reference_span)])
    with pytest.raises(UsageError, match="0 are true copies"):
        training.fit_fusion(matches, truth)
