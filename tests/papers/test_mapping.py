import os
import subprocess
import sys

import numpy as np
import pytest
from numba import config, cuda

from cliptrace import UsageError
from cliptrace.methods.papers.crim import mapping, value_position
from cliptrace.methods.papers.crim.overlays import Features, Mapping

CARD = not config.ENABLE_CUDASIM and cuda.is_available()
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not CARD, reason="needs a card"))]


def plain_nearest(reference, query):
    return np.abs(reference[:, :, None].astype(np.int16) - query[:, None]).sum(3).argmin(2)


def random_bytes(seed, *shape, high=256):
    return np.random.default_rng(seed).integers(0, high, shape, np.uint8)


@pytest.mark.parametrize(
    ("channels", "count", "frames", "dimensions", "high"),
    [
        (1, 2061, 530, 32, 256),  # more than one block on both sides
        (3, 101, 1100, 16, 2),  # full of ties
        (2, 7, 1, 16, 256),
        (1, 0, 5, 32, 256),
    ],
)
@pytest.mark.parametrize("device", DEVICES)
def test_mapping_equals_numpy(device, channels, count, frames, dimensions, high):
    reference = random_bytes(0, channels, count, dimensions, high=high)
    query = random_bytes(1, channels, frames, dimensions, high=high)
    found = mapping.nearest(reference, query, device)
    assert np.array_equal(found, plain_nearest(reference, query))


@pytest.mark.skipif(not CARD, reason="needs a card")
@pytest.mark.parametrize("dimensions", range(8, mapping.MAX_DIMENSIONS + 1, 8))
def test_a_card_equals_the_cpu(dimensions):
    sizes = (1, 1, 1), (2, 127, 63), (3, 129, 65), (1, 50_001, 1601)
    for channels, count, frames in *sizes, (2, 128, mapping.MAX_QUERY_FRAMES):
        reference = random_bytes(0, channels, count, dimensions)
        query = random_bytes(1, channels, frames, dimensions)
        for pair in (
            (reference, query),
            (reference % 2, query % 2),  # full of ties
            (reference * 0, query | 255),  # the greatest distance
            (reference[:, ::2], query[..., ::-1]),
        ):
            assert np.array_equal(mapping.nearest(*pair, "cuda"), mapping.nearest(*pair))


def test_threads_share_the_work_without_changing_it(monkeypatch):
    monkeypatch.setattr(mapping, "MIN_PAIRS_PER_THREAD", 1)
    reference, query = random_bytes(0, 2, 203, 16), random_bytes(1, 2, 40, 16)
    found = mapping.nearest(reference, query, threads=5)
    assert np.array_equal(found, plain_nearest(reference, query))


@pytest.mark.parametrize(
    ("device", "environment"),
    [
        ("cuda", {} if CARD else {"NUMBA_ENABLE_CUDASIM": "1"}),
        ("cpu", {"NUMBA_CPU_NAME": "generic"}),
    ],
    ids=["cuda-card" if CARD else "cuda-simulator", "without-avx2"],
)
def test_other_hardware_equals_numpy(device, environment, tmp_path):
    reference, query = random_bytes(0, 2, 131, 16), random_bytes(1, 2, 70, 16)
    query[:, 66] = query[:, 3] = reference[:, 0]
    np.savez(tmp_path / "work", reference=reference, query=query)
    script = (
        "import numpy; from cliptrace.methods.papers.crim.mapping import nearest; "
        f"numpy.save('found', nearest(**numpy.load('work.npz'), device={device!r}))"
    )
    environment = os.environ | environment
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert np.array_equal(np.load(tmp_path / "found.npy"), plain_nearest(reference, query))


def test_cuda_without_a_card_says_what_is_needed(monkeypatch):
    monkeypatch.setattr("numba.cuda.is_available", lambda: False)
    with pytest.raises(UsageError, match=r"\[gpu\]"):
        mapping.nearest(random_bytes(0, 1, 4, 8), random_bytes(1, 1, 4, 8), "cuda")


@pytest.mark.parametrize(
    ("reference", "query"),
    [
        ((1, 4, 8), (1, 4, 16)),
        ((1, 4, 8), (2, 4, 8)),
        ((1, 4, 12), (1, 4, 12)),
        ((1, 4, 8), (1, 0, 8)),
    ],
)
def test_shapes_that_would_overrun_memory_are_refused(reference, query):
    with pytest.raises(ValueError, match="must"):
        mapping.nearest(random_bytes(0, *reference), random_bytes(1, *query))


@pytest.mark.parametrize(
    ("matcher", "per_frame"),
    [(Mapping("cpu"), 3), (value_position.ValuePosition(), 9.5)],
    ids=["mapping", "value-position"],
)
@pytest.mark.parametrize("start", [0, 4080], ids=["negative-offset", "across-blocks"])
def test_an_overlay_finds_its_reference_offset_and_extent(matcher, per_frame, start):
    values = random_bytes(0, 3, 4400, 16, high=6) + 1
    references = Features(np.r_[0:4200, 0:200], values)
    query = Features(np.arange(100), random_bytes(1, 3, 100, 16, high=6) + 1)
    query.values[:, 30:70] = values[:, start : start + 40]
    scores, offsets = matcher.best(references, np.array([0, 4200, 4200, 4400]), query)
    assert offsets[0] == start - 30
    assert scores[0] >= 40 * per_frame > 2 * scores[2]
    assert scores[1] == 0
    run = matcher.run(references.take(slice(4200)), query, offsets[0])
    assert 40 * per_frame <= run.score <= scores[0] + 0.5
    assert (run.start, run.stop) == pytest.approx((start, start + 40), abs=5)
