"""A whole search of made-up files. If that fails, no input is to blame for a failure."""

import sys
import wave
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from cliptrace.core.options import Options
from cliptrace.jobs.add import fingerprint
from cliptrace.jobs.search import search
from cliptrace.store.catalog import Catalog
from cliptrace.store.writer import NewReference, Writer

SECONDS, RATE = 3, 8000
FPS, WIDTH, HEIGHT, TILE = 5, 320, 176, 16


def check(scratch: str, job: str) -> None:
    """Print the cause of a failure, and exit with 1. `job` is the one that failed, if any."""
    try:
        if job:
            resolve_name(job)
        if scratch:
            _add_and_search(Path(scratch))
    except Exception as error:
        print(ascii(f"{type(error).__name__}: {error}")[1:-1])
        sys.exit(1)


def _add_and_search(scratch: Path) -> None:
    folder, paths = scratch / "index", _make_media(scratch)
    with Writer(Catalog(folder, create=True)) as writer:
        for path in paths:
            new = fingerprint(path, folder, writer.incoming, ("default",))
            assert isinstance(new, NewReference)
            writer.add(new)
    for path in paths:
        search(path, path, folder, Options())


def _make_media(folder: Path) -> list[str]:
    """In formats that need no encoder, since reading does not need one either."""
    rng = np.random.default_rng(0)
    sound, picture = folder / "sound.wav", folder / "picture.y4m"
    with wave.open(str(sound), "wb") as file:
        file.setparams((1, 1, RATE, 0, "NONE", ""))
        file.writeframes(rng.bytes(SECONDS * RATE))
    tiles = rng.integers(256, size=(SECONDS * FPS, HEIGHT // TILE, WIDTH // TILE), dtype=np.uint8)
    frames = (b"FRAME\n" + frame.tobytes() for frame in tiles.repeat(TILE, 1).repeat(TILE, 2))
    picture.write_bytes(
        f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F{FPS}:1 Cmono\n".encode() + b"".join(frames)
    )
    return [str(sound), str(picture)]
