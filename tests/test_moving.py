"""Moving spare files aside and back. The files hold a few bytes, since nothing decodes them."""

import errno
import itertools
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

from cliptrace import Duplicates, Reference, StoreError, UsageError
from cliptrace.duplicates import File, Group, move_aside, put_back, record
from cliptrace.files import relocating
from cliptrace.files.inputs import content_hash

CONTENTS = {"keep.mp4": b"best", "a/x.mp4": b"worse", "b/x\n\udcff.mp4": b"worst"}
FIXTURE = Path(__file__).parent / "fixtures/moves-1"


def collection(folder, contents=CONTENTS):
    files = {}
    for name, content in contents.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o640)
        os.utime(path, (1e9, 1e9))
        facts = (
            content_hash(path),
            (str(path),),
            len(content),
            1.0,
            ("audio",),
            0,
            0,
            (),
            (),
            {},
            (),
        )
        files[str(path)] = File(Reference(0, *facts), online=True)
    keep, *spare = files
    return Duplicates((Group(keep, "", tuple(spare), (), 10, 0),), (), files=files)


def tree(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and "cliptrace-moves" not in p.name)
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths}


def problems(moves):
    return [move.problem for move in moves if move.problem]


@pytest.fixture(params=["one disk", "two disks", "no links", "two disks with no links"])
def disks(request, monkeypatch):
    """How the folders `archive` and `aside` lie."""

    def refusing(call, always):
        def refuse(source, target, **options):
            if "two" in request.param and ("/aside/" in str(source)) != ("/aside/" in str(target)):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            if always:
                raise OSError(errno.EPERM, "Operation not permitted")
            return call(source, target, **options)

        return refuse

    monkeypatch.setattr(os, "link", refusing(os.link, "no links" in request.param))
    monkeypatch.setattr(os, "rename", refusing(os.rename, always=False))


@pytest.fixture
def places(tmp_path):
    return collection(tmp_path / "archive"), tmp_path / "archive", tmp_path / "aside"


def test_there_and_back_with_paths_times_and_modes(places, disks):
    found, archive, aside = places
    assert not problems(move_aside(found, aside))
    assert tree(archive) == {"keep.mp4": b"best"}
    assert tree(aside) | tree(archive) == CONTENTS
    assert [move.size for move in put_back(aside)] == [5, 5]
    assert (tree(archive), tree(aside)) == (CONTENTS, {})
    status = (archive / "a/x.mp4").stat()
    assert (status.st_mtime, status.st_mode & 0o777) == (1e9, 0o640)
    assert put_back(aside) == []


def killed(step, work, *arguments):
    """Whether a process that dies before its so-manyth change of the disk was still at work."""
    changes = {"link", "rename", "replace", "unlink", "write", "flush"}
    if not (child := os.fork()):
        steps = itertools.count()

        def watch(_, event, function):
            if event == "c_call" and function.__name__ in changes and next(steps) == step:
                os._exit(9)

        try:
            sys.setprofile(watch)
            work(*arguments)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")  # the child uses none of the other threads
