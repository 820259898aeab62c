"""The settings of a search."""

from dataclasses import dataclass
from typing import Literal, get_args

from cliptrace.core.errors import UsageError
from cliptrace.core.match import Medium

# Plain aliases, since Typer lists the choices only of those.
Profile = Literal["nofa", "balanced"]
Device = Literal["cpu", "cuda"]
Fusion = Literal["average", "max", "multiply", "logistic"]


@dataclass(frozen=True, slots=True)
class Options:
    """Keyword arguments of `Index.search`."""

    method: str = "default"
    media: Medium | None = None
    """Search only sound or only picture."""
    profile: Profile = "nofa"
    """`nofa` aims at one false alarm per 100 hours of query, `balanced` at one per hour."""
    weak: bool = False
    """Also report candidates under the threshold."""
    device: Device = "cpu"
    """Where the CRIM methods run their exhaustive mapping."""
    fusion: Fusion = "average"
    """How the `words` method combines sound and picture."""
    fusion_weights: tuple[float, float, float] | None = None
    """Intercept, audio and video weight for logistic fusion, in place of the shipped ones."""

    def __post_init__(self) -> None:
        choices = {
            "media": (None, *get_args(Medium)),
            "profile": get_args(Profile),
            "device": get_args(Device),
            "fusion": get_args(Fusion),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise UsageError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")
