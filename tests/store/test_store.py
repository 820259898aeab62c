"""The store with toy kinds of fingerprint, against a dictionary."""

import errno
import os
import shutil
import uuid
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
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
TOY = Kind("toy", 1, "audio", ROW, 2, None, {"size": 2})
KEYS = WordKind("keys", 1, TOY, 8, lambda rows: Words(rows["key"], rows["frame"]))
EXTRA = Kind("extra", 1, "audio", ROW, 2, None, optional=True)
EXTRA_KEYS = replace(KEYS, name="extra-keys", kind=EXTRA)


def rows_of(seed):
    rng = np.random.default_rng(seed)
    rows = np.zeros([300, 0, 1, 40, 2500][seed % 5], ROW)
    rows["frame"] = np.sort(rng.integers(rng.choice([3, 41, 400]), size=len(rows)))
    rows["key"] = rng.integers(256, size=len(rows))
    return rows


def add(catalog, seed, path=None, *, replace=False, invert=True, extra=False):
    """Add the content of this seed, as a job would."""
    path, sha256 = path or f"/toys/{seed}", f"{seed:064}"
    wanted, stored = [KEYS, EXTRA_KEYS][: 1 + extra], []
    info = {"seconds": 1.0, "media": ("audio",), "damage": ()}
    about = {"path": path, "sha256": sha256, "size": 1, "info": info, "methods": ["toy"]}
    about |= {"track": 0, "tracks": 1, "kinds": [words.kind.key for words in wanted]}
    with Writer(catalog) as writer:
        for kind in (words.kind for words in wanted):
            kinds.record(catalog, kind)
            file = FingerprintWriter(writer.incoming / f"{uuid.uuid4().hex}.{kind.name}", kind)
            for block in np.array_split(rows_of(seed), 7):
                file.write(block)
            chunks = file.finish()
            chunks.write_trailer(about | kinds.definition_of(catalog, kind.key).trailer())
            stored.append(NewFingerprint(*kind.key, chunks.frames, chunks.path))
        new = NewReference(path, "", sha256, 1, ("toy",), MediaInfo(**info), tuple(stored))
        writer.add(new, replace=replace)
        for words in wanted if invert else ():
            compaction.update(writer, words)


def remove(catalog, seed, *, invert=True):
    reference = catalog.by_hash(f"{seed:064}")
    with Writer(catalog) as writer:
        writer.remove([(reference.id, path) for path in reference.paths] if reference else [])
        if invert:
            compaction.update(writer, KEYS)


def held(folder, word_kind=KEYS):
    """The seeds that have a kind, after checking that the index finds exactly their words."""
    with closing(Catalog(folder)) as catalog:
        view = Snapshot(catalog, [word_kind.kind], [word_kind])
        seeds = {reference.id: int(reference.sha256) for reference in catalog.references()}
        owners = {i: seeds[f.reference] for i, f in view.fingerprints(word_kind.kind).items()}
        index = view.inverted(word_kind)
        found = index.lookup(np.arange(256), 1 << 40)
        ids, frames = (column.tolist() for column in index.locate(found.positions))
        words = Counter(
            (owners[i], frame, key)
            for i, frame, key in zip(ids, frames, found.probes.tolist(), strict=True)
            if i >= 0
        )
    assert words == Counter((s, *row) for s in owners.values() for row in rows_of(s).tolist())
    assert word_kind.kind.optional or sorted(owners.values()) == sorted(seeds.values())
    return set(owners.values())


def both(folder):
    return held(folder), held(folder, EXTRA_KEYS)


def kinds_of(names, known=(TOY, EXTRA)):
    return known if "toy" in names else ()


def verify(folder, run=verification.verify, known=(TOY, EXTRA)):
    return run(folder, partial(kinds_of, known=known), lambda _: None)


def litter(folder):
    """The files that the catalog does not name."""
    with closing(Catalog(folder)) as catalog:
        sql = "SELECT file FROM fingerprints UNION SELECT file FROM segments"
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
    rng, model, extras = np.random.default_rng(seed), set(), set()
    for _ in range(30):
        content, invert = int(rng.integers(12)), rng.random() < 0.6
        if rng.random() < 0.6:
            add(catalog, content, invert=invert, extra=(extra := bool(rng.random() < 0.3)))
            model.add(content)
            extras.update([content] * extra)
        else:
            remove(catalog, content, invert=invert)
            model.discard(content)
            extras.discard(content)
        assert both(catalog.folder) == (model, extras)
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


