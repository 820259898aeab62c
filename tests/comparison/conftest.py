import pytest
from comparison.editions import film, music, write


@pytest.fixture(scope="package")
def masters(tmp_path_factory):
    return tmp_path_factory.mktemp("masters")


@pytest.fixture(scope="package")
def mute(masters):
    return write(masters / "mute.mkv", film(), crf=16)


@pytest.fixture(scope="package")
def song(masters):
    return write(masters / "song.flac", sound=music())


@pytest.fixture(scope="package")
def master(masters):
    return write(masters / "master.mkv", film(), music(), crf=16)
