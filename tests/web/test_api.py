import csv
import io
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import numpy as np
import pytest
from kit import excerpt, wait_until

from cliptrace import UsageError
from cliptrace.cli import serve
from cliptrace.files.formats import MATCH_COLUMNS
from cliptrace.media.excerpts import cut_frames, measure
from cliptrace.web import service
from cliptrace.web.limits import Limits
from cliptrace.web.uploads import file_name

TOKEN = "sixteen-letters-or-more"


@pytest.fixture
def tune(tmp_path):
    return excerpt(tmp_path / "tune.wav", 2, 2, 7)


def post(http, path, route="search", **params):
    params = {"name": path.name, "wait": 300} | params
    return http.post(f"/api/{route}", params=params, content=path.read_bytes())


def files(index):
    """The uploads that a server holds."""
    return sorted(path.name for path in Path(f"{index.path}-review").glob("*/*/*"))


def test_search_gives_the_librarys_matches(http, stocked, medley):
    job = post(http, medley).raise_for_status().json()
    expected = stocked.search(medley)
    assert [Path(m["ref_id"]).name for m in job["matches"]] == ["film.mkv", "song.wav"]
    assert [m["score"] for m in job["matches"]] == [round(m.score, 3) for m in expected]
    assert job["matches"][0]["query_id"] == "medley.ts"
    assert set(MATCH_COLUMNS) <= set(job["matches"][0])
    assert post(http, medley, media="video").json()["copies"] == 1


def test_uploads_stay_out_of_the_index_folder(http, stocked, tune):
    size = stocked.info().size
    post(http, tune)
    assert (files(stocked), stocked.info().size) == (["tune.wav"], size)


def test_add_list_change_and_remove(http, stocked, originals, tmp_path):
    new = excerpt(tmp_path / "new.wav", 5, 0, 6)
    added = post(http, new, "references", tag=["owner=Émile"], ignore="0-1").json()["reference"]
    assert (added["tags"], added["ignored"]) == ({"owner": "Émile"}, [[0, 1]])
    assert post(http, new, "references", name="twice.wav").json()["reference"] == added
    assert files(stocked) == ["new.wav"]
    assert http.get("/api/references?q=éMILE").json() == {"total": 1, "references": [added]}
    url = f"/api/references/{added['sha256']}"
    assert http.patch(url, json={"ignored": [[3, 2]]}).status_code == 422
    http.patch(url, json={"tags": {"owner": None, "year": "2020"}})
    assert post(http, new).json()["matches"][0]["tags"] == {"year": "2020"}
    for reference in http.get("/api/references?limit=2").json()["references"]:
        assert http.delete(f"/api/references/{reference['sha256']}?wait=300").status_code == 200
    assert not Path(added["ref_id"]).exists()
    assert (originals / "song.wav").exists()
    assert http.get("/api/info").json()["references"] == 2
    assert post(http, new).json()["matches"] == []
    assert http.delete(url).status_code == 404


@pytest.mark.parametrize("route", ["search", "references"])
def test_a_bad_file_is_named_and_not_kept(http, stocked, originals, tmp_path, route):
    playlist = tmp_path / "list.m3u8"
    playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\n{originals}/film.mkv\n")
    answer = post(http, playlist, route)
    assert answer.status_code == 422
    assert answer.json()["error"].startswith("list.m3u8: a playlist")
    assert files(stocked) == []


def test_wrong_calls_are_explained(http, tune):
    assert "unknown method" in post(http, tune, method="guess").json()["detail"]
    assert "KEY=VALUE" in post(http, tune, "references", tag="owner").json()["detail"]
    assert http.post("/api/search", files={"file": b"x"}).status_code == 415
    assert http.get("/api/jobs").json() == []


@pytest.mark.parametrize(
    ("given", "stored"),
    [("../../a.mp4", "a.mp4"), ("C:\\x\\a:b", "a_b"), ("..", "upload"), ("é" * 300, "é" * 100)],
)
def test_an_upload_cannot_choose_its_place(given, stored):
    assert file_name(given) == stored


