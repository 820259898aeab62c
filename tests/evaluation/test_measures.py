import math
import random
from itertools import pairwise, product
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cliptrace import Span, UsageError
from cliptrace.evaluation import Copy, Query, Run, Truth, evaluate
from cliptrace.files.names import resolve


def copy(query="q", reference="r", at=(0, 10), source=(20, 30), score=1.0, weak=False):
    return Copy(query, reference, Span(*at), Span(*source), score, weak)


def hour_of(*copies):
    return Truth(list(copies), {"q": Query("T1", 3600)})


def test_the_costs_in_the_crim_paper():
    """201 queries against 400 hours: a false alarm costs 107, and 6 misses more make 0.152."""
    names = [f"q{n}" for n in range(201)]
    copies = [copy(name) for name in names[:134]]
    truth = Truth(copies, dict.fromkeys(names, Query("T22", 83.7)))
    run = Run([*copies[6:], copy("q200", score=0.5)])
    figures = evaluate(truth, run, year=2010, reference_hours=400).transforms["T22"]
    assert (figures.misses, figures.false_alarms) == (6, 1)
    assert figures.balanced.actual == pytest.approx(0.152, abs=5e-4)
    assert figures.nofa.actual - 6 / 134 == pytest.approx(107, abs=0.05)
    assert figures.nofa[1:] == (pytest.approx(6 / 134), 1.0, 1.0)


def test_the_constants_of_2009():
    figures = evaluate(hour_of(copy()), Run([copy(), copy(reference="other")])).overall
    assert (figures.nofa.actual, figures.balanced.actual) == (2000, 2)
    # The two are tied, so no threshold takes the hit alone.
    assert figures.nofa[1:] == (1, None, None)


def test_the_worked_example_of_vsc_and_vcsl():
    figures = evaluate(Truth([copy()]), Run([copy(at=(5, 15), source=(25, 35))])).overall
    assert (figures.micro_ap, figures.vcsl_precision, figures.vcsl_recall) == (0.25, 0.25, 0.25)
    assert figures.f1 == 0.5


def test_no_results_and_no_copies():
    silent = evaluate(hour_of(copy()), Run([])).overall
    assert (silent.nofa.actual, silent.nofa.optimal, silent.micro_ap, silent.f1) == (1, 1, 0, None)
    innocent = evaluate(hour_of(), Run([copy()])).overall
    assert (innocent.false_alarms, innocent.nofa, innocent.micro_ap) == (1, None, None)


@pytest.mark.parametrize(
    ("results", "misses", "false_alarms"),
    [
        pytest.param([copy(source=(29.9, 50))], 0, 0, id="any overlap is a hit"),
        pytest.param([copy(source=(30, 50))], 1, 1, id="touching is not"),
        pytest.param([copy(source=(20, 24)), copy(source=(24, 30))], 0, 1, id="extra fragment"),
        pytest.param([copy(source=(20, 26)), copy(source=(24, 30))], 1, 0, id="both discarded"),
        pytest.param([copy(), copy(score=0.1, weak=True)], 0, 0, id="weak discards nothing"),
        pytest.param([copy(weak=True)], 1, 0, id="weak is no hit"),
    ],
)
def test_trecvid_matching(results, misses, false_alarms):
    report = evaluate(hour_of(copy()), Run(results))
    assert (report.overall.misses, report.overall.false_alarms) == (misses, false_alarms)
    assert (len(report.missed), len(report.false_alarms)) == (misses, false_alarms)
    assert sum("right reference" in note for note in report.notes) == false_alarms


def test_the_best_score_takes_the_copy():
    run = Run([copy(source=(20, 28), score=1), copy(source=(28, 30), score=2)])
    assert evaluate(hour_of(copy()), run).overall.f1 == pytest.approx(1 / 3)


def test_a_result_gives_way_so_that_both_copies_are_hit():
    truth = hour_of(copy(source=(0, 10)), copy(at=(20, 30)))
    run = Run([copy(source=(8, 28), score=0.9), copy(source=(28, 30), score=0.8)])
    figures = evaluate(truth, run).overall
    assert (figures.misses, figures.false_alarms) == (0, 0)
    assert figures.curve.f1_sums == pytest.approx([0, 16 / 30, 4 / 30 + 4 / 12])


