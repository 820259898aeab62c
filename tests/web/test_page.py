"""The review page in headless Chromium."""

import base64
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kit import excerpt
from playwright.sync_api import expect, sync_playwright

from cliptrace.web import service

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "disable-background-networking disable-component-update disable-sync disable-quic"
PATIENCE_MS = 120_000
TIMES = "[...document.querySelectorAll('video')].map((video) => video.currentTime)"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(PATIENCE_MS)
    flags = [f"--{flag}" for flag in (*FLAGS.split(), "disable-gpu", "no-first-run")]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def drop(page, path, name):
    script = """([name, data]) => {
        const dataTransfer = new DataTransfer();
        const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt());
        dataTransfer.items.add(new File([bytes], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, base64.b64encode(path.read_bytes()).decode()])


def test_a_review_by_keyboard(http, page, medley, monkeypatch):
    monkeypatch.setattr(service, "PART_S", 3)
    asked = []
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    page.goto(str(http.base_url))
    drop(page, medley, "medley.ts")
    expect(page.locator(".lane-name")).to_have_text(["film.mkv", "song.wav"])
    expect(page.locator(".screen .frame:visible")).to_have_count(2)
    expect(page.locator("#query polygon")).to_be_visible()

    page.keyboard.press("ArrowRight")
    assert page.evaluate(TIMES) == pytest.approx([1, 1], abs=0.05)
    page.keyboard.press("Space")
    page.evaluate("document.querySelector('#reference video').currentTime = 0")
    in_step_in_the_second_part = f"""() => {{
        const [query, reference] = {TIMES};
        const position = document.querySelector("#position").value;
        return position > 2.9 && query > 0.3 && Math.abs(query - reference) < 0.08;
    }}"""
    page.wait_for_function(in_step_in_the_second_part)
    page.keyboard.press("s")
    expect(page.locator("#query video")).to_have_js_property("muted", True)
    page.keyboard.press("Space")

    for key in "ccud":
        page.keyboard.press(key)
    expect(page.locator("#reference figcaption")).to_contain_text("song.wav · spectrogram")
    with page.expect_download() as saved:
        page.click("#export")
    rows = saved.value.path().read_text().splitlines()[1:]
    assert [row.split(",")[-2] for row in rows] == ["confirmed", "dismissed"]
    page.reload()
    expect(page.locator(".verdict")).to_have_text(["confirmed", "dismissed"])
    expect(page.locator("#coverage")).to_contain_text("all reviewed")
    assert all(url.startswith(str(http.base_url)) for url in asked)


def test_the_library_behind_a_token_with_awkward_names(start, page, tmp_path):
    token, markup = "sixteen-letters-or-more", "<img src=x>"
    http = start(token=token, upload_bytes=200_000)
    page.goto(str(http.base_url))
    page.fill("#token", token)
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("3")

    new = excerpt(tmp_path / "new.wav", 5, 0, 6)
    page.keyboard.press("l")
    drop(page, new, "new.wav")
    expect(page.locator("#references tr")).to_have_count(4)
    http.service.index.annotate(http.service.index.references(), tags={"owner": markup})
    page.keyboard.press("l")
    drop(page, new, "again.wav")
    expect(page.locator("#matches .chip")).to_have_text(f"owner: {markup}")
    expect(page.locator("#reference .frame")).to_be_visible()

    drop(page, excerpt(tmp_path / "long.wav", 5, 0, 20), markup)
    expect(page.locator("#notice")).to_have_text(f"{markup} is larger than the limit of 0.2 MB.")
    page.keyboard.press("l")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Remove new.wav").click()
    expect(page.locator("#references .chip")).to_have_text([f"owner: {markup}"] * 3)

    tab = page.context.new_page()
    tab.goto(f"{http.base_url}#token={token}")
    expect(tab.locator("#count")).to_have_text("3")
    assert token not in tab.url


def test_the_docs_list_every_route_and_search_a_file_behind_a_token(start, page, tmp_path):
    token = "sixteen-letters-or-more"
    http, asked, complaints = start(token=token), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(str(http.base_url.join("/docs")))
    paths = http.get("/openapi.json").json()["paths"]
    expect(page.locator(".opblock-summary-path")).to_have_text(
        [path for path, operations in paths.items() for _ in operations]
    )
    page.click(".auth-wrapper .authorize")
    page.fill(".auth-container input", token)
    page.click(".auth-container .authorize")
    page.click(".auth-container .btn-done")
    page.click("[data-path='/api/search']")
    page.click(".try-out__btn")
    page.fill("[data-param-name=wait] input", "300")
    page.set_input_files("input[type=file]", excerpt(tmp_path / "copy.wav", 2, 3, 8))
    page.click(".execute")
    expect(page.locator(".live-responses-table")).to_contain_text("song.wav")
    assert complaints == []
    assert all(url.startswith(str(http.base_url)) for url in asked)


def test_a_page_from_another_origin_cannot_start_a_job(http, page):
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Elsewhere")

    send = "(url) => fetch(url, { method: 'POST', mode: 'no-cors', body: 'x' }).catch(() => {})"
    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        for origin, jobs in (f"http://127.0.0.1:{other.server_port}", 0), (str(http.base_url), 1):
            page.goto(origin)
            page.evaluate(send, str(http.base_url.join("/api/search")))
            assert len(http.get("/api/jobs").json()) == jobs
        other.shutdown()
