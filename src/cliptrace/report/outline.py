"""The matched region of the picture, as an overlay for either file."""

from xml.etree.ElementTree import Element

import numpy as np

from cliptrace.match import Match, Point
from cliptrace.report.markup import tag

_WHOLE = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0))


def outline(match: Match, *, on_reference: bool) -> Element | None:
    """Where the other file's picture lies in this one's. Coordinates run from 0 to 1."""
    if (corners := match.edits.corners) is None:
        return None
    if on_reference:
        try:
            back = _from_basis(_WHOLE) @ np.linalg.inv(_from_basis(corners))
        except np.linalg.LinAlgError:
            return None
        x, y, w = back @ _homogeneous(_WHOLE)
        if (w * w[0] <= 0).any():  # a corner of the query lies beyond the reference's horizon
            return None
        corners = tuple(zip(x / w, y / w, strict=True))
    points = " ".join(f"{x:.3f},{y:.3f}" for x, y in corners)
    shape = tag("polygon", points=points)
    return tag("svg.outline", shape, viewBox="0 0 1 1", preserveAspectRatio="none")


def _homogeneous(corners: tuple[Point, ...]) -> np.ndarray:
    return np.array([(x, y, 1.0) for x, y in corners]).T


def _from_basis(corners: tuple[Point, ...]) -> np.ndarray:
    """The perspective map from the projective basis to four points."""
    points = _homogeneous(corners)
    return np.asarray(points[:, :3] * np.linalg.solve(points[:, :3], points[:, 3]))
