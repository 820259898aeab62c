"""The end of a fingerprint file, which describes it: a zlib stream of JSON, then its length."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cliptrace.core.errors import DamageError
from cliptrace.files.durable import reading, sync, written

type Trailer = Mapping[str, Any]


def write_trailer(path: Path, trailer: Trailer) -> None:
    packed = zlib.compress(json.dumps(trailer).encode())
    with written(path, "ab") as file:
        file.write(packed + len(packed).to_bytes(4, "little"))
        sync(file)


def read_trailer(path: Path) -> Trailer:
    try:
        with reading(path), path.open("rb") as file:
            end = file.seek(-4, os.SEEK_END)
            size = int.from_bytes(file.read(), "little")
            file.seek(end - size)
            trailer: Trailer = json.loads(zlib.decompress(file.read(size)))
    except FileNotFoundError, PermissionError:
        raise
    except (OSError, zlib.error) as error:
        raise DamageError(path) from error
    return trailer
