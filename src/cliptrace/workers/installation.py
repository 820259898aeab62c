"""Telling a fault of the installation from a fault of the input."""

import os
import subprocess
import sys
import traceback
from typing import Any

from cliptrace.core.errors import InstallationError

SELF_CHECK = "cliptrace.jobs.selfcheck"
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    # Otherwise glibc hands every large array back to the system, and pays again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
# A failure to start is silent here, and is told once, from the self-check.
_START = """import sys
try:
    from {} import {} as main
except Exception as error:
    if len(sys.argv) > 1:
        print(type(error).__name__ + ":", error)
    sys.exit(1)
main(*sys.argv[1:])
"""
# No input has a part in compiling a kernel or loading a shipped model.
_INPUT_FREE = "numba.core.dispatcher", "cliptrace.data"


def broken(cause: str) -> InstallationError:
    summary = " ".join(cause.split())[:300]
    return InstallationError(
        f"cliptrace does not work as it is installed here ({summary}). No input is at fault; "
        "reinstall it in a new virtual environment"
    )


def evident_fault(error: Exception) -> InstallationError | None:
    """The installation's fault, if the error's kind or origin shows it to be one."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, ImportError) or any(
        frame.f_code.co_name == "<module>" or frame.f_globals.get("__name__") in _INPUT_FREE
        for frame in frames
    ):
        return broken(f"{type(error).__name__}: {error}")
    return None


def start(module: str, function: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Call a function in a new Python that imports what this one does, with pipes to it."""
    search_path = os.pathsep.join(filter(None, sys.path))
    # In a group of its own, so that Ctrl-C reaches only the parent, which cleans up.
    group: dict[str, Any] = {"process_group": 0}
    if sys.platform == "win32":
        group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _START.format(module, function), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": search_path},
            **group,
        )
    except OSError as error:
        raise InstallationError(f"cannot start a worker process: {error}") from error