@pytest.mark.parametrize("change", [{"version": 2}, {"settings": {"step": 2}}])
def test_other_words_are_derived_from_the_fingerprints(catalog, change):
    add(catalog, 0)
    (old,) = catalog.query("SELECT file FROM segments")
    halved = replace(KEYS, words=lambda rows: Words(rows["key"] // 2, rows["frame"]), **change)
    for pending in 1, 0:  # by the search itself, and then once and for all by a writer
        view = Snapshot(catalog, [TOY], [halved])
        found = view.inverted(halved).lookup(np.arange(256), 1 << 40)
        assert found.probes.tolist() == sorted(rows_of(0)["key"] // 2)
        assert len(view.pending(halved)) == pending
        with Writer(catalog) as writer:
            compaction.update(writer, halved)
    (new,) = catalog.query("SELECT file FROM segments")
    assert new != old


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"settings": {"size": 3}}, "size = 2 rather than 3"),
        ({"rate": 4}, "rate = 2 rather than 4"),
        ({"dtype": np.dtype([("frame", "<u4"), ("key", "<i2")])}, "row = "),
    ],
)
def test_fingerprints_made_with_other_settings_are_refused(catalog, change, told):
    add(catalog, 0)
    with pytest.raises(StoreError, match=f"toy fingerprints of version 1 were made with {told}"):
        Snapshot(catalog, [replace(TOY, **change)])


def test_a_number_that_gains_a_name_is_no_other_setting(catalog):
    add(catalog, 0)
    named = replace(TOY, settings={"size": 2, "depth": 5})
    assert Snapshot(catalog, [named]).rows(named, 1).tolist() == rows_of(0).tolist()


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


START = {0, 5}, {5}
"""The seeds that `before` holds, and those of them that have the extra kind."""
# Each change to that index, and what it holds afterwards.
CHANGES = {
    "add and merge segments": (lambda catalog: add(catalog, 4), ({0, 4, 5}, {5})),
    "fill in a kind": (lambda catalog: add(catalog, 0, extra=True), ({0, 5}, {0, 5})),
    "remove and purge": (lambda catalog: remove(catalog, 5), ({0}, set())),
    "replace": (lambda catalog: add(catalog, 4, "/toys/5", replace=True), ({0, 4}, set())),
    "merge": (
        lambda catalog: merging.merge(
            catalog.folder, [catalog.folder.parent / "other"], kinds_of, bool
        ),
        ({0, 3, 5}, {3, 5}),
    ),
}


@pytest.fixture
def before(catalog):
    add(catalog, 0)
    add(catalog, 5, extra=True)
    with closing(Catalog(catalog.folder.parent / "other", create=True)) as other:
        add(other, 3, extra=True)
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
    assert both(folder) in (START, after)
    assert verify(folder).problems == ()
    with closing(Catalog(folder)) as catalog:
        change(catalog)
    assert (both(folder), litter(folder)) == (after, [])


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


@pytest.mark.parametrize("known", [(TOY, EXTRA), (TOY,)], ids=["known", "unknown"])
def test_a_kill_at_each_step_of_a_repair(monkeypatch, before, known):
    flip(before / "catalog.sqlite", 0)
    repair = partial(verify, run=verification.repair, known=known)
    for image in crash_images(monkeypatch, before, lambda: repair(before)):
        assert repair(image).lost == ()
        assert both(image) == START


def test_a_merge_follows_a_replacement_made_while_it_copies(catalog, before):
    pending = [7]

    def meddle(_):
        while pending:
            add(catalog, pending.pop(), "/toys/5", replace=True)

    merging.merge(before.with_name("backup"), [before], kinds_of, meddle)
    assert held(before.with_name("backup")) == {0, 7}


def test_no_flip_in_the_catalog_goes_unnoticed_or_costs_a_fingerprint(catalog, before):
    def contents(folder):
        with closing(Catalog(folder)) as opened:
            return both(folder), opened.references()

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
                assert both(copy) == START
    assert noticed > FLIPS / 2
