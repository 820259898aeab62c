"""Learn from users' own files: the words methods' vocabularies, and logistic fusion's weights."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import scipy.optimize
from scipy.special import log_expit

from cliptrace import methods
from cliptrace.core.arrays import Bools, Doubles, Floats, Rows
from cliptrace.core.errors import MediaError, UsageError
from cliptrace.core.match import Hit, Match, Span
from cliptrace.core.records import Outcome
from cliptrace.evaluation import Truth
from cliptrace.files.inputs import Input, PathLike, Paths, find
from cliptrace.files.names import resolve
from cliptrace.index import Progress
from cliptrace.jobs.reading import open_part, read_blocks
from cliptrace.media.info import Track
from cliptrace.media.reader import Block
from cliptrace.methods.papers.late_fusion import pair_media
from cliptrace.methods.papers.words import audio as words_audio
from cliptrace.methods.papers.words import fused as words
from cliptrace.methods.papers.words import video as words_video
from cliptrace.methods.papers.words.bags import Training
from cliptrace.protocol import Extractor, Model
from cliptrace.store.catalog import NAME, Catalog
from cliptrace.store.kinds import record, recorded_model
from cliptrace.workers.pool import Pool

TRAININGS = words_audio.TRAINING, words_video.TRAINING
MAX_VECTORS = 300_000
RIDGE = 0.01
"""Keeps the logistic weights finite when scores separate copies from the rest perfectly."""


class _Sample:
    """A uniform sample of bounded size: the vectors that drew the lowest lots."""

    def __init__(self) -> None:
        self._parts: list[tuple[Doubles, Floats]] = []
        self._size = 0

    def add(self, lots: Doubles, vectors: Floats) -> None:
        self._parts.append((lots, vectors))
        self._size += len(lots)
        if self._size > 1.5 * MAX_VECTORS:
            self._parts, self._size = [self.kept()], MAX_VECTORS

    def kept(self) -> tuple[Doubles, Floats]:
        parts = [part for part in self._parts if len(part[0])] or [(np.empty(0), np.empty(0, "f4"))]
        lots, vectors = map(np.concatenate, zip(*parts, strict=True))
        lowest = np.argsort(lots)[:MAX_VECTORS]
        return lots[lowest], vectors[lowest]


def train_vocabularies(
    paths: Paths,
    index: PathLike,
    *,
    method: str = "words",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Learn a method's vocabularies from these files, for an index that has none yet.

    The files are not added. Returns the outcomes of those that could not be used.
    """
    kinds = methods.load(method).kinds
    trainings = [training for training in TRAININGS if training.kind in kinds]
    if not trainings:
        raise UsageError(
            f"method {method} has no vocabulary; train audio-words, visual-words or words"
        )
    folder = Path(os.fsdecode(index))
    if (folder / NAME).exists():
        with closing(Catalog(folder)) as catalog:
            if any(recorded_model(catalog, training.kind) for training in trainings):
                raise UsageError(f"{folder} already has vocabularies for {method}; use a new index")
    models, unused = learn(paths, trainings, jobs, progress)
    with closing(Catalog(folder, create=True)) as catalog, catalog.transaction(write=True):
        for training, model in zip(trainings, models, strict=True):
            record(catalog, training.kind, model)
    return unused


