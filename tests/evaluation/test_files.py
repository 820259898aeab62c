import io
import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cliptrace import Span
from cliptrace.evaluation import (
    Copy,
    Query,
    Run,
    TableError,
    Truth,
    VscExport,
    evaluate,
    read_run,
    read_truth,
    write_results,
    write_run_file,
    write_truth,
)
from cliptrace.files.tables import Numbers

HEADER = "query_id,transform,seconds,ref_id,query_start,query_end,ref_start,ref_end\n"
PLAIN = HEADER + "q1,T1,1800,café,2.5,12.125,1200,1210.5\nq2,T1,1800,,,,,\n"
COPY = Copy("q1", "café", Span(2.5, 12.125), Span(1200, 1210.5))
TRUTH = Truth([COPY], {"q1": Query("T1", 1800), "q2": Query("T1", 1800)})
RUN_FILE = """I trial.1
P BALANCED
V 0.5
S Some System 4
C a processor
M 8 GB
T q1 2.0
T q2 4
R q1 café.mpg 1200 1210.5 0.5 2.5
R q2 other.mpg 0 5 0.25 1
"""
quick = settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


def written(write, value):
    file = io.StringIO()
    write(value, file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        PLAIN.replace(",", ";"),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("1800", "1.800"),
        "Our test,,,\n\n" + PLAIN + ",,,,,,,\n\n",
        PLAIN.replace("query_start", "Query Start (s)").replace("ref_id", "refId"),
        PLAIN.replace("1200", '"1,200"').replace("1800", "0:30:00").replace("1210.5", "20:10.5"),
        PLAIN.replace(",,,,,", ""),
        PLAIN.replace(",,,,,", ",N/A,-,-,-,-"),
        PLAIN.replace("ref_end", "ref_end,notes").replace("1210.5", '1210.5,"two\nlines"'),
        PLAIN + PLAIN,
    ],
)
def test_truth_however_it_was_saved(saved, text):
    assert read_truth(saved(text)) == TRUTH


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("q3,T1,9,r,abc,2,3,4", "query_start is 'abc', not a number"),
        ("q3,T1,9,r,1,2,3,nan", "ref_end is 'nan'"),
        ("q3,T1,9,r,1,2,3", "no ref_end"),
        ("q3,T1,9,r,-1,2,3,4", "negative"),
        ("q3,T1,9,r,5,2,3,4", r"query_end \(2\) is not after query_start \(5\)"),
        ("q3,T1,9,,1,2,3,4", "no ref_id"),
        (",T1,9,r,1,2,3,4", "no query_id"),
        ("checked in May", "stands alone"),
        ("q3,T1,9,r,1,5,2,5,3,4", "10 cells under 8 headings"),
        ('q3,T1,9,"r,1,2,3,4', "quote"),
        ("q1,T2,1800,r,1,2,3,4", "transform of q1 is 'T2' here and 'T1' further up"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(saved, row, cause):
    with pytest.raises(TableError, match=rf"file\.csv, line 5: .*{cause}"):
        read_truth(saved(f"{PLAIN}\n{row}\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.encode("cp1252"), "line 2: not UTF-8"),
        (PLAIN.encode("utf-16"), "line 1: not UTF-8"),
        (PLAIN.replace("ref_end", "stop"), "line 1: the header lacks the columns ref_end"),
        (PLAIN.replace("transform", "ref_id"), "two columns named ref_id"),
        (HEADER.replace(",", ";") + "q;T;9;r;1;2;3;1.234", "line 2: .* may be 1.234 or 1234"),
        (HEADER, "no rows"),
        ("", "no line is a header"),
    ],
)
def test_a_bad_file_is_explained(saved, text, message):
    with pytest.raises(TableError, match=message):
        read_truth(saved(text))


def test_a_run_file_is_read_and_written(saved):
    run = read_run(saved(RUN_FILE))
    assert run.results == [
        Copy("q1", "café.mpg", Span(2.5, 13), Span(1200, 1210.5), 0.5),
        Copy("q2", "other.mpg", Span(1, 6), Span(0, 5), 0.25, weak=True),
    ]
    assert (run.name, run.profile, run.system) == ("trial.1", "balanced", "Some System 4")
    assert run.processing_s == {"q1": 2, "q2": 4}
    assert read_run(saved(written(write_run_file, run))) == run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("R q1 r 1 2 3", "expected `R queryId videoId"),
        ("R q1 r 5 2 3 4", "before refStart"),
        ("T q3 soon", "processingTime is 'soon'"),
        ("T q1 1", "a second T line"),
        ("V 3", "a second V line"),
        ("X 3", "a line starts with"),
    ],
)
def test_a_bad_line_of_a_run_file_is_named(saved, line, cause):
    with pytest.raises(TableError, match=f"line 11: .*{cause}"):
        read_run(saved(RUN_FILE + line))


