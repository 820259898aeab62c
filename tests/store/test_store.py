"""The store with a toy kind of fingerprint, against a dictionary."""

import errno
import os
import shutil
import uuid
from collections import Counter
from contextlib import closing, suppress
from itertools import count

import numpy as np
import pytest
from kit import flip

from cliptrace import DamageError, MediaInfo, StoreError
from cliptrace.matching.segment import Words
from cliptrace.protocol import Kind, WordKind
from cliptrace.store import compaction, kinds, merging, snapshot, verification
from cliptrace.store.catalog import Catalog
from cliptrace.store.fingerprints import CHUNK_S, FingerprintFile, FingerprintWriter
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.writer import NewFingerprint, NewReference, Writer

FLIPS, REPAIR_EVERY = 400, 8
ROW = np.dtype([("frame", "<u4"), ("key", "<u2")])
TOY = Kind("toy", 1, "audio", ROW, 2, None)
KEYS = WordKind("keys", 1, TOY, 8, lambda rows: Words(rows["key"], rows["frame"]))


def rows_of(seed):
    rng = np.random.default_rng(seed)
    rows = np.zeros([300, 0, 1, 40, 2500][seed % 5], ROW)
    rows["frame"] = np.sort(rng.integers(rng.choice([3, 41, 400]), size=len(rows)))
    rows["key"] = rng.integers(256, size=len(rows))
    return rows


def add(catalog, seed, path=None, *, replace=False, invert=True):
    """Add the content of this seed, as a job would."""
    kinds.record(catalog, TOY)
    path, sha256 = path or f"/toys/{seed}", f"{seed:064}"
    with Writer(catalog) as writer:
        file = FingerprintWriter(writer.incoming / f"{uuid.uuid4().hex}.toy", TOY)
        for block in np.array_split(rows_of(seed), 7):
            file.write(block)
        info = {"seconds": 1.0, "media": ("audio",), "damage": ()}
        about = {"path": path, "sha256": sha256, "size": 1, "info": info, "methods": ["toy"]}
        digest = kinds.definition_of(catalog, "toy").digest()
        chunks = file.finish()
        chunks.write_trailer({**about, "track": 0, "tracks": 1, "recipe": digest})
        stored = NewFingerprint("toy", 1, chunks.frames, chunks.path)
        new = NewReference(path, "", sha256, 1, ("toy",), MediaInfo(**info), (stored,))
        writer.add(new, replace=replace)
        if invert:
            compaction.update(writer, KEYS)


def remove(catalog, seed, *, invert=True):
    reference = catalog.by_hash(f"{seed:064}")
    with Writer(catalog) as writer:
        writer.remove([(reference.id, path) for path in reference.paths] if reference else [])
        if invert:
            compaction.update(writer, KEYS)


def held(folder):
    """The seeds in an index, after checking that it finds exactly their words."""
    with closing(Catalog(folder)) as catalog:
        view = Snapshot(catalog, [TOY], [KEYS])
        seeds = {reference.id: int(reference.sha256) for reference in catalog.references()}
        index = view.inverted(KEYS)
        found = index.lookup(np.arange(256), 1 << 40)
        ids, frames = (column.tolist() for column in index.locate(found.positions))
        words = Counter(
            (seeds[view.fingerprints(TOY)[i].reference], frame, key)
            for i, frame, key in zip(ids, frames, found.probes.tolist(), strict=True)
            if i >= 0
        )
    assert words == Counter((s, *row) for s in seeds.values() for row in rows_of(s).tolist())
    return set(seeds.values())


def verify(folder, run=verification.verify):
    return run(folder, lambda names: [TOY] if names else [], lambda _: None)


def litter(folder):
    """The files that the catalog does not name."""
    with closing(Catalog(folder)) as catalog:
        sql = "SELECT file FROM prints UNION SELECT file FROM segments"
        named = {name for (name,) in catalog.query(sql)}
    return [path for path in folder.glob("*/*") if path.name not in named]


@pytest.fixture
def catalog(tmp_path):
    with closing(Catalog(tmp_path / "index", create=True)) as catalog:
        yield catalog


