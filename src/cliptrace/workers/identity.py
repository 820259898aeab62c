"""What decides a score, so that all processes of a cluster can be held to the same."""

import hashlib
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cliptrace.core.errors import ClusterError

LIBRARIES = "av", "llvmlite", "numba", "numpy", "opencv-python-headless", "scipy"
"""Those that decode or compute. Another version can round differently, and so move a score."""


def describe(package: Path) -> dict[str, str]:
    """A digest of the code and the shipped models, and the libraries' versions."""
    digest = hashlib.sha256()
    files = *package.rglob("*.py"), *package.glob("data/*.npz")
    for name in sorted(path.relative_to(package).as_posix() for path in files):
        content = (package / name).read_bytes()
        if name.endswith(".py"):
            content = content.replace(b"\r\n", b"\n")  # Git may change these on checkout
        digest.update(f"{name} {len(content)} ".encode() + content)
    versions = {
        name: next((found.version for found in metadata.distributions(name=name)), "none")
        for name in LIBRARIES
    }
    return {"cliptrace code": digest.hexdigest()[:16], **versions}


OWN = describe(Path(__file__).parents[1])
"""Taken on import, since an upgrade changes the files but not a running process."""


def require(expected: Mapping[str, str], found: Any, worker: str) -> None:
    """`found` is the worker's `OWN`, or the error of asking for it."""
    if found == expected:
        return
    if isinstance(found, Mapping):
        differing = [name for name in expected if found.get(name) != expected[name]] or [*expected]
        cause = ", ".join(f"{n} {found.get(n)} rather than {expected[n]}" for n in differing)
    else:
        cause = f"other cliptrace code, or none ({found})"
    raise ClusterError(
        f"worker {worker} has {cause}, so its results could differ; "
        "install the same versions on every machine, and restart the workers"
    )


def ask(client: Any, workers: Iterable[str]) -> Any:
    """Each worker's `OWN`, by a call that it understands whatever it has installed."""
    return client.run(resolve_name, f"{__name__}:OWN", workers=list(workers), on_error="return")