def test_previews_show_the_same_moments(http, medley, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "PART_S", 3)
    job = post(http, medley).json()
    url, frames = f"/api/jobs/{job['id']}/matches/1", []
    for side, part in ("query", 1), ("reference", 1), ("reference", 0):
        clip = tmp_path / "clip.mp4"
        clip.write_bytes(http.get(f"{url}/{side}.mp4?part={part}").content)
        assert measure(clip) == (("audio", "video"), pytest.approx(2.5, abs=0.3))
        frames.append(next(cut_frames(clip, 25, 25, 1, (32, 18))).ravel())
    _, same, earlier = np.corrcoef(frames)[0]
    assert same > 0.95 > earlier
    assert http.get(f"{url}/query.mp4?part=2").status_code == 404
    assert http.get(f"{url[:-1]}0/query.mp4").status_code == 404


def test_a_file_that_took_a_references_place_is_not_served(http, stocked, originals, tmp_path):
    song, film = (shutil.copy(originals / name, tmp_path) for name in ("song.wav", "film.mkv"))
    stocked.add([song, film])
    stocked.remove(originals)
    jobs = [post(http, Path(path)).json()["id"] for path in (song, film)]
    for path in song, film:
        shutil.copy(originals / "mute.mkv", path)
    sound, picture = (http.get(f"/api/jobs/{job}/matches/1/reference.mp4") for job in jobs)
    assert sound.status_code == 410
    assert picture.headers["Picture-Source"] == "thumbnails"


def test_verdicts_outlive_the_server_and_the_name(serving, stocked, medley):
    with serving() as http:
        url = f"/api/jobs/{post(http, medley, name='=cmd.ts').json()['id']}"
        for number, verdict in (1, "dismissed"), (1, "confirmed"), (2, "dismissed"), (2, None):
            http.put(f"{url}/matches/{number}/verdict", json={"verdict": verdict})
        text = http.get(f"{url}/report").text
        assert "<td>confirmed</td>" in text
        assert str(stocked.path) not in text
    assert files(stocked) == []
    with serving() as http:
        for options in {}, {"media": "audio"}:
            matches = post(http, medley, **options).json()["matches"]
            assert [match["verdict"] for match in matches] == ["confirmed", None]
        (row,) = csv.DictReader(io.StringIO(http.get("/api/verdicts?format=csv").text))
        assert (row["query_id"], row["verdict"]) == ("./=cmd.ts", "confirmed")
        assert [record["query_id"] for record in http.get("/api/verdicts").json()] == ["=cmd.ts"]


def test_progress_a_full_queue_and_cancelling(start, stocked, tune, monkeypatch):
    http, go = start(queue=2), threading.Event()
    search = http.service.search

    def held(job, options):
        job.report(0.25)
        go.wait(300)
        return search(job, options)

    monkeypatch.setattr(http.service, "search", held)
    try:
        running, waiting, refused = (post(http, tune, wait=0) for _ in range(3))
        assert [r.status_code for r in (running, waiting, refused)] == [202, 202, 429]
        assert "limit of 2 jobs" in refused.json()["detail"]
        wait_until(lambda: http.get(running.headers["Location"]).json()["progress"] == 0.25)
        assert http.delete(running.headers["Location"]).status_code == 409
        assert http.delete(waiting.headers["Location"]).status_code == 204
    finally:
        go.set()
    assert http.get(running.headers["Location"], params={"wait": 300}).json()["copies"] == 1
    assert files(stocked) == ["tune.wav"]


def test_large_bodies_are_refused(start, stocked):
    http = start(upload_bytes=10**6)
    for body in bytes(10**6 + 1), iter([bytes(600_000)] * 2):
        answer = http.post("/api/search?name=big.mp4", content=body)
        assert answer.status_code == 413
        assert "big.mp4: larger than the limit of 1 MB" in answer.json()["detail"]
    assert http.patch("/api/references/0", json={"tags": {"a": "a" * 10**5}}).status_code == 413
    assert files(stocked) == http.get("/api/jobs").json() == []


