"""The matched region of the picture, as an overlay for either file."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from cliptrace.core.match import Match
from cliptrace.report.markup import tag

_WHOLE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


def outline(match: Match, *, on_reference: bool) -> Element | None:
    """Where the other file's picture lies in this one's. Coordinates run from 0 to 1."""
    if (corners := match.edits.corners) is None:
        return None
    if on_reference:
        back = cv2.getPerspectiveTransform(np.array(corners, np.float32), _WHOLE)
        x, y, w = back @ np.vstack([_WHOLE.T, np.ones(4)])
        if (w * w[0] <= 0).any():  # a corner of the query lies beyond the reference's horizon
            return None
        corners = tuple(zip(x / w, y / w, strict=True))
    return overlay([corners])


def overlay(polygons: Iterable[Iterable[tuple[float, float]]]) -> Element:
    points = (" ".join(f"{x:.3f},{y:.3f}" for x, y in corners) for corners in polygons)
    shapes = (tag("polygon", points=own) for own in points)
    return tag("svg.outline", shapes, viewBox="0 0 1 1", preserveAspectRatio="none")