@pytest.mark.parametrize("seed", range(4))
def test_any_history_leaves_exactly_the_live_words(catalog, monkeypatch, seed):
    monkeypatch.setattr(snapshot, "WORDS_SPAN_S", 30)
    monkeypatch.setattr(compaction, "BATCH_HOURS", 0.05)
    rng, model = np.random.default_rng(seed), set()
    for _ in range(30):
        content, invert = int(rng.integers(12)), rng.random() < 0.6
        if rng.random() < 0.6:
            add(catalog, content, invert=invert)
            model.add(content)
        else:
            remove(catalog, content, invert=invert)
            model.discard(content)
        assert held(catalog.folder) == model
    assert (verify(catalog.folder).problems, litter(catalog.folder)) == ((), [])


def test_segments_stay_few_and_removed_words_are_purged(catalog):
    seeds = range(4, 84, 5)
    for seed in seeds:
        add(catalog, seed)
    assert 1 <= len(catalog.query("SELECT * FROM segments")) <= 4
    for seed in seeds[1:]:
        remove(catalog, seed)
        view = Snapshot(catalog, [TOY], [KEYS])
        stored = sum(segment.bounds[-1] for segment in view.segments[KEYS].values())
        assert stored <= 1.4 * sum(live.frames for live in view.fingerprints(TOY).values())