def test_a_stalled_upload_gives_its_place_up(start, stocked):
    http = start(stall_s=0.1)
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as client:
        client.sendall(b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 408"
    assert files(stocked) == http.get("/api/jobs").json() == []


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({"keep_jobs": 2}, ["b", "c"]),
        ({"upload_bytes": 100_000, "keep_uploads": 1}, ["c"]),
        ({"keep_hours": 0}, []),
    ],
)
def test_old_results_go_with_their_uploads(start, stocked, tune, limits, kept):
    http = start(**limits)
    for name in "abc":
        assert post(http, tune, name=name).json()["copies"] == 1
    wait_until(lambda: files(stocked) == kept)
    assert sorted(job["name"] for job in http.get("/api/jobs").json()) == kept


def test_one_server_per_data_folder_and_it_sweeps_up(start, stocked):
    left = Path(f"{stocked.path}-review", "cliptrace-scratch", "job")
    left.mkdir(parents=True)
    start()
    assert not left.exists()
    with pytest.raises(UsageError, match="another server"):
        service.Service(stocked.path, None, Limits())


def test_other_sites_and_names_are_refused(http, tune):
    port = http.base_url.port
    for headers in (
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": f"site.example:{port}", "Origin": f"http://site.example:{port}"},
        {"Host": "127.0.0.1.site.example"},
    ):
        assert http.get("/api/references", headers=headers).status_code == 403
        assert http.post("/api/search", headers=headers, content=b"x").status_code == 403
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert http.get("/api/jobs", headers=own).json() == []
    assert "frame-ancestors 'none'" in http.get("/").headers["Content-Security-Policy"]
    assert http.get("/%2e%2e/app.py").status_code == 404


def test_a_token_guards_every_route(start):
    http = start(token=TOKEN)
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for headers in {}, {"Authorization": f"Bearer {TOKEN}x"}:
                assert http.request(method, path, headers=headers).status_code == 401
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "archive.example"}
    assert http.get("/api/info", headers=headers).json()["references"] == 3


def test_any_address_but_loopback_gets_a_token():
    assert {serve.choose_token(host, None) for host in ("127.0.0.1", "::1", "localhost")} == {None}
    made = {serve.choose_token(host, None) for host in ("0.0.0.0", "::", "", "archive.example")}
    assert [len(token) for token in made] == [32] * 4
    with pytest.raises(UsageError, match="at least 16"):
        serve.choose_token("0.0.0.0", "")


def test_the_docs_page_finds_all_its_files_on_the_server(http):
    page = http.get("/docs")
    needed = re.findall(r'(?:src|href)="(.*?)"', page.text)
    assert "swagger/swagger-ui-bundle.js" in needed
    for answer in page, *(http.get(f"/{name}") for name in needed):
        assert answer.status_code == 200
        assert "default-src 'self';" in answer.headers["Content-Security-Policy"]
    foreign = {"Host": "site.example"}
    assert http.get("/swagger/swagger-ui.css", headers=foreign).status_code == 403


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(serve, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=r"\[web\]"):
        serve.serve(tmp_path)


def test_the_command_starts_an_index_and_decodes_only_in_workers(tmp_path, tune):
    code = "import sys; sys.modules['av'] = None; import cliptrace.cli; cliptrace.cli.main()"
    options = "--index", tmp_path / "new", "--port", "0", "--jobs", "1"
    command = [sys.executable, "-c", code, "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[1] for line in server.stderr if line.startswith("Review:"))
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, timeout=300, trust_env=False) as http:
                assert post(http, tune).json()["matches"] == []
                assert post(http, tune, "references").status_code == 200
                job = post(http, tune).json()
                clip = http.get(f"/api/jobs/{job['id']}/matches/1/reference.mp4")
                assert clip.headers["Picture-Source"] == "spectrogram"
        finally:
            server.terminate()
    assert [path.name for path in (tmp_path / "new-review").glob("*/*/*")] == ["tune.wav"]
