"""How much a server takes on and keeps."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    """Past the first two, requests are refused. Past the others, the oldest results are dropped."""

    upload_bytes: int = 4000 * 10**6
    queue: int = 32
    """Jobs that are being uploaded, waiting or running."""
    keep_hours: float = 24.0
    keep_jobs: int = 500
    keep_uploads: int = 4
    """Searched files may take this many times `upload_bytes` together."""
    stall_s: float = 60.0
    """An upload that sends nothing for this long is given up."""