@pytest.mark.parametrize("disks", ["one disk", "two disks"], indirect=True)
@pytest.mark.parametrize("plan", ["move, undo", "move, move again", "undo, undo again"])
def test_a_kill_at_any_step_loses_nothing(tmp_path, disks, plan, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # the machine stays up
    contents = dict(list(CONTENTS.items())[:2])
    for step in itertools.count():
        archive, aside = tmp_path / f"{step}/archive", tmp_path / f"{step}/aside"
        found = collection(archive, contents)
        if plan.startswith("undo"):
            move_aside(found, aside)
            died = killed(step, put_back, aside)
        else:
            died = killed(step, move_aside, found, aside)
        assert contents.items() <= tree(archive).items() | tree(aside).items()
        if plan == "move, move again":
            move_aside(found, aside)
            assert (tree(archive), tree(aside)) == ({"keep.mp4": b"best"}, {"a/x.mp4": b"worse"})
        if (aside / record.NAME).exists():
            assert not problems(put_back(aside))
            assert tree(aside) == {}
        assert tree(archive) == contents
        if not died:
            break
    assert step > 4


@pytest.mark.parametrize(
    ("name", "content", "stay", "problem"),
    [
        ("keep.mp4", b"BEST", 2, "keep.mp4, has changed"),
        ("keep.mp4", None, 2, "keep.mp4, is gone"),
        ("a/x.mp4", b"WORSE", 1, "it has changed"),
    ],
)
def test_both_hashes_are_checked_again(places, name, content, stay, problem):
    found, archive, aside = places
    (archive / name).unlink()
    if content:
        (archive / name).write_bytes(content)
        os.utime(archive / name, (1e9, 1e9))
    assert [problem in each for each in problems(move_aside(found, aside))] == [True] * stay
    assert len(tree(aside)) == 2 - stay


def test_nothing_is_overwritten_either_way(places, disks):
    found, archive, aside = places
    move_aside(found, aside)
    (archive / "a/x.mp4").write_bytes(b"newer")
    assert problems(put_back(aside)) == [f"another file is at {archive / 'a/x.mp4'}"]
    assert tree(archive) == CONTENTS | {"a/x.mp4": b"newer"}
    file = found.files[path := str(archive / "a/x.mp4")]
    found.files[path] = replace(file, reference=replace(file.reference, sha256=content_hash(path)))
    move_aside(found, aside)
    assert (tree(aside)["a/x.mp4"], tree(aside)["2/a/x.mp4"]) == (b"worse", b"newer")


def test_a_link_back_to_the_moved_file_does_not_pass_for_it(places):
    found, archive, aside = places
    move_aside(found, aside)
    (archive / "a/x.mp4").symlink_to(aside / "a/x.mp4")
    assert len(problems(put_back(aside))) == 1
    assert tree(aside) == {"a/x.mp4": b"worse"}


def test_a_file_stays_if_the_kept_one_or_a_link_needs_it(places):
    found, archive, aside = places
    _, linked, _ = found.files
    found.files[linked] = replace(found.files[linked], links=("playlist/x.mp4",))
    (archive / "keep.mp4").unlink()
    (archive / "keep.mp4").symlink_to("b/x\n\udcff.mp4")
    first, second = problems(move_aside(found, aside))
    assert "the link playlist/x.mp4" in first
    assert "the same file" in second


def test_a_copy_that_goes_wrong_leaves_the_file(places, monkeypatch):
    found, archive, aside = places

    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(relocating.shutil, "copyfileobj", lambda a, b, *_: b.write(a.read()[1:]))
    aside.mkdir()
    shutil.copy(FIXTURE / record.NAME, aside)
    assert problems(move_aside(found, aside)) == ["its copy does not have the same hash"] * 2
    assert (tree(archive), tree(aside)) == (CONTENTS, {})


def test_the_folder_must_be_for_this_alone(places):
    found, archive, aside = places
    with pytest.raises(UsageError, match="it holds other files"):
        move_aside(found, archive)
    with pytest.raises(UsageError, match="nothing was moved into"):
        put_back(archive)
    aside.mkdir()
    with FileLock(aside / record.LOCK), pytest.raises(StoreError, match="another run"):
        move_aside(found, aside)
    assert tree(archive) == CONTENTS


@pytest.fixture
def released(tmp_path):
    """A folder with a record of version 1, whose files came from tmp_path/archive."""
    path = shutil.copytree(FIXTURE, tmp_path / "aside") / record.NAME
    path.write_text(path.read_text().replace('"/archive', f'"{tmp_path.as_posix()}/archive'))
    return path


@pytest.mark.parametrize("ending", ["\n", "", '\n{"name": "torn'])
def test_version_1_is_undone(released, tmp_path, ending):
    released.write_text(released.read_text().rstrip() + ending)
    assert not problems(put_back(released.parent))
    assert tree(tmp_path / "archive") == {"cardB/pris\u00e9.txt": b"second take\n"}
    assert put_back(released.parent) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer cliptrace"),
        ('"name": "cardB', '"name": "../cardB', "damaged in line 4"),
        ('{"restored"', "restored", "damaged in line 3"),
    ],
)
def test_a_record_that_cannot_be_trusted_moves_nothing(released, old, new, message):
    released.write_text(released.read_text().replace(old, new))
    with pytest.raises(StoreError, match=message):
        put_back(released.parent)
    assert tree(released.parent) == {"cardB/take.txt": b"second take\n"}
