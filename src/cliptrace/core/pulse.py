"""How a job tells the watcher of its process that it is getting on."""

from dataclasses import dataclass


@dataclass(slots=True)
class Pulse:
    """How the job in this process is doing. The job sets the fields; a watcher reads them."""

    share: float | None = None
    """How much of the file is done, from 0 to 1."""
    waited_s: float | None = None
    """Set to 0 on calling a decoder and to None on its return. The watcher counts it up."""


PULSE = Pulse()
