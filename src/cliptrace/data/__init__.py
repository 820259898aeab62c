"""The models that ship with the package. The scripts that made them are in `scripts/`."""

from importlib.resources import files

import numpy as np

from cliptrace.core.arrays import Array


def shipped(name: str) -> dict[str, Array]:
    with files(__name__).joinpath(f"{name}.npz").open("rb") as file:
        return dict(np.load(file))