def best_pairing(copies, results):
    """Tries them all. Returns the number of hits and the sum of their F1."""

    def worth(choice):
        hits = [(r, c) for r, c in zip(results, choice, strict=True) if c]
        spans = [(r.reference_span, c.reference_span) for r, c in hits]
        f1 = sum(2 * a.overlap(b) / (a.seconds + b.seconds) for a, b in spans)
        valid = len({c for _, c in hits}) == len(hits)
        return valid, len(hits), sum(r.score for r, _ in hits), f1

    options = (
        [None, *(c for c in copies if c.reference_span.overlap(r.reference_span) > 0)]
        for r in results
    )
    return max(map(worth, product(*options)))[1::2]


@pytest.mark.parametrize("seed", range(60))
def test_every_threshold_has_the_best_pairing(seed):
    rng = random.Random(seed)
    true, found = (pairwise(sorted(rng.sample(range(40), rng.randint(2, 7)))) for _ in range(2))
    copies = [copy(source=span) for span in true]
    results = [copy(source=s, score=rng.randint(-1, 2), weak=rng.random() < 0.3) for s in found]
    figures = evaluate(hour_of(*copies), Run(results)).overall
    curve = figures.curve
    for place, threshold in enumerate(curve.thresholds):
        hits, f1 = best_pairing(copies, taken := [r for r in results if r.score >= threshold])
        assert curve.misses[place] == len(copies) - hits
        assert curve.false_alarms[place] == len(taken) - hits
        assert curve.f1_sums[place] == pytest.approx(f1)
    hits, f1 = best_pairing(copies, [r for r in results if not r.weak])
    assert (figures.misses, (figures.f1 or 0) * hits) == (len(copies) - hits, pytest.approx(f1))


def test_transforms_ignore_case_and_leave_the_total_its_name():
    queries = {n: Query(t, 60) for n, t in zip("abcd", ["Crop", "crop", "all", "ALL"], strict=True)}
    rows = evaluate(Truth([], queries), Run([])).rows
    assert [(row.transform, row.queries) for row in rows] == [
        ("all (transform)", 2),
        ("Crop", 2),
        ("all", 4),
    ]


def test_a_jingle_that_is_played_twice_is_found_twice():
    twice = [copy(), copy(at=(50, 60))]
    assert evaluate(hour_of(*twice), Run(twice)).overall.misses == 0
    assert evaluate(hour_of(*twice), Run(twice[1:])).missed == twice[:1]


def test_thresholds_are_per_transform_and_one_for_all():
    queries = {"a": Query("T10", 60), "b": Query("T2", 60)}
    run = Run(
        [copy("a", score=9), copy("a", "x", score=5, weak=True), copy("b", score=3, weak=True)],
        {"a": 1.0, "b": 3.0},
    )
    report = evaluate(Truth([copy("a"), copy("b")], queries), run)
    assert [row.transform for row in report.rows] == ["T2", "T10", "all"]
    assert [row.nofa[:3] for row in report.rows] == [(1, 0, 3), (0, 0, 9), (0.5, 0.5, 9)]
    assert [row.mean_processing_s for row in report.rows] == [3, 1, 2]
    lowered = evaluate(Truth([copy("a"), copy("b")], queries), run, threshold=3).overall
    assert (lowered.misses, lowered.false_alarms) == (0, 1)


def test_queries_that_the_truth_lacks():
    run = Run([copy(), copy("stray")])
    listed, vsc = evaluate(hour_of(copy()), run), evaluate(Truth([copy()]), run)
    assert listed.overall.false_alarms == 0
    assert "stray" in listed.notes[0]
    assert (vsc.overall.false_alarms, vsc.overall.nofa) == (1, None)
    with pytest.raises(UsageError, match="no query in common"):
        evaluate(hour_of(copy()), Run([copy("stray")]))
    with pytest.raises(UsageError, match="reference hours"):
        evaluate(hour_of(copy()), run, year=2010)