def test_written_ids_stay_text_and_still_match(saved):
    truth = Truth([COPY._replace(query="=cmd()", reference="a\x1b[2J")])
    text = written(write_truth, truth)
    assert "./=cmd(),a\\x1b[2J" in text
    assert evaluate(read_truth(saved(text)), Run(truth.copies)).overall.misses == 0


def test_vsc_ids_that_fit_stay_and_none_is_given_twice():
    truth = Truth([COPY._replace(query="Q100", reference=name) for name in ("film", "R0", "12")])
    run = Run([COPY._replace(query="Query", reference=name) for name in ("R1", "a", "film")])
    export = VscExport(truth, run)
    assert export.queries == {"Q100": "Q100", "Query": "Q000000"}
    of_truth = {"R0": "R0", "12": "R000012", "film": "R000001"}
    assert VscExport(truth, Run([])).references == of_truth
    assert export.references == of_truth | {"R1": "R000002", "a": "R000003"}


def test_rows_of_a_query_may_spell_its_transform_differently(saved):
    assert read_truth(saved(PLAIN + "q1,t1,1800,r,1,2,3,4\n")).queries == TRUTH.queries


ids = st.text('aé%20 ,;"', max_size=5).map("x{}x".format)
times = st.integers(0, 10**6).map(lambda n: n / 8)


@quick
@given(st.lists(st.tuples(ids, ids, times, times, st.floats(-1e9, 1e9)), min_size=1, max_size=4))
def test_what_is_written_reads_back(saved, rows):
    results = [Copy(q, r, Span(a, a + 2), Span(b, b + 2), score) for q, r, a, b, score in rows]
    for write in write_run_file, write_results:
        assert read_run(saved(written(write, Run(results)))).results == results
    copies = [result._replace(score=0.0) for result in results]
    assert set(read_truth(saved(written(write_truth, Truth(copies)))).copies) == set(copies)


@quick
@given(st.integers(0, 10**11), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_numbers_of_any_country(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(".,", marks))
    assert Numbers(iter([text]), None).seconds("time", text) == hundredths / 100


@quick
@given(st.integers(0, 160), st.integers(0, 6), st.text(',;"\n\r\0 .:-e19R\u0663\xb2', max_size=6))
def test_damage_gives_a_result_or_a_table_error(saved, at, cut, junk):
    for read, text in (read_truth, PLAIN), (read_run, RUN_FILE):
        with suppress(TableError):
            found = read(saved(text[:at] + junk + text[at + cut :]))
            for copy in found.copies if read is read_truth else found.results:
                assert 0 <= copy.reference_span.start <= copy.reference_span.end


def cliptrace(*arguments):
    command = [sys.executable, "-m", "cliptrace", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_scores_converts_and_plots(saved, tmp_path):
    matches = saved(
        "query_id,ref_id,query_start,query_end,ref_start,ref_end,score,media,weak\n"
        "in/q1.mkv,/refs/café.mp4,2.5,12.125,1200,1210.5,40,audio,false\n"
        "in/q2.mkv,/refs/café.mp4,0,5,0,5,3,audio,true\n",
        "matches.csv",
    )
    run, vsc, plot = tmp_path / "run.txt", tmp_path / "vsc.csv", tmp_path / "det.svg"
    outputs = "--write-run", run, "--write-vsc", vsc, "--plot", plot
    done = cliptrace("evaluate", saved(PLAIN), matches, "--format", "json", *outputs)
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    overall = json.loads(done.stdout)[-1]
    assert (overall["nofa_actual"], overall["nofa_threshold"], overall["micro_ap"]) == (0, 40, 1)
    assert "V 40.0\n" in run.read_text("utf-8")
    row = "Q000000,R000000,2.5,12.125,1200.0,1210.5"
    assert vsc.read_text("utf-8").splitlines()[1] == f"{row},40.0"
    truth, ids = (tmp_path / f"vsc.vsc-{part}.csv" for part in ("truth", "ids"))
    assert truth.read_text() == f"query_id,ref_id,query_start,query_end,ref_start,ref_end\n{row}\n"
    assert ids.read_text("utf-8") == "vsc_id,original_id\nQ000000,q1\nQ000001,q2\nR000000,café\n"
    assert evaluate(read_truth(truth), read_run(vsc)).overall.micro_ap == 1
    assert "Share of copies missed" in plot.read_text("utf-8")
    table = cliptrace("evaluate", saved(PLAIN), run, "--threshold", 1, "--errors").stdout
    assert "2000.000 / 0.000" in table
    assert table.splitlines()[-1].split()[:4] == ["false", "alarm", "T1", "q2"]


def test_the_command_never_writes_over_its_input(saved):
    truth = saved(PLAIN)
    done = cliptrace("evaluate", truth, saved(RUN_FILE, "run.txt"), "--output", truth)
    assert done.returncode == 2
    assert truth.read_text("utf-8") == PLAIN