def test_a_new_version_of_a_lexicon_is_derived_from_the_fingerprints(catalog):
    add(catalog, 0)
    halved = WordKind("keys", 2, TOY, 8, lambda rows: Words(rows["key"] // 2, rows["frame"]))
    with Writer(catalog) as writer:
        compaction.update(writer, halved)
    found = Snapshot(catalog, [TOY], [halved]).inverted(halved).lookup(np.arange(256), 1 << 40)
    assert found.probes.tolist() == sorted(rows_of(0)["key"] // 2)
    assert catalog.query("SELECT version FROM segments") == [(2,)]


def test_fingerprints_made_with_other_parameters_are_refused(catalog):
    add(catalog, 0)
    with pytest.raises(StoreError, match="toy fingerprints of version 1"):
        Snapshot(catalog, [Kind("toy", 1, "audio", ROW, 2, None, {"size": 3})])


@pytest.mark.parametrize("seed", range(10))
def test_any_range_of_rows_comes_back_as_written(catalog, seed):
    add(catalog, seed, invert=False)
    view, rows, chunk = Snapshot(catalog, [TOY]), rows_of(seed), CHUNK_S * 2
    assert view.rows(TOY, 1).tolist() == rows.tolist()
    edges = [-5, 0, 1, chunk - 1, chunk, chunk + 1, 3 * chunk, 399, 9999]
    for start in edges:
        for stop in edges:
            wanted = rows[(rows["frame"] >= max(0, start)) & (rows["frame"] < max(0, stop))]
            assert view.rows(TOY, 1, start, stop).tolist() == wanted.tolist()


def test_a_flip_anywhere_in_a_fingerprint_file_is_noticed_or_harmless(catalog):
    add(catalog, 3)
    (path,) = catalog.folder.glob("prints/*")
    sound, noticed = path.read_bytes(), 0
    for at in range(len(sound)):
        path.write_bytes(sound)
        flip(path, at, at % 8)
        try:
            file = FingerprintFile(path)
            rows = [row for n in range(file.chunks) for row in file.chunk(n, ROW).tolist()]
            assert rows == rows_of(3).tolist()  # the bit was padding
        except DamageError:
            noticed += 1
    assert noticed > 0.95 * len(sound)


def test_a_snapshot_outlives_removals_and_merges(catalog):
    add(catalog, 0)
    with closing(Catalog(catalog.folder)) as reading:
        view = Snapshot(reading, [TOY], [KEYS])
        remove(catalog, 0)
        add(catalog, 4)
        assert view.inverted(KEYS).lookup(np.arange(256), 1 << 40).lengths.sum() == len(rows_of(0))
        assert len(view.rows(TOY, 1)) == 0


def test_a_second_writer_leaves_the_files_of_a_live_one(catalog):
    with Writer(catalog) as first, closing(Catalog(catalog.folder)) as other:
        (first.incoming / "draft").touch()
        add(other, 0)
        assert (first.incoming / "draft").exists()


# Each change to an index that holds 0 and 5, and what it holds afterwards.
CHANGES = {
    "add and merge segments": (lambda catalog: add(catalog, 4), {0, 4, 5}),
    "remove and purge": (lambda catalog: remove(catalog, 0), {5}),
    "replace": (lambda catalog: add(catalog, 4, "/toys/0", replace=True), {4, 5}),
    "merge": (
        lambda catalog: merging.merge(catalog.folder, [catalog.folder.parent / "other"], bool),
        {0, 3, 5},
    ),
}


@pytest.fixture
def before(catalog):
    add(catalog, 0)
    add(catalog, 5)
    with closing(Catalog(catalog.folder.parent / "other", create=True)) as other:
        add(other, 3)
    return catalog.folder


def at_each_step(patch, act):
    """Call `act` before everything that changes the disk or the catalog."""
    busy = []

    def hook(owner, name, changes=lambda *_: True):
        real = getattr(owner, name)

        def hooked(*args, **kwargs):
            if not busy and changes(*args):
                busy.append(name)
                try:
                    act()
                finally:
                    busy.clear()
            return real(*args, **kwargs)

        patch.setattr(owner, name, hooked)

    for name in "fsync", "replace", "unlink", "rmdir":
        hook(os, name)
    hook(FingerprintWriter, "finish")
    hook(Catalog, "query", lambda _, sql, *__: sql.startswith(("INSERT", "DELETE", "UPDATE")))


def crash_images(monkeypatch, folder, work):
    """Copies of the folder as a kill at each step of `work` would leave it."""
    images = []

    def photograph():
        images.append(shutil.copytree(folder, folder.with_name(f"image{len(images)}")))

    with monkeypatch.context() as patch:
        at_each_step(patch, photograph)
        work()
    assert len(images) > 8
    return images


def assert_carries_on(folder, change, after):
    assert held(folder) in ({0, 5}, after)
    assert verify(folder).problems == ()
    with closing(Catalog(folder)) as catalog:
        change(catalog)
    assert (held(folder), litter(folder)) == (after, [])


@pytest.mark.parametrize("name", CHANGES)
def test_a_kill_at_each_step(monkeypatch, catalog, before, name):
    change, after = CHANGES[name]
    for image in crash_images(monkeypatch, before, lambda: change(catalog)):
        assert_carries_on(image, change, after)


@pytest.mark.parametrize("name", CHANGES)
def test_a_full_disk_from_each_step_on(monkeypatch, before, name):
    change, after = CHANGES[name]
    for room in count():
        folder, steps = shutil.copytree(before, before.with_name(f"full{room}")), count()

        def fill(room=room, steps=steps):
            if next(steps) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with closing(Catalog(folder)) as catalog, monkeypatch.context() as patch:
            at_each_step(patch, fill)
            with suppress(StoreError, OSError):
                change(catalog)
        assert_carries_on(folder, change, after)
        if next(steps) <= room:
            break
    assert room > 8


def test_a_kill_at_each_step_of_a_repair(monkeypatch, before):
    flip(before / "catalog.sqlite", 0)
    for image in crash_images(monkeypatch, before, lambda: verify(before, verification.repair)):
        assert verify(image, verification.repair).lost == ()
        assert held(image) == {0, 5}


def test_a_merge_follows_a_replacement_made_while_it_copies(catalog, before):
    pending = [7]

    def meddle(_):
        while pending:
            add(catalog, pending.pop(), "/toys/5", replace=True)

    merging.merge(before.with_name("backup"), [before], meddle)
    assert held(before.with_name("backup")) == {0, 7}


def test_no_flip_in_the_catalog_goes_unnoticed_or_costs_a_fingerprint(catalog, before):
    def contents(folder):
        with closing(Catalog(folder)) as opened:
            return held(folder), opened.references()

    sound, expected = (before / "catalog.sqlite").read_bytes(), contents(before)
    used = np.flatnonzero(np.frombuffer(sound, np.uint8))
    used = used[(used < 60) | (used > 63)]  # a higher format number is refused as such
    noticed = 0
    for trial, at in enumerate(
        np.random.default_rng(0).choice(used, FLIPS, replace=False).tolist()
    ):
        (before / "catalog.sqlite").write_bytes(sound)
        flip(before / "catalog.sqlite", at, at % 8)
        try:
            assert contents(before) == expected
        except DamageError:
            noticed += 1
            if trial % REPAIR_EVERY == 0:
                copy = shutil.copytree(before, before.with_name(f"flip{at}"))
                assert verify(copy, verification.repair).problems
                assert held(copy) == {0, 5}
    assert noticed > FLIPS / 2
