"""Time the exhaustive mapping beside Faiss's flat search, and on a card beside torch.cdist.

    python benchmarks/mapping.py

The contests on the CPU need faiss-cpu. Those on a card need torch and the gpu extra.
Every contender finds the nearest query frame by L1 distance for the same reference frames. The
others get them as float32 without the padding, which is how they take them.
"""

import time
from importlib.util import find_spec

import numpy as np
from numba import cuda

from cliptrace.methods.papers.crim import mapping

# Reference frames, query frames and dimensions: 20 s of query against an hour.
WORK = {"audio": (180_000, 1000, 26), "video": (45_000, 250, 16)}
CDIST_ROWS = 32_768


def timed(search, clock):
    """The result and the best of five times. The first call may compile."""
    times = []
    for _ in range(6):
        start = clock()
        result = search()
        times.append(clock() - start)
    return result, min(times[1:])


def with_faiss(reference, query, threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    index = faiss.IndexFlat(query.shape[1], faiss.METRIC_L1)
    index.add(query)
    return index.search(reference, 1)[1][:, 0]


def with_torch(reference, query):
    import torch

    frames, parts = torch.from_numpy(query).cuda(), torch.from_numpy(reference).cuda()
    found = [torch.cdist(part, frames, p=1).argmin(dim=1) for part in parts.split(CDIST_ROWS)]
    return torch.cat(found).cpu().numpy()


def compare(name, count, frames, dimensions):
    rng = np.random.default_rng(0)
    packed = [mapping.to_bytes(rng.normal(size=(1, n, dimensions)), 32) for n in (count, frames)]
    reference, query = (array[0, :, :dimensions].astype(np.float32) for array in packed)
    cores = mapping.THREADS
    contests = {}
    if find_spec("faiss"):
        contests["1 thread, CPU time, Faiss"] = (
            time.process_time,
            lambda: mapping.nearest(*packed, threads=1)[0],
            lambda: with_faiss(reference, query, 1),
        )
        contests[f"{cores} threads, wall time, Faiss"] = (
            time.perf_counter,
            lambda: mapping.nearest(*packed)[0],
            lambda: with_faiss(reference, query, cores),
        )
    if cuda.is_available():
        rivals = {
            "torch.cdist": lambda: with_torch(reference, query),
            "cliptrace on 1 thread": lambda: mapping.nearest(*packed, threads=1)[0],
            f"cliptrace on {cores} threads": lambda: mapping.nearest(*packed)[0],
        }
        for rival, search in rivals.items():
            contests[f"card, wall time with transfers, {rival}"] = (
                time.perf_counter,
                lambda: mapping.nearest(*packed, "cuda")[0],
                search,
            )
    for label, (clock, *searches) in contests.items():
        results, seconds = zip(*(timed(search, clock) for search in searches), strict=True)
        # Ties may be broken differently, so distances are compared.
        np.testing.assert_array_equal(*(abs(reference - query[r]).sum(axis=1) for r in results))
        ours, theirs = (s / (count * frames) * 1e9 for s in seconds)
        print(f"{name}, {label}: {ours:.3g} against {theirs:.3g} ns a pair, {theirs / ours:.1f}x")


if __name__ == "__main__":
    for name, sizes in WORK.items():
        compare(name, *sizes)
    if not find_spec("faiss"):
        print("No faiss-cpu: the comparison with Faiss was not run.")
    if not cuda.is_available():
        print("No CUDA card: the comparison with torch.cdist was not run.")
