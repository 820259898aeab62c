"""Fixtures for tests of the index. They are built once, and copied for tests that change them."""

import shutil
import signal

import pytest
from kit import InlinePool, excerpt, inline_index

from cliptrace import index, synthetic

# Under nohup or in the background these are ignored, and commands that tests start inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """A folder with film.mkv (seed 1), song.wav (seed 2) and mute.mkv (seed 3), 8 s each."""
    folder = tmp_path_factory.mktemp("originals")
    synthetic.write_clip(folder / "film.mkv", 1, 8, fps=10)
    excerpt(folder / "song.wav", 2, 0, 8)
    synthetic.write_clip(folder / "mute.mkv", 3, 8, sound=False, fps=10)
    return folder


@pytest.fixture(scope="session")
def built_index(tmp_path_factory, originals):
    with inline_index(tmp_path_factory.mktemp("built") / "index") as built:
        built.add(originals)
    return built.path


@pytest.fixture
def stocked(tmp_path, built_index):
    """An index of `originals` that the test may change. Its jobs run in this process."""
    with inline_index(shutil.copytree(built_index, tmp_path / "stocked")) as copy:
        yield copy


@pytest.fixture
def fresh(tmp_path):
    """An index that does not exist yet. Its jobs run in this process."""
    with inline_index(tmp_path / "fresh") as new:
        yield new


@pytest.fixture
def no_workers(monkeypatch):
    """Every Index, such as a command's, runs its jobs in this process."""
    monkeypatch.setattr(index, "Pool", InlinePool)
