"""Small versions of one made-up film, and the rows that tell them apart."""

from functools import cache

import numpy as np
import pytest

from cliptrace import synthetic
from cliptrace.comparison.job import compare
from cliptrace.media.encode import write_media

FPS, RATE, SECONDS = 25, 24000, 6
WIDTH, HEIGHT = 256, 144
SAMPLES = RATE // FPS


@cache
def _film(seed):
    return np.array(list(synthetic.frames(seed, SECONDS, FPS, (WIDTH, HEIGHT))))


@cache
def _music(seed):
    """With the faint hiss that every recording has."""
    hiss = np.random.default_rng(seed).normal(0, 1e-3, SECONDS * RATE).astype(np.float32)
    return synthetic.music(seed, SECONDS, RATE) + hiss


def film(seed=1):
    return _film(seed).copy()


def music(seed=1):
    return _music(seed).copy()


def write(path, frames=None, sound=None, **options):
    return str(write_media(path, frames=frames, sound=sound, **{"rate": RATE, "crf": 24} | options))


def against(original, folder, frames=None, sound=None, suffix=".mkv", **options):
    return compare(original, write(folder / f"b{suffix}", frames, sound, **options))


def rows(found):
    return [(c.kind, *c.a_span, *c.b_span) for c in found.changes]


def about(*expected, within):
    return [(kind, *(pytest.approx(t, abs=within) for t in times)) for kind, *times in expected]


def differences(found):
    return [change for change in found.changes if change.kind != "same"]
