"""Outputs never cost a file, and a stopped command leaves nothing behind."""

import os
import random
import shutil
import signal
import subprocess
import sys
import wave
from contextlib import contextmanager
from pathlib import Path

import pytest
from kit import excerpt, wait_until

from cliptrace.files.drafts import replacing

TRUTH = "query_id,ref_id,query_start,query_end,ref_start,ref_end\ncopy,song,0,5,3,8\n"
SEARCH = "search in --index stocked"
WRITERS = [
    f"{SEARCH} --output",
    f"{SEARCH} --report",
    "duplicates in --output",
    "duplicates --index stocked --report",
    "list --index stocked --output",
    *(
        f"evaluate truth.csv --index stocked --queries in --{option}"
        for option in ("output", "plot", "write-run", "write-vsc")
    ),
]
COMMAND = sys.executable, "-m", "cliptrace"


@pytest.fixture
def run(no_workers, capfd, monkeypatch, tmp_path, stocked):
    from cliptrace.cli import main

    monkeypatch.chdir(tmp_path)
    excerpt(tmp_path / "in/copy.wav", 2, 3, 8)
    Path("truth.csv").write_text(TRUTH)

    def run(call):
        monkeypatch.setattr(sys, "argv", ["cliptrace", *call.split()])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, *capfd.readouterr()

    return run


def tree(folder=Path()):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def named_for(call, stem):
    return stem + {"report": ".html", "plot": ".png"}.get(call.rpartition("--")[2], ".txt")


@pytest.mark.parametrize("call", WRITERS)
def test_no_option_writes_over_media_or_into_an_index(run, call):
    shutil.copytree("stocked", "other")
    Path("review").mkdir()
    Path("review/verdicts.sqlite").touch()
    Path("door").symlink_to("other/prints")
    names = [named_for(call, s) for s in ("stocked/a", "other/a", "review/a", "door/a")]
    makers = {
        "renamed": lambda name: shutil.copy("in/copy.wav", name),
        "hard": lambda name: os.link("in/copy.wav", name),
        "soft": lambda name: Path(name).symlink_to("in/copy.wav"),
        "catalog": lambda name: Path(name).symlink_to("stocked/catalog.sqlite"),
        "loop": lambda name: Path(name).symlink_to(name),
    }
    for stem, make in makers.items():
        names.append(named_for(call, stem))
        make(names[-1])
    before = tree()
    for name in *names, "in/copy.wav", "stocked/catalog.sqlite", "new.mp4", "in":
        status, out, err = run(f"{call} {name}")
        assert (status, out, name in err) == (2, "", True)
    assert tree() == before


def test_inputs_that_are_text_and_offline_references_are_kept(run, stocked):
    Path("notes").write_text("to do")
    Path("in/link").symlink_to("../notes")
    stocked.add(shutil.copy("in/copy.wav", "offline"))
    Path("offline").unlink()
    before = tree()
    for call, cause in {
        f"{SEARCH} --output notes": "in an input folder",
        f"{SEARCH} --output offline": "a reference",
        "search in --against notes --output in/link": "an input",
        f"{SEARCH} --output a.html --report ./a.html": "two outputs",
        "evaluate truth.csv --index stocked --write-run truth.csv": "an input",
    }.items():
        status, _, err = run(call)
        assert (status, cause in err) == (2, True)
    assert tree() == before


@pytest.mark.parametrize(
    "call", [*WRITERS, *(f"{SEARCH} --format {format_} --output" for format_ in ("csv", "json"))]
)
def test_an_earlier_result_is_replaced_even_among_the_inputs(run, call):
    name = named_for(call, "in/result")
    assert run(f"{call} {name}")[0] == 0
    Path(name).chmod(0o600)
    first = Path(name).stat()
    assert run(f"{call} {name}")[0] == 0
    assert Path(name).stat().st_ino != first.st_ino
    assert Path(name).stat().st_mode == first.st_mode


def test_a_failed_run_keeps_the_earlier_result_behind_a_link(run):
    Path("out.csv").write_text("old")
    Path("r.html").write_text("old")
    Path("link").symlink_to("out.csv")
    before, outputs = tree(), "--format csv --output link --report r.html"
    for call in "search gone.mp4 --index stocked", "search in --against gone", "duplicates gone":
        assert run(f"{call} {outputs}")[0] == 1
    assert run(f"{SEARCH} --method typo {outputs}")[0] == 2
    assert tree() == before
    assert run(f"{SEARCH} --format csv --output link")[0] == 0
    assert Path("link").is_symlink()
    assert "song.wav" in Path("out.csv").read_text()


