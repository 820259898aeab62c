"""Vocabularies: k-means centres that turn vectors into words."""

import numpy as np
import scipy.sparse

from cliptrace.core.arrays import Array, Floats, Ints
from cliptrace.core.jit import kernel

ROUNDS = 10
VECTORS_AT_ONCE = 1024


def assign(vectors: Floats, centres: Floats, count: int = 1) -> Ints:
    """Each vector's `count` nearest centres by Euclidean distance, shape (vectors, count)."""
    halves = (centres**2).sum(axis=1) / 2
    words = np.empty((len(vectors), count), np.int64)
    for start in range(0, len(vectors), VECTORS_AT_ONCE):
        part = slice(start, start + VECTORS_AT_ONCE)
        _least(halves - vectors[part] @ centres.T, words[part])
    return words


def k_means(vectors: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Lloyd's algorithm from randomly drawn vectors. With too few of those, centres repeat."""
    centres = vectors[np.resize(rng.permutation(len(vectors)), size)]
    for _ in range(ROUNDS):
        words = assign(vectors, centres)[:, 0]
        members = scipy.sparse.csr_array(
            (np.ones(len(words), np.float32), (words, np.arange(len(words)))), (size, len(words))
        )
        counts = np.bincount(words, minlength=size)[:, None]
        np.divide(members @ vectors, counts, out=centres, where=counts > 0, casting="same_kind")
    return centres


def two_layers(
    vectors: Floats, size: int, branches: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Top centres, and for each the centres of its own vectors: (size, branches, dimensions)."""
    top = k_means(vectors, size, rng)
    words = assign(vectors, top)[:, 0]
    groups = (vectors[words == word] for word in range(size))
    leaves = [
        k_means(group if len(group) else centre[None], branches, rng)
        for group, centre in zip(groups, top, strict=True)
    ]
    return top, np.stack(leaves)


def assign_two_layers(
    vectors: Floats, top: Floats, leaves: Floats, probes: int, count: int
) -> Ints:
    """The `count` nearest leaves among those of the `probes` nearest top centres."""
    tops, branches = assign(vectors, top, probes), leaves.shape[1]
    chosen = np.empty((len(vectors), count), np.int64)
    _least(_leaf_distances(vectors, leaves, tops), chosen)
    words: Ints = np.take_along_axis(tops, chosen // branches, 1) * branches + chosen % branches
    return words


@kernel
def _least(distances: Floats, out: Array) -> None:
    """The columns of each row's least values, in order."""
    kept = np.empty(out.shape[1], np.float32)
    for i in range(len(out)):
        kept[:], out[i] = np.inf, 0
        worst = np.float32(np.inf)
        for column in range(distances.shape[1]):
            distance = distances[i, column]
            if distance < worst:
                place = len(kept) - 1
                while place and kept[place - 1] > distance:
                    kept[place], out[i, place] = kept[place - 1], out[i, place - 1]
                    place -= 1
                kept[place], out[i, place] = distance, column
                worst = kept[-1]


@kernel
def _leaf_distances(vectors: Floats, leaves: Floats, tops: Ints) -> Floats:
    branches = leaves.shape[1]
    distances = np.empty((len(vectors), tops.shape[1] * branches), np.float32)
    for i in range(len(vectors)):
        for column in range(distances.shape[1]):
            leaf, total = leaves[tops[i, column // branches], column % branches], np.float32(0)
            for d in range(len(leaf)):
                total += (vectors[i, d] - leaf[d]) ** 2
            distances[i, column] = total
    return distances
