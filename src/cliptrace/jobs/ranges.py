"""Check whether never-match ranges still hold the same content in a file's new version."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from cliptrace import methods
from cliptrace.core.arrays import Rows
from cliptrace.core.errors import DamageError
from cliptrace.core.match import Medium, Span
from cliptrace.core.records import KindKey, Reference
from cliptrace.jobs.views import catalog_of, retrying
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.audio.settings import PICKING
from cliptrace.methods.default.video import thumbnails
from cliptrace.methods.default.video.fingerprint import THUMBNAILS
from cliptrace.protocol import Kind
from cliptrace.store import entries
from cliptrace.store.entries import NewFingerprint, NewReference
from cliptrace.store.fingerprints import FingerprintFile, between

SLACK_S = 0.1
"""Encoders and containers move a track by up to this much."""
BLOCK_S = 1.0
"""Each stretch of about this length must agree by itself."""
STRONG_TIER, FEW_PEAKS, SAME_PEAKS = 1, 5, 0.35
"""This share of the peaks up to this tier must be in the other version, unless they are few."""
MAX_ERROR = 0.3
"""The squared difference of two textures, as a share of the amount in both."""
REACH_S, MUCH_BETTER = 2.0, 1.5
"""A picture has moved if, shifted by up to this time, its error is smaller by this factor."""
NOISE = 0.5
"""The error per thumbnail that says nothing."""

type _Track = Callable[[int, int], Rows]
"""The rows from one frame to another."""


@retrying
def unmoved(
    _: str, folder: Path, new: NewReference, olds: Sequence[Reference]
) -> set[tuple[str, Span]]:
    """The ranges, each with its reference's hash, in which all new tracks are as they were."""
    catalog = catalog_of(folder)
    with catalog.transaction():
        known = catalog.by_hash(new.sha256)
        versions = {e.sha256: e for e in entries.read(catalog, [r.id for r in (*olds, known) if r])}
        fingerprints = [
            *entries.unheld(catalog, new),
            *(versions[new.sha256].fingerprints if known else ()),
        ]
    info = new.info or (versions[new.sha256].info if known else None)
    kept: set[tuple[str, Span]] = set()
    for old in olds:
        if info is None or old.sha256 not in versions:
            continue
        # A damaged or vanished fingerprint confirms nothing, and must not block its replacement.
        with suppress(DamageError, FileNotFoundError):
            before, after = _tracks(versions[old.sha256].fingerprints), _tracks(fingerprints)
            shared = [k for k in methods.kinds(old.methods) if k.key in before.keys() & after]
            kinds = [_best(shared, medium) for medium in info.media]
            end_s = max(old.seconds, info.seconds)
            for span in old.ignored:
                inside = Span(span.start, min(span.end, end_s))
                if all(
                    kind
                    and all(
                        any(_same(kind, was, now, inside) for was in before[kind.key])
                        for now in after[kind.key]
                    )
                    for kind in kinds
                ):
                    kept.add((old.sha256, span))
    return kept


def _best(kinds: Sequence[Kind], medium: Medium) -> Kind | None:
    fitting = [kind for kind in kinds if kind.medium == medium]
    return max(fitting, key=lambda kind: kind in _COMPARISONS, default=None)


def _tracks(fingerprints: Iterable[NewFingerprint]) -> dict[KindKey, list[FingerprintFile]]:
    files = defaultdict(list)
    for stored in fingerprints:
        files[stored.key].append(FingerprintFile(stored.path))
    return files


def _same(kind: Kind, old: FingerprintFile, new: FingerprintFile, span: Span) -> bool:
    agree, was, now = _COMPARISONS.get(kind, _equal), _reader(kind, old), _reader(kind, new)
    return all(agree(was, now, *block) for block in _blocks(span, kind.rate))


def _blocks(span: Span, rate: float) -> Iterator[tuple[int, int]]:
    count = max(1, round(span.seconds / max(BLOCK_S, 1 / rate)))
    frames = np.linspace(math.floor(span.start * rate), math.ceil(span.end * rate), count + 1)
    return pairwise(frames.round().astype(int).tolist())


def _reader(kind: Kind, file: FingerprintFile) -> _Track:
    chunk = lru_cache(2)(lambda number: file.chunk(number, kind.dtype))
    return lambda start, stop: between(map(chunk, file.holding(start, stop)), kind, start, stop)


def _equal(old: _Track, new: _Track, start: int, stop: int) -> bool:
    """For the papers' fingerprints, which thus vouch only for a track that was not encoded anew."""
    rows = old(start, stop)
    return len(rows) > 0 and rows.tobytes() == new(start, stop).tobytes()


def _same_peaks(old: _Track, new: _Track, start: int, stop: int) -> bool:
    def found(ours: Rows, theirs: Rows, shift: int) -> bool:
        strong = ours[ours["tier"] <= STRONG_TIER]
        frames, pitches = (
            strong[name].astype(np.int64)[:, None] - theirs[name] for name in ("frame", "frequency")
        )
        near = (abs(frames + shift) <= 1) & (abs(pitches) <= PICKING.sub_bins)
        return len(strong) < FEW_PEAKS or bool(near.any(axis=1).mean() >= SAME_PEAKS)

    def agree(shift: int) -> bool:
        now = new(start + shift, stop + shift)
        return found(was, now, shift) and found(now, was, -shift)

    was, slack = old(start, stop), round(SLACK_S * PEAKS.rate)
    return any(map(agree, sorted(range(-slack, slack + 1), key=abs)))


def _same_thumbnails(old: _Track, new: _Track, start: int, stop: int) -> bool:
    slack, reach = (round(seconds * THUMBNAILS.rate) for seconds in (SLACK_S, REACH_S))
    first = max(0, start - reach)
    was = thumbnails.texture(old(start, stop)["pixels"])
    around = thumbnails.texture(new(first, stop + reach)["pixels"])
    now = around[start - first : stop - first]
    if abs(len(was) - len(now)) > 2 * slack:  # only one has ended
        return False
    if not len(was := was[: len(now)]):
        return True
    errors = {
        at + first - start: float(np.square(around[at : at + len(was)] - was).sum())
        for at in range(len(around) - len(was) + 1)
    }
    error = min(error for shift, error in errors.items() if abs(shift) <= slack)
    amount = float(np.square(was).sum() + np.square(now).sum())
    # The moments of one shot share most of their texture, so none nearby may fit much better.
    noise = NOISE * len(was)
    return error <= min(MAX_ERROR * amount, MUCH_BETTER * min(errors.values())) + noise


_COMPARISONS = {PEAKS: _same_peaks, THUMBNAILS: _same_thumbnails}
