"""Inverted files, segment files and windows against naive models, on seeded random input."""

from collections import Counter

import numpy as np
import pytest
from kit import flip

from cliptrace import DamageError
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.segment import Words, build_segment, merge_segments
from cliptrace.matching.windows import Windows
from cliptrace.store.segments import PAGE, check_segment, open_segment, write_segment

EVERYTHING = 1 << 40


def random_segment(rng, ids, key_bits, payload_bytes, count):
    """A segment, and its words as (key, fingerprint id, frame, payload)."""
    lengths = rng.choice([0, 1, 50, 3000, 1 << 27], len(ids))
    bounds = np.append(0, np.cumsum(lengths))
    count *= bool(lengths.any())
    owners = rng.choice(np.flatnonzero(lengths), count)
    frames = rng.integers(lengths[owners]) if count else owners
    keys = ((1 << key_bits) - 1) - (rng.random(count) ** 4 * (1 << key_bits)).astype(np.int64)
    payload = rng.integers(0, 1 << 8 * payload_bytes, count, np.uint64)
    words = Words(keys, bounds[owners] + frames, payload[: count * bool(payload_bytes)])
    segment = build_segment(key_bits, payload_bytes, np.array(ids), bounds, lambda: [words])
    columns = keys, np.array(ids)[owners], frames, payload
    return segment, list(zip(*(column.tolist() for column in columns), strict=True))


def looked_up(index, keys, budget=EVERYTHING):
    found = index.lookup(keys, budget)
    payload = found.payload if len(found.payload) else np.zeros(len(found.probes), int)
    columns = keys[found.probes], *index.locate(found.positions), payload
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return Counter(row for row in rows if row[1] >= 0)


@pytest.mark.parametrize("seed", range(40))
def test_lookup_equals_a_scan_through_files_tombstones_and_merges(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("cliptrace.matching.segment.PIECE", 700)
    rng = np.random.default_rng(seed)
    key_bits, payload_bytes = int(rng.choice([1, 6, 13, 20])), int(rng.choice([0, 2, 4, 8]))
    segments, words = [], []
    for number in range(rng.integers(1, 4)):
        ids = range(4 * number + 1, 4 * number + rng.integers(2, 6))
        count = rng.choice([0, 1, 100, 3000])
        segment, own = random_segment(rng, ids, key_bits, payload_bytes, count)
        write_segment(segment, tmp_path / str(number))
        segments.append(open_segment(tmp_path / str(number)))
        words += own
    live = {i for i in range(13) if rng.random() < 0.7 or seed % 4 == 0}
    asked = {0, (1 << key_bits) - 1, *rng.integers(1 << key_bits, size=50).tolist()}
    asked |= {word[0] for word in words[::3]}
    keys = rng.permutation(sorted(asked))
    expected = Counter(word for word in words if word[0] in asked and word[1] in live)

    assert looked_up(InvertedFile(segments, live), keys) == expected
    merged = InvertedFile([merge_segments(segments, live)], live)
    assert looked_up(merged, keys) == expected
    assert merged.size == sum(word[1] in live for word in words)


@pytest.mark.parametrize(
    ("budget", "penalties", "read"),
    [(0, None, ""), (3, None, "bc"), (8, None, "bcd"), (17, None, "abcd"), (7, [1, 1, 9, 1], "bd")],
)
def test_a_budget_buys_whole_lists_shortest_first(budget, penalties, read):
    keys = np.repeat(np.arange(4), [8, 1, 2, 6 - (budget == 8)])
    words = Words(keys, np.arange(len(keys)))
    segment = build_segment(4, 0, np.array([1]), np.array([0, 20]), lambda: [words])
    found = InvertedFile([segment], {1}).lookup(
        np.arange(4), budget, penalties and np.array(penalties)
    )
    assert found.lengths.tolist() == np.bincount(keys).tolist()
    assert found.probes.tolist() == [key for key in keys if "abcd"[key] in read]


@pytest.mark.parametrize("seed", range(20))
def test_a_budget_is_spent_as_by_sorting(seed):
    rng = np.random.default_rng(seed)
    keys = np.repeat(np.arange(256), lengths := rng.integers(0, 8, 256))
    words = Words(keys, np.arange(len(keys)))
    segment = build_segment(8, 0, np.array([1]), np.array([0, len(keys)]), lambda: [words])
    penalties, budget = rng.choice([1, 1.5, 4], 256), int(rng.integers(1.2 * len(keys)))
    order = np.argsort(lengths * penalties, kind="stable")
    read = order[np.cumsum(lengths[order]) <= budget]
    found = InvertedFile([segment], {1}).lookup(np.arange(256), budget, penalties)
    assert found.probes.tolist() == keys[np.isin(keys, read)].tolist()


def test_a_flip_in_any_page_is_noticed_and_never_changes_an_answer(tmp_path):
    segment, words = random_segment(np.random.default_rng(1), [1, 2, 3], 13, 2, 5000)
    path, keys = tmp_path / "segment", np.array(sorted({word[0] for word in words[:3]}))
    write_segment(segment, path)
    sound, expected = path.read_bytes(), looked_up(InvertedFile([segment], {1, 2, 3}), keys)
    answers = []
    for at in [*range(0, len(sound), PAGE // 3), len(sound) - 1]:
        path.write_bytes(sound)
        flip(path, at, at % 8)
        with pytest.raises(DamageError):
            check_segment(path)
        try:
            answers.append(looked_up(InvertedFile([open_segment(path)], {1, 2, 3}), keys))
        except DamageError:
            continue
    assert answers, "a lookup reads only the pages that it needs"
    assert all(answer == expected for answer in answers)


@pytest.mark.parametrize("seed", range(30))
def test_windows_do_not_depend_on_how_the_stream_is_cut(seed):
    rng = np.random.default_rng(seed)
    step, before, after, length = rng.integers((1, 0, 0, 0), (9, 12, 12, 60)).tolist()
    expected, core = [], 0
    while core < length:
        last = core + step + after >= length
        stop, start = length if last else core + step, max(0, core - before)
        expected.append((list(range(length))[start : stop + after], start, range(core, stop), last))
        core = stop

    windows = Windows(step, before, after)
    blocks = np.split(np.arange(length), np.sort(rng.integers(length + 1, size=rng.integers(12))))
    got = [*(window for block in blocks for window in windows.push(block)), *windows.finish()]
    assert [(window.items.tolist(), *window[1:]) for window in got] == expected
