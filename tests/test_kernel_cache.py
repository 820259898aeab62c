"""Kernels are compiled once, and again whenever the stored code is damaged or out of date."""

import os
import pkgutil
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest
from kit import flip
from numba.core.dispatcher import Dispatcher

import cliptrace
from cliptrace.core import kernel_cache
from cliptrace.core.jit import kernel

SOURCE = """
@kernel
def inner(x):
    return x * GAIN + TABLE[0]

@kernel
def outer(x):
    return inner(x) + other.BIAS + SETTINGS.shift
"""


class Settings(NamedTuple):
    shift: int


def fresh_kernel(gain=2, entry=0, bias=0, shift=0, source=SOURCE):
    """As a new process would define it."""
    other = ModuleType("cliptrace.other")
    other.BIAS = bias
    names = {"__name__": "cliptrace", "kernel": kernel, "other": other, "GAIN": gain}
    exec(source, names := names | {"TABLE": np.array([entry]), "SETTINGS": Settings(shift)})
    return names["outer"]


def was_loaded(compiled):
    return not compiled._cache_misses


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "folders", lambda: [tmp_path])
    assert fresh_kernel()(10) == 20
    return tmp_path


def test_a_kernel_is_compiled_once(folder):
    assert (again := fresh_kernel())(10) == 20
    assert was_loaded(again)
    assert again(0.25) == 0.5


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"gain": 3}, 30),
        ({"entry": 1}, 21),
        ({"bias": 2}, 22),
        ({"shift": 3}, 23),
        ({"source": SOURCE.replace("x * GAIN", "x - GAIN")}, 8),
    ],
)
def test_no_change_leaves_a_stale_kernel(folder, change, expected):
    assert fresh_kernel(**change)(10) == expected


@pytest.mark.parametrize("damage", [flip, lambda path: path.write_bytes(b"")])
def test_a_damaged_cache_is_rebuilt(folder, damage):
    for path in folder.iterdir():
        damage(path)
    assert (first := fresh_kernel())(10) == (second := fresh_kernel())(10) == 20
    assert (was_loaded(first), was_loaded(second)) == (False, True)


def test_folders_that_cannot_be_written_are_passed_over(tmp_path, monkeypatch):
    (blocked := tmp_path / "file").touch()
    monkeypatch.setattr(kernel_cache, "folders", lambda: [blocked / "kernels"])
    assert fresh_kernel()(10) == 20
    monkeypatch.setattr(kernel_cache, "folders", lambda: [blocked / "kernels", tmp_path / "open"])
    assert fresh_kernel()(10) == (again := fresh_kernel())(10) == 20
    assert was_loaded(again)


@pytest.mark.skipif(os.name != "posix", reason="needs modes of files")
def test_a_temporary_folder_that_others_can_write_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    *_, temporary = kernel_cache.folders()
    assert temporary.parent == tmp_path
    temporary.chmod(0o777)
    assert temporary not in kernel_cache.folders()


def test_no_digest_depends_on_an_address(monkeypatch):
    """Such a kernel would be compiled again by every process."""
    seen = []
    monkeypatch.setattr(kernel_cache, "_digest", lambda inputs: seen.append(repr(inputs)) or "")
    kernel_cache.code_digest.cache_clear()
    for found in pkgutil.walk_packages(cliptrace.__path__, "cliptrace."):
        if "@kernel" in Path(find_spec(found.name).origin).read_text():
            for value in vars(import_module(found.name)).values():
                if isinstance(value, Dispatcher):
                    kernel_cache.code_digest(value.py_func)
    kernel_cache.code_digest.cache_clear()
    assert len(seen) > 50
    assert not [text for text in seen if " at 0x" in text]
