"""The bag of visual words that the audio-words paper fuses with."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import cv2
import numpy as np

from cliptrace.core.arrays import Array, Bytes, Floats, Rows
from cliptrace.data import shipped
from cliptrace.matching.segment import Words
from cliptrace.media.picture import Picture
from cliptrace.methods.papers.late_fusion import Thresholds, pooled
from cliptrace.methods.papers.words import hamming
from cliptrace.methods.papers.words.bags import CROWDED, PAIR, BagSearch, Training
from cliptrace.methods.papers.words.consistency import pattern_entropy, same_shift
from cliptrace.methods.papers.words.vocabulary import assign_two_layers, two_layers
from cliptrace.protocol import Extractor, IndexReader, Kind, Model, WordKind

REFERENCE_S, QUERY_S = 2.5, 1.25
SIDE, KEYPOINTS, CONTRAST = 360, 400, 0.015
TOP_WORDS, BRANCHES, PROBES = 2000, 10, 20
QUERY_WORDS = 3
"""A query's keypoint is looked up under this many words, and a reference's stored under one."""
CENTRE_STEPS = 64  # per unit; coarse centres keep the model small
MAX_HAMMING = 22
CANDIDATES, MAX_POSTINGS = 8, 2_000_000
MIN_MATCHES, MAX_ENTROPY = 4, 0.5
DECAY = 2.0

_KEYPOINT = [("frame", "<u4"), ("place", "<f2", 2), ("axis", "<f2", 2)]
ROW = np.dtype([*_KEYPOINT, ("word", "<u2"), ("signature", "<u8")])
_VECTOR_ROW = np.dtype([*_KEYPOINT, ("vector", "<f4", 128)])


def sift(image: Bytes) -> Rows:
    """Keypoints in units of the longer side, from the centre, with RootSIFT vectors."""
    detector = cv2.SIFT.create(KEYPOINTS, contrastThreshold=CONTRAST)
    points, descriptors = detector.detectAndCompute(image, None)
    rows = np.zeros(len(points), _VECTOR_ROW)
    if points:
        x, y, sizes, degrees = np.array([(*p.pt, p.size, p.angle) for p in points]).T
        height, width = image.shape
        rows["place"] = np.c_[x - width / 2, y - height / 2] / max(height, width)
        rows["axis"] = (sizes * np.exp(1j * np.radians(degrees)))[:, None].view(np.float64)
        rows["axis"] /= max(height, width)
        vectors = np.asarray(descriptors, np.float32)
        rows["vector"] = np.sqrt(vectors / np.maximum(vectors.sum(axis=1, keepdims=True), 1))
    return rows


class _Sampler:
    """The keypoints of the picture in the middle of every `step_s` seconds."""

    def __init__(self, step_s: float, convert: Callable[[Rows], Rows] = np.asarray) -> None:
        self._rate, self._convert = 1 / step_s, convert

    def push(self, block: Picture) -> Iterator[Rows]:
        for frame in block.frames(self._rate):
            width, height = (max(1, round(side * SIDE / max(block.size))) for side in block.size)
            rows = sift(block.gray(width, height))
            rows["frame"] = frame
            yield self._convert(rows)

    def finish(self) -> Iterable[Rows]:
        return ()


def _extractor(step_s: float, count: int, model: Model) -> Extractor:
    """Gives `count` successive rows for each keypoint."""
    top, leaves = (np.divide(model[name], CENTRE_STEPS, dtype="f4") for name in ("top", "leaves"))

    def quantise(keypoints: Rows) -> Rows:
        vectors = np.ascontiguousarray(keypoints["vector"])
        words = assign_two_layers(vectors, top, leaves, PROBES, count)
        residuals = vectors[:, None] - leaves.reshape(-1, 128)[words]
        rows = np.empty(words.size, ROW)
        for name, *_ in _KEYPOINT:
            rows[name] = keypoints[name].repeat(count, axis=0)
        rows["word"] = words.ravel()
        rows["signature"] = hamming.signatures(residuals.reshape(-1, 128), model["directions"])
        return rows

    return _Sampler(step_s, quantise)


def fit(vectors: Floats) -> Model:
    rng = np.random.default_rng(0)
    top, leaves = (
        np.rint(centres * CENTRE_STEPS).astype(np.uint8)
        for centres in two_layers(vectors, TOP_WORDS, BRANCHES, rng)
    )
    return {"top": top, "leaves": leaves, "directions": hamming.random_directions(128, rng)}


WORDS = Kind(
    "visual-words",
    1,
    "video",
    ROW,
    1 / REFERENCE_S,
    partial(_extractor, REFERENCE_S, 1),
    {
        "side": SIDE,
        "keypoints": KEYPOINTS,
        "contrast": CONTRAST,
        "probes": PROBES,
        "centre_steps": CENTRE_STEPS,
    },
    partial(shipped, "visual_words"),
)
TRAINING = Training(WORDS, partial(_Sampler, QUERY_S), fit, least=2 * TOP_WORDS * BRANCHES)
WORD_KIND = WordKind(
    "visual-words",
    1,
    WORDS,
    (TOP_WORDS * BRANCHES).bit_length(),
    lambda rows: Words(rows["word"], rows["frame"].astype(np.int64), rows["signature"]),
    payload_bytes=8,
)


def _pairs(index: IndexReader, rows: Rows) -> Array:
    """The stored frames that are like one frame of the query, and that pass both checks."""
    inverted = index.inverted(WORD_KIND)
    found = inverted.lookup(rows["word"].astype(np.int64), MAX_POSTINGS)
    close = np.bitwise_count(found.payload ^ rows["signature"][found.probes]) <= MAX_HAMMING
    # A keypoint votes once for a frame, however often a pattern repeats in it.
    votes = np.unique(found.positions[close] << 24 | found.probes[close])
    idf = np.log1p(inverted.size / (found.lengths + 1))
    positions, owners = np.unique(votes >> 24, return_inverse=True)
    totals = np.bincount(owners, idf[votes & 0xFFFFFF])
    fingerprint_ids, frames = inverted.locate(
        positions[np.argsort(-totals, kind="stable")[:CANDIDATES]]
    )
    query_s = (rows["frame"][0] + 0.5) * QUERY_S
    pairs = [
        (query_s, fingerprint_id, (frame + 0.5) * REFERENCE_S, similarity)
        for fingerprint_id, frame in zip(fingerprint_ids.tolist(), frames.tolist(), strict=True)
        if fingerprint_id >= 0
        and (similarity := _similarity(rows, index.rows(WORDS, fingerprint_id, frame, frame + 1)))
    ]
    if len(pairs) == CANDIDATES and len(set(fingerprint_ids.tolist())) > 1:
        pairs.append((query_s, CROWDED, 0, 0))
    return np.array(pairs, PAIR)


def _similarity(query: Rows, stored: Rows) -> float:
    """The one-to-one matches that agree in geometry, less the few that chance gives."""
    q, s = np.nonzero(query["word"][:, None] == np.ascontiguousarray(stored["word"]))
    distances = np.bitwise_count(query["signature"][q] ^ stored["signature"][s])
    order = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= MAX_HAMMING)]
    # SIFT gives a place with two strong directions twice, which is still one witness.
    for rows, matched in (query, q), (stored, s):
        first = np.unique(_points(rows["place"][matched[order]]), return_index=True)[1]
        order = order[np.sort(first)]
    if len(order) < MIN_MATCHES:
        return 0.0
    places, axes, other_places, other_axes = (
        _points(rows[name][matched[order]])
        for rows, matched in ((query, q), (stored, s))
        for name in ("place", "axis")
    )
    agreeing = same_shift(places, axes, other_places, other_axes)
    if agreeing.sum() < MIN_MATCHES:
        return 0.0
    if pattern_entropy(places[agreeing], other_places[agreeing]) > MAX_ENTROPY:
        return 0.0
    return float(agreeing.sum() - MIN_MATCHES + 1)


def _points(coordinates: Array) -> Array:
    return coordinates.astype(np.float64).view(np.complex128)[:, 0]


THRESHOLDS = Thresholds(nofa=60, balanced=35)

_SEARCH = BagSearch(
    WORD_KIND,
    partial(_extractor, QUERY_S, QUERY_WORDS),
    _pairs,
    QUERY_S,
    QUERY_S,
    DECAY,
    THRESHOLDS,
)
METHOD = pooled(THRESHOLDS, _SEARCH.detector())