def test_a_draft_is_no_input(run):
    Path("in/.cliptrace-0123.partial").write_text("as it is just before it gets its name")
    with replacing(Path("in/beside.csv")):
        status, _, err = run(f"{SEARCH} --output in/out.csv")
    assert (status, err) == (0, "1 copy found. Files: 1 searched.\n")


@pytest.mark.parametrize("call", WRITERS)
def test_a_full_disk_is_told_with_the_name(run, call):
    Path(name := named_for(call, "full")).symlink_to("/dev/full")
    status, _, err = run(f"{call} {name} --format csv")
    assert status == 1
    assert err.endswith(f"error: cannot write {name}: No space left on device\n")


def test_standard_output_is_utf8_appends_and_is_named_when_full(stocked, tmp_path):
    stocked.annotate(stocked.references(), tags={"owner": "東宝"})
    command = *COMMAND, "list", "--index", stocked.path
    settings = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "stderr": subprocess.PIPE}
    log = tmp_path / "log"
    for more in (), ("--output", "/dev/stdout"):
        with log.open("ab") as file:
            subprocess.run([*command, *more], stdout=file, check=True, **settings)
    assert log.read_text("utf-8").count("東宝") == 6
    with Path("/dev/full").open("wb") as file:
        done = subprocess.run(command, stdout=file, **settings)
    message = b"error: cannot write to standard output: No space left on device\n"
    assert (done.returncode, done.stderr) == (1, message)


def test_files_are_written_though_nobody_reads_the_table(tmp_path):
    (tmp_path / "truth.csv").write_text(TRUTH)
    (tmp_path / "run.txt").write_text("R copy song 3 8 1 0")
    with started(tmp_path, "evaluate", "truth.csv", "run.txt", "--write-vsc", "v.csv") as process:
        process.stdout.close()
        assert "error" not in process.stderr.read()
    assert "Q000000,R000000" in (tmp_path / "v.csv").read_text()


@contextmanager
def started(folder, *arguments, before=()):
    """Workers share standard error, so `communicate` returns only once they have gone too."""
    (folder / "tmp").mkdir()
    with subprocess.Popen(
        [*before, *COMMAND, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "tmp")},
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(random.Random(0).randbytes(8000) * 7200)
    return path


@pytest.mark.parametrize(
    ("number", "call", "sign"),
    [
        (signal.SIGTERM, "search {0} --against {0} --output out.csv", "tmp/*/incoming/*/lock"),
        (signal.SIGHUP, "duplicates {0} --report r.html", "tmp/*/incoming/*/lock"),
        (signal.SIGTERM, "simulate {0} --output t --transform A2 --each 999", "t/queries/*"),
        (signal.SIGHUP, "demo --keep kept", "kept/originals/*"),
    ],
)
def test_a_signal_leaves_nothing(tmp_path, long, number, call, sign):
    with started(tmp_path, *call.format(long).split()) as process:
        wait_until(lambda: any(tmp_path.glob(sign)) or process.poll())
        process.send_signal(number)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == -number
    assert list(tmp_path.glob("*/*")) == []
    assert tree(tmp_path) == {}


def test_nohup_is_heeded(tmp_path, long):
    with started(tmp_path, "add", long, "--index", "i", before=["nohup"]) as process:
        wait_until(lambda: any(tmp_path.glob("i/incoming/*/lock")))
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert (process.returncode, list(tmp_path.glob("i/incoming/*"))) == (-signal.SIGTERM, [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_server_shuts_down(tmp_path, number):
    with started(tmp_path, "serve", "--index", "i", "--port", 0) as process:
        assert process.stderr.readline().startswith("Serving")
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0
    assert not (tmp_path / "i-review/cliptrace-scratch").exists()


def test_the_monitor_sums_up_on_a_hangup(tmp_path, stocked, long):
    with started(tmp_path, "monitor", "-", "--index", stocked.path) as process:
        process.stdin.buffer.write(long.read_bytes()[:400_000])  # more than a pipe holds
        process.send_signal(signal.SIGHUP)
        out, _ = process.communicate()
    assert (process.returncode, '"summary"' in out) == (0, True)