@pytest.mark.parametrize(
    ("name", "known", "meant"),
    [
        ("/media/talk.v2.mp4", ["talk.v2", "talk"], "talk.v2"),
        ("talk.v2", ["talk"], None),
        ("talk", ["/media/talk.MP4"], "/media/talk.MP4"),
        ("/media/a/intro.mp4", ["intro", "a/intro", "b/intro"], "a/intro"),
        ("/media/a/intro.mp4", ["b/intro.mp4"], None),
        ("intro.mp4", ["intro.wav"], None),
        ("C:\\clips\\intro.mp4", ["clips/intro"], "clips/intro"),
        ("./=sum.mp4", ["=sum"], "=sum"),
        ("cafe\u0301.mp4", ["caf\xe9"], "caf\xe9"),
        ("0012.mp4", ["12", "120"], "12"),
        ("0012.mp4", ["12", "0012"], "0012"),
    ],
)
def test_paths_meet_stems(name, known, meant):
    assert resolve([name], known).get(name) == meant


@pytest.mark.parametrize("typed", ["News", "news.", "\uff4eews", "news\0", "\x1b[32mnews\x1b[0m"])
def test_ids_that_differ_only_as_typing_does_are_pointed_out(typed):
    truth = hour_of(copy(reference="r"), copy(reference=typed))
    report = evaluate(truth, Run([copy(), copy(reference="/media/news.mp4")]))
    assert (report.overall.misses, report.overall.false_alarms) == (1, 1)
    assert f"{typed!r} and '/media/news.mp4' count as two files" in report.notes[0]


def test_an_ambiguous_id_is_refused():
    with pytest.raises(UsageError, match=r"intro may mean a/intro\.mp4 or b/intro\.mp4"):
        resolve(["a/intro.mp4", "b/intro.mp4"], ["intro"])
    with pytest.raises(UsageError, match="in the truth"):
        resolve(["intro"], ["a/intro.mp4", "b/intro.mp4"])


# With whole seconds, the definitions can be followed to the letter on sets.
spans = st.builds(lambda a, n: Span(a, a + n), st.integers(0, 12), st.integers(1, 8))
boxes = st.builds(copy, st.just("q"), st.sampled_from("rs"), spans, spans, st.integers(0, 3))


def seconds(copies, axis):
    return {(c.reference, t) for c in copies for t in range(*c[2 + axis])}


def touching(box, others):
    return [o for o in others if all(seconds([o], a) & seconds([box], a) for a in (0, 1))]


def plain_micro_ap(copies, results):
    total = recall = 0
    for score in sorted({r.score for r in results}, reverse=True):
        taken = [r for r in results if r.score >= score]
        reached = [c for c in copies if touching(c, taken)]
        right, claimed, true = (
            math.sqrt(math.prod(len(seconds(x, a) & seconds(y, a)) for a in (0, 1)))
            for x, y in [(taken, reached), (taken, taken), (copies, copies)]
        )
        total += right / claimed * (right / true - recall)
        recall = right / true
    return total


def plain_vcsl(own, others):
    return fmean(
        math.prod(
            sum(len(seconds([b], a) & seconds(touching(b, others), a)) for b in group)
            / sum(b[2 + a].seconds for b in group)
            for a in (0, 1)
        )
        for reference in "rs"
        if (group := [b for b in own if b.reference == reference])
    )


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(boxes, min_size=1, max_size=5), st.lists(boxes, min_size=1, max_size=8))
def test_the_sweeps_equal_the_definitions(copies, results):
    truth = hour_of(*copies)
    figures = evaluate(truth, Run(results)).overall
    assert figures.micro_ap == pytest.approx(plain_micro_ap(copies, results))
    assert figures.vcsl_precision == pytest.approx(plain_vcsl(results, copies))
    assert figures.vcsl_recall == pytest.approx(plain_vcsl(copies, results))
    assert 0 <= figures.balanced.optimal <= min(1, figures.balanced.actual)