def learn(
    paths: Paths,
    trainings: Sequence[Training],
    jobs: int | None = None,
    progress: Progress | None = None,
) -> tuple[list[Model], list[Outcome]]:
    """A model for each training, and the outcomes of the files that could not be used."""
    items = find(paths)
    unused = [item for item in items if isinstance(item, Outcome)]
    inputs = [item for item in items if isinstance(item, Input)]
    numbers = [TRAININGS.index(training) for training in trainings]
    samples = [_Sample() for _ in trainings]
    with closing(Pool(jobs)) as pool:
        for start in range(0, len(inputs), step := 4 * pool.size):
            batch = list(enumerate(inputs[start : start + step], start))
            work = [pool.submit(f"{__name__}:sample", i.path, numbers, seed) for seed, i in batch]
            for (done, item), future in zip(batch, work, strict=True):
                try:
                    for whole, part in zip(samples, future.result(), strict=True):
                        whole.add(*part)
                except MediaError as error:
                    unused.append(item.refused(error))
                if progress:
                    progress((done + 1) / len(inputs))
    vectors = [sample.kept()[1] for sample in samples]
    for training, found in zip(trainings, vectors, strict=True):
        if len(found) < training.least:
            causes = "".join(f"\n{o.path}: {o.reason}" for o in unused if o.status == "failed")
            raise UsageError(
                f"too little {training.kind.medium} to train {training.kind.name}: the files give "
                f"{len(found)} vectors, and it takes {training.least}{causes}"
            )
    return [t.fit(found) for t, found in zip(trainings, vectors, strict=True)], unused


def sample(path: str, numbers: Sequence[int], seed: int) -> list[tuple[Doubles, Floats]]:
    """A worker's job: sample one file for these `TRAININGS`."""
    rng = np.random.default_rng(seed)
    trainings = {TRAININGS[number].kind.medium: TRAININGS[number] for number in numbers}
    samples = {medium: _Sample() for medium in trainings}
    samplers: dict[Track, Extractor] = {}

    def keep(track: Track, batches: Iterable[Rows]) -> None:
        for rows in batches:
            samples[track.medium].add(rng.random(len(rows)), rows["vector"])

    def take(track: Track, block: Block) -> None:
        if track not in samplers:
            samplers[track] = trainings[track.medium].sampler()
        keep(track, samplers[track].push(block))

    read_blocks(open_part(path, trainings), take)
    for track, sampler in samplers.items():
        keep(track, sampler.finish())
    return [part.kept() for part in samples.values()]


def fit_fusion(matches: Sequence[Match], truth: Truth) -> tuple[float, float, float]:
    """The intercept, audio and video weight for `Options.fusion_weights`.

    `matches` are those of audio-words and of visual-words on the truth's queries, weak included.
    """
    scores, right = [], []
    for hits, true in _judged(matches, truth):
        pairs = list(pair_media(hits))
        scores.append(words.normalised(pairs))
        right += [
            any(r == hit.reference and span.overlap(hit.query_span) > 0 for r, span in true)
            for hit, *_ in pairs
        ]
    if all(right) or not any(right):
        raise UsageError(
            f"of {len(right)} candidates, {sum(right)} are true copies; fitting needs both true "
            "and false ones. Do the truth's ids name these queries and the index's references?"
        )
    return logistic_regression(np.concatenate(scores), np.array(right))


def logistic_regression(scores: Doubles, right: Bools) -> tuple[float, float, float]:
    signs = np.where(right, 1, -1)

    def loss(weights: Doubles) -> float:
        fit = log_expit(signs * (weights[0] + scores @ weights[1:])).sum()
        return float(RIDGE * weights[1:] @ weights[1:] - fit)

    intercept, audio, video = scipy.optimize.minimize(loss, np.zeros(3)).x.tolist()
    return intercept, audio, video


def _judged(
    matches: Sequence[Match], truth: Truth
) -> Iterator[tuple[list[Hit], list[tuple[int, Span]]]]:
    """For each query of the truth, its hits and its true copies, with references as numbers."""
    queries = resolve(
        (m.query for m in matches), [*truth.queries, *(c.query for c in truth.copies)]
    )
    references = resolve((m.reference for m in matches), (c.reference for c in truth.copies))
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    hits, copies = defaultdict(list), defaultdict(list)
    for copy in truth.copies:
        copies[copy.query].append((numbers[copy.reference], copy.query_span))
    for m in matches:
        # A truth that lists only copies says that any other query has none.
        if m.query in queries or not truth.queries:
            number = numbers[references.get(m.reference, m.reference)]
            hit = Hit(number, m.query_span, m.reference_span, m.score, m.media)
            hits[queries.get(m.query, m.query)].append(hit)
    return ((found, copies[query]) for query, found in hits.items())
