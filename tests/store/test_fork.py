"""An index that was in use when its process forked. Each case is a program of its own."""

import subprocess
import sys

import pytest
from kit import excerpt

START = """
import os, signal, sys, threading
from cliptrace import Index
signal.alarm(300)  # only keeps a broken test from hanging
folder, song, other = sys.argv[1:]
index = Index(folder, jobs=1)

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(300)
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

def tag():
    index.annotate(index.references(), tags={"by": "child"})
"""
PROGRAMS = {
    "after a search": """
expected, workers = index.search(song), set(index._pool._all)
def work():
    assert index.search(song) == expected != []
    tag()
    index.close()
in_child(work)
assert [match.tags for match in index.search(song)] == [{"by": "child"}]
assert index._pool._all == workers
""",
    "in the middle of a batch": """
adding = index.add_each([song, other])
next(adding)
in_child(lambda: (tag(), adding.close()))
assert [outcome.status for outcome in adding] == ["added"]
assert index.verify().problems == ()
""",
    "while a thread reads": """
reading, forking, catalog = threading.Event(), threading.Event(), index._catalog()
def read():
    with index._locks[os.getpid()], catalog.transaction():
        catalog.references()
        reading.set()
        forking.wait()
threading.Thread(target=read).start()
reading.wait()
os.register_at_fork(before=forking.set)
in_child(tag)
assert [reference.tags for reference in index.references()] == [{"by": "child"}] * 3
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_parent_and_child_both_go_on(stocked, originals, tmp_path, name):
    arguments = stocked.path, originals / "song.wav", excerpt(tmp_path / "other.wav", 7, 0, 3)
    program = f"{START}{PROGRAMS[name]}index.close()"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
