"""Compiled kernels on disk, each filed under a digest of all that went into it.

Numba's own cache does not serve. It misses a change to a constant or a kernel in another file,
fails where it cannot write or finds a damaged file, and takes 0.3 s to set up a compiler that
loading does not need.
"""

import hashlib
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite  # type: ignore[import-untyped]
import numba
import numpy as np
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.misc.appdirs import AppDirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE = __name__.partition(".")[0]
_TOOLS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__


class KernelCache(NullCache):
    """One kernel's machine code. Whatever cannot be read is compiled again."""

    def __init__(self, function: Any, options: object) -> None:
        self._function, self._options = function, options

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context.codegen())
        for folder in folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    rtsys.initialize(target_context)
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # it holds addresses in this process
            return
        name = self._file_name(sig, cres.codegen)
        payload = serialize.dumps(cres._reduce())  # type: ignore[no-untyped-call]
        for folder in folders():
            draft = folder / uuid.uuid4().hex
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / name)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        machine = codegen.magic_tuple(), vars(config)["BOUNDSCHECK"]
        inputs = code_digest(self._function), str(signature), self._options, machine, _TOOLS
        return f"{self._function.__name__}-{_digest(inputs)[:32]}.kernel"


def folders() -> Iterator[Path]:
    """Where kernels are looked for. They are saved in the first that can be written."""
    if chosen := vars(config)["CACHE_DIR"]:
        yield Path(chosen, _PACKAGE)
    yield Path(__file__).with_name("__pycache__") / "kernels"
    # For a user with no home, the "~" stays as it is.
    if (home := Path(AppDirs(_PACKAGE, False).user_cache_dir)).is_absolute():  # type: ignore[no-untyped-call]
        yield home
    with suppress(OSError):
        user = os.getuid() if sys.platform != "win32" else 0  # there, the folder is the user's own
        temporary = Path(tempfile.gettempdir(), f"{_PACKAGE}-kernels-{user}")
        temporary.mkdir(0o700, exist_ok=True)
        status = temporary.lstat()
        # Whoever can write a kernel can run code as this user.
        if sys.platform == "win32" or (status.st_uid == user and not status.st_mode & 0o077):
            yield temporary


@cache
def code_digest(function: FunctionType) -> str:
    """Changes with a function's code, and with the constants and functions that it uses."""
    codes = list(_codes(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    bodies = [
        (code.co_code, code.co_names, [c for c in code.co_consts if not isinstance(c, CodeType)])
        for code in codes
    ]
    used = _used(function.__globals__, names)
    return _digest(
        (function.__module__, function.__qualname__, function.__defaults__, bodies, used)
    )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _used(namespace: dict[str, Any], names: list[str]) -> list[object]:
    return [(name, _described(namespace[name], names)) for name in names if name in namespace]


def _described(value: Any, names: list[str]) -> object:
    """A value that a kernel names. Of a module, only the parts that it names."""
    if isinstance(value, ModuleType):
        return _used(vars(value), names) if value.__name__.startswith(_PACKAGE) else value.__name__
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), [_described(item, names) for item in value]
    inner = getattr(value, "__wrapped__", value)  # of a kernel or an intrinsic
    return code_digest(inner) if isinstance(inner, FunctionType) else value


def _digest(inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()
