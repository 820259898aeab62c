"""Everything that is found out about two sound tracks."""

from collections.abc import Sequence

from cliptrace.comparison.findings import Findings, Piece
from cliptrace.comparison.path import Run, measured, piece_of, trace
from cliptrace.comparison.sound import marks, quality
from cliptrace.comparison.sound.pair import SoundPair
from cliptrace.comparison.sound.retimed import add_retimed
from cliptrace.comparison.sound.samples import Samples
from cliptrace.media.closeup import Coding

SLACK_S = 0.018
SMEAR_STEPS = 4
"""A codec smears a cut, so that these few steps match neither side."""
EDGE_S = 0.12
"""Encoders pad the start and the end by up to a few frames."""


class SoundComparison:
    """Aligns when made. `finish` looks closely at what both have."""

    def __init__(self, a: Samples, b: Samples, codings: tuple[Coding, Coding]) -> None:
        self._pair, self._codings = SoundPair(a, b), codings
        self._runs = _abutted(trace(self._pair))

    @property
    def pieces(self) -> list[Piece]:
        pieces = (piece_of(self._pair, run) for run in self._runs)
        return [piece for piece in pieces if piece.a.seconds and piece.b.seconds]

    @property
    def agreement(self) -> float:
        """The share of the shorter track that matches closely. Dubs of one film differ in it."""
        pair = self._pair
        steps = sum(int((distances < 1).sum()) for distances in measured(pair, self._runs))
        return steps / pair.rate / min(pair.a.seconds, pair.b.seconds)

    def follow(self, guide: Sequence[Piece]) -> None:
        """Align again, with the picture deciding what silence and repeats leave open."""
        if guide and (len(guide) > 1 or len(self._runs) != 1 or _apart(guide[0], self.pieces)):
            self._runs = _abutted(trace(self._pair, guide, self._runs))

    def finish(self, guide: Sequence[Piece]) -> Findings:
        a, b = self._pair.a, self._pair.b
        findings = Findings(
            self.pieces, (a.seconds, b.seconds), (a.blank, b.blank), SLACK_S, EDGE_S
        )
        if findings.pieces:
            marks.inspect(self._pair, self._runs, findings)
            quality.judge(self._pair, self._runs, self._codings, findings)
        add_retimed(a, b, guide, findings)
        return findings


def _abutted(runs: list[Run]) -> list[Run]:
    for place in range(1, len(runs)):
        before, run = runs[place - 1 : place + 1]
        if run.first - before.last <= SMEAR_STEPS:
            cut = (before.last + run.first) // 2
            runs[place - 1 : place + 1] = before._replace(last=cut), run._replace(first=cut)
    return runs


def _apart(piece: Piece, others: Sequence[Piece]) -> bool:
    ends = (zip((*piece.a, *piece.b), (*other.a, *other.b), strict=True) for other in others)
    return any(abs(one - other) > EDGE_S for both in ends for one, other in both)
