"""Sound whose waveform is lost, but which still rises and falls as the other file's does."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from cliptrace.comparison.findings import Findings, Mark, Piece
from cliptrace.comparison.sound.samples import FEATURE_BANDS, FEATURE_HOP, Samples
from cliptrace.core.arrays import stretches
from cliptrace.core.intervals import Union
from cliptrace.core.match import Span

WINDOW_S = 4.0
REACH = 3
"""Features, of 32 ms each, by which the sound may be off the guide."""
ALIKE = 0.5
"""The correlation of features. Unrelated sound stays under 0.3."""
NOTE = "other speed or pitch, or recorded again"


def add_retimed(a: Samples, b: Samples, guide: Sequence[Piece], findings: Findings) -> None:
    """Try what is left of B where the guide puts it, or else as a whole against all of A."""
    guide = guide or [Piece(Span(0.0, a.seconds), Span(0.0, b.seconds))]
    taken = Union(piece.b for piece in findings.pieces)
    rest = (lead.part(gap) for lead in guide for gap in taken.gaps(lead.b))
    for piece in (part for gap in rest for part in _alike(a, b, gap)):
        findings.pieces.append(piece)
        findings.marks.append(Mark(piece.b, NOTE))
        findings.assets.both("its own speed or pitch of the sound")
    findings.pieces.sort(key=lambda piece: piece.b)


def _alike(a: Samples, b: Samples, piece: Piece) -> Iterator[Piece]:
    if not (count := round(piece.b.seconds / WINDOW_S)):
        return
    edges = np.linspace(*piece.b, count + 1).tolist()
    fits = np.array([_fit(a, b, piece.part(Span(*span))) for span in pairwise(edges)])
    for first, last in stretches(fits > ALIKE):
        yield piece.part(Span(edges[first], edges[last]))


def _fit(a: Samples, b: Samples, piece: Piece) -> float:
    in_a, in_b = np.multiply(piece, b.narrow_rate / FEATURE_HOP)
    ours = b.features.read(*np.rint(in_b).astype(int).tolist()).ravel()
    places = np.linspace(in_a[0], in_a[1], len(ours) // FEATURE_BANDS, endpoint=False)
    rows = np.rint(places).astype(int) + np.c_[-REACH : REACH + 1]
    theirs = a.features.take(rows.ravel()).reshape(len(rows), -1)
    return float(
        np.max(theirs @ ours / (np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours) + 1))
    )
