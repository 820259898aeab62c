import http.client
import json
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import av
import numpy as np
import pytest
from media.serving import server

from cliptrace import Index, MediaError, UsageError, synthetic
from cliptrace.core.match import Evidence, Hit, Span
from cliptrace.core.records import Reference
from cliptrace.media.connections import address
from cliptrace.media.encode import RATE, write_media
from cliptrace.media.feed import Feed, Piece
from cliptrace.monitor import End, Gap, Monitor, Start, Summary
from cliptrace.monitor.airings import Airings
from cliptrace.monitor.rivals import Claim, claims, winners

COMMAND = [sys.executable, "-m", "cliptrace", "monitor"]
TS_PACKET = 188


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def seconds(sound, start, end):
    return sound[round(start * RATE) : round(end * RATE)]


def with_tag(bed, seed):
    """A version of a spot: the music goes on, under other words in the last 3 s."""
    return bed + np.pad(synthetic.speech(seed, 3), (len(bed) - 3 * RATE, 0))


@pytest.fixture(scope="module")
def spots():
    long = synthetic.music(3, 14)
    return {
        "short": synthetic.music(1, 5),
        "plain": synthetic.music(2, 12),
        "long": long,
        "excerpt": seconds(long, 0, 7),
        "monday": with_tag(synthetic.music(4, 10), 1),
        "friday": with_tag(synthetic.music(4, 10), 2),
    }


@pytest.fixture(scope="module")
def index(tmp_path_factory, spots):
    folder = tmp_path_factory.mktemp("monitor")
    with Index(folder / "index", jobs=1) as library:
        library.add([write_media(folder / f"{name}.wav", sound=spots[name]) for name in spots])
    return folder / "index"


def filler(seed, length):
    return synthetic.music(100 + seed, length)


@pytest.fixture(scope="module")
def programme(tmp_path_factory, spots):
    """`plain` airs from 6 s to 18 s, and `short` from 24 s to 29 s, of 40 s."""
    parts = filler(0, 6), spots["plain"], filler(1, 6), spots["short"], filler(2, 11)
    return write_media(tmp_path_factory.mktemp("feed") / "feed.ts", sound=np.concatenate(parts))


def cut(path, start_s, end_s=None):
    """The bytes of a transport stream between two times, with its tables."""
    data = path.read_bytes()
    with av.open(path) as container:
        places = [
            (float(p.pts * p.time_base) - container.start_time / 1e6, p.pos)
            for p in container.demux()
            if p.pos is not None
        ]
    start, end = (next((pos for t, pos in places if t >= s), None) for s in (start_s, end_s or 1e9))
    return data[: places[0][1]] + data[start:end]


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def aired(events):
    return [(Path(e.match.reference).stem, *e.match.query_span) for e in of(End, events)]


def near(*airings, within=0.5):
    return [
        (name, pytest.approx(start, abs=within), pytest.approx(end, abs=within))
        for name, start, end in airings
    ]


BOTH = ("plain", 6, 18), ("short", 24, 29)


def live(*bodies):
    """One body per connection, with no stated length."""
    return lambda request, n: (
        request.send(bodies[n]) if n < len(bodies) else request.send_error(503)
    )


def until(position_s, monitor):
    """The events of a source that does not end, up to an airing that ends after `position_s`."""
    events = []
    for event in monitor:
        events.append(event)
        if isinstance(event, End) and event.match.query_span.end > position_s:
            monitor.stop()
    return events


@pytest.fixture(scope="module")
def breaks(tmp_path_factory, index, spots):
    talked = spots["plain"] + synthetic.speech(9, 12)
    parts = (
        *(filler(3, 4.3), spots["short"], spots["short"], talked, filler(4, 3)),
        *(spots["friday"], spots["monday"], spots["excerpt"], filler(5, 3), spots["long"]),
        *(seconds(spots["plain"], 0, 8), filler(6, 3), seconds(spots["plain"], 0, 6)),
    )
    path = write_media(tmp_path_factory.mktemp("breaks") / "day.mp3", sound=np.concatenate(parts))
    return list(Monitor(path, index, clock=datetime(2025, 3, 1, 23, 59, 50, tzinfo=UTC)))


def test_each_airing_ends_once_under_the_version_that_aired(breaks):
    assert aired(breaks) == near(
        *(("short", 4.3, 9.3), ("short", 9.3, 14.3), ("plain", 14.3, 26.3)),
        *(("friday", 29.3, 39.3), ("monday", 39.3, 49.3), ("excerpt", 49.3, 56.3)),
        *(("long", 59.3, 73.3), ("plain", 73.3, 81.3), ("plain", 84.3, 90.3)),
    )
    also = [[Path(other).stem for other in end.also] for end in of(End, breaks)]
    assert also[3:7] == [["monday"], ["friday"], ["long"], ["excerpt"]]


def test_each_end_had_its_start_within_five_seconds(breaks):
    starts = {start.airing: start.position for start in of(Start, breaks)}
    delays = [starts.pop(end.airing) - end.match.query_span.start for end in of(End, breaks)]
    assert not starts
    assert 0 < min(delays) <= max(delays) <= 5


def test_a_spot_cut_short_differs_from_one_that_the_recording_cuts(breaks):
    marks = [(end.cut_short, end.interrupted) for end in of(End, breaks)]
    assert marks == [*[(False, False)] * 7, (True, False), (False, True)]
    totals = {Path(total.reference).stem: total for total in breaks[-1].totals}
    plain = totals["plain"]
    assert (plain.airings, plain.cut_short, plain.interrupted) == (3, 1, 1)
    assert plain.seconds == pytest.approx(26, abs=0.6)
    assert breaks[-1].airings == 9


def test_records_have_the_csv_fields_and_clock_times(breaks):
    record = of(End, breaks)[1].record()
    assert list(record)[:10] == [
        *("event", "airing", "query_id", "ref_id", "query_start", "query_end"),
        *("ref_start", "ref_end", "score", "media"),
    ]
    assert record["clock_start"].startswith("2025-03-01T23:59:59.")
    assert record["clock_end"].startswith("2025-03-02T00:00:04.")


def test_references_added_meanwhile_are_found_and_endings_told_apart_by_picture(tmp_path, spots):
    def frames(seed, length):
        return synthetic.frames(seed, length, fps=10)

    def version(seed):
        return chain(frames(1, 5), frames(seed, 3))

    sound = synthetic.music(5, 8)
    for seed in 2, 3:
        write_media(tmp_path / f"late-{seed}.mkv", sound=sound, frames=version(seed), fps=10)
    feed = write_media(
        tmp_path / "tv.mkv",
        sound=np.concatenate([spots["short"], filler(0, 3), sound, filler(1, 2)]),
        frames=chain(frames(7, 8), version(3), frames(8, 2)),
        fps=10,
    )
    events = []
    with Index(tmp_path / "index", jobs=1) as library:
        library.add(write_media(tmp_path / "short.wav", sound=spots["short"]))
        for event in Monitor(feed, library.path):
            if not events:
                library.add([tmp_path / "late-2.mkv", tmp_path / "late-3.mkv"])
            events.append(event)
    assert aired(events) == near(("short", 0, 5), ("late-3", 8, 16))
    assert of(End, events)[1].match.media == "audio+video"


def test_a_drop_within_an_airing_is_one_gap_and_one_airing(index, programme):
    with server(live(cut(programme, 0, 10), cut(programme, 14))) as host:
        began = time.time()
        events = until(25, Monitor(f"http://ann:secret@{host}/tv?token=secret", index))
    assert aired(events) == near(*BOTH)
    assert [(end.interrupted, end.cut_short) for end in of(End, events)] == [(1, 0), (0, 0)]
    assert of(Gap, events)[0].span == pytest.approx((10, 14), abs=0.4)
    assert began - 41 < events[-1].zero.timestamp() < time.time()
    assert events[-1].source == f"http://{host}/tv"
    assert "secret" not in json.dumps([event.record() for event in events])


def test_a_stall_is_a_drop(index, programme):
    released = threading.Event()

    def answer(request, number):
        live(cut(programme, 0, 20), cut(programme, 22))(request, number)
        if number == 0:
            released.wait()

    with server(answer) as host:
        events = until(25, Monitor(f"http://{host}/", index, stall_s=1))
        released.set()
    assert aired(events) == near(*BOTH)
    assert of(Gap, events)[0].cause == "no data arrived in time"


def test_media_that_a_stream_skips_is_a_gap_and_shifts_nothing(index, programme):
    with server(live(cut(programme, 0, 10) + cut(programme, 22))) as host:
        events = until(25, Monitor(f"http://{host}/", index))
    assert aired(events) == near(("plain", 6, 10), ("short", 24, 29))
    assert of(Gap, events)[0].span == pytest.approx((10, 22), abs=0.4)
    assert (of(End, events)[0].cut_short, of(End, events)[0].interrupted) == (False, True)


def test_a_radio_burst_is_recognised_without_timestamps(tmp_path, index, spots):
    sound = np.concatenate(
        [filler(0, 6), spots["short"], filler(1, 3), spots["short"], filler(2, 9)]
    )
    with av.open(write_media(tmp_path / "radio.mp3", sound=sound)) as container:
        frames = [bytes(packet) for packet in container.demux()]
    first, second = (round(at_s * RATE / 576) for at_s in (12, 5))
    with server(live(b"".join(frames[:first]), b"".join(frames[second:]))) as host:
        events = until(15, Monitor(f"http://{host}/", index))
    assert aired(events) == near(("short", 6, 11), ("short", 14, 19))
    assert of(Gap, events)[0].span.seconds == 0


def test_a_sender_that_restarts_its_timestamps_is_no_replay(tmp_path, index, spots, programme):
    sound = np.concatenate([filler(7, 2), spots["short"], filler(8, 10)])
    restarted = write_media(tmp_path / "restarted.ts", sound=sound)
    with server(live(cut(programme, 0, 20), restarted.read_bytes())) as host:
        events = until(20, Monitor(f"http://{host}/", index))
    resumed_s = of(Gap, events)[0].span.end
    assert resumed_s > 20
    assert aired(events) == near(("plain", 6, 18), ("short", resumed_s + 2, resumed_s + 7))


def playlist(numbers, *, finished):
    head = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{numbers[0]}\n"
    body = "".join(f"#EXTINF:1,\n{number}.ts\n" for number in numbers)
    return (head + body + "#EXT-X-ENDLIST\n" * finished).encode()


def test_a_playlist_that_comes_back_with_old_segments_counts_nothing_twice(index, programme):
    def answer(request, number):
        if request.path.endswith(".ts"):
            start_s = 10 * int(request.path[1:-3])
            request.send(cut(programme, start_s, start_s + 10))
        elif number == 0:
            request.send(playlist(range(3), finished=False))
        elif number < 3:
            request.send_error(503)
        else:
            request.send(playlist(range(4), finished=True))

    with server(answer) as host:
        events = list(Monitor(f"http://{host}/live.m3u8", index))
    assert aired(events) == near(*BOTH)
    assert [gap.span.seconds for gap in of(Gap, events)] == [0]
    assert events[-1].seconds == pytest.approx(40, abs=0.5)


@pytest.mark.parametrize("manner", ["whole", "no length", "broken once"])
def test_a_plain_http_file_ends(index, programme, manner):
    data = programme.read_bytes()

    def answer(request, number):
        broken = manner == "broken once" and number == 0
        request.send(
            data[: len(data) // 2] if broken else data, manner != "no length" and len(data)
        )

    with server(answer) as host:
        events = list(Monitor(f"http://{host}/feed.ts", index))
    assert aired(events) == near(*BOTH)
    assert events[-1].gap_seconds == 0


def test_giving_up_comes_after_the_summary(index, programme):
    events = []
    with server(live(cut(programme, 0, 12))) as host, pytest.raises(MediaError, match="lost after"):
        events.extend(Monitor(f"http://{host}/", index, give_up_s=0))
    assert aired(events) == near(("plain", 6, 12))
    assert isinstance(events[-1], Summary)


def test_udp(programme):
    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        place = spare.getsockname()
    feed, data, done = Feed("udp://{}:{}".format(*place), ["audio"]), programme.read_bytes(), []

    def send():
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            while not done:
                for start in range(0, len(data), 7 * TS_PACKET):
                    sender.sendto(data[start : start + 7 * TS_PACKET], place)
                    time.sleep(0.001)

    threading.Thread(target=send, daemon=True).start()
    try:
        piece = next(item for item in feed if isinstance(item, Piece))
    finally:
        done.append(True)
    assert piece.block.std() > 0.01
    assert feed.zero is not None


def test_rtsp(spots):
    samples = (spots["plain"] * 32767).astype(">i2")
    media = f"m=audio 0 RTP/AVP 96\r\na=rtpmap:96 L16/{RATE}/1\r\na=control:sound\r\n"
    description = f"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=Radio\r\nt=0 0\r\n{media}"

    def answer(listener):
        client = listener.accept()[0]
        with suppress(ConnectionError), client, client.makefile("rb") as requests:
            while method := requests.readline().partition(b" ")[0]:
                turn = http.client.parse_headers(requests)["CSeq"]
                body = description * (method == b"DESCRIBE")
                head = f"RTSP/1.0 200 OK\r\nCSeq: {turn}\r\nContent-Length: {len(body)}\r\n"
                head += "Session: 1\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n"
                client.sendall(f"{head}\r\n{body}".encode())
                for n, part in enumerate(samples.reshape(-1, 441) if method == b"PLAY" else ()):
                    rtp = struct.pack(">BBHII", 0x80, 96, n, 441 * n, 1) + part.tobytes()
                    client.sendall(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=(listener,), daemon=True).start()
        feed = Feed(f"rtsp://127.0.0.1:{listener.getsockname()[1]}/radio", ["audio"])
        piece = next(item for item in feed if isinstance(item, Piece))
    assert piece.block.std() == pytest.approx(spots["plain"][:RATE].std(), rel=0.1)
    assert feed.zero is not None


def test_a_url_that_never_connects_is_an_error_without_its_password(index):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        for scheme in "http", "rtsp":
            with pytest.raises(MediaError, match=r"cannot connect \(Connection refused") as error:
                list(Monitor(f"{scheme}://ann:secret@{host}/tv", index))
            assert error.value.path == f"{scheme}://{host}/tv"
            assert error.value.__suppress_context__


@pytest.mark.parametrize(
    "url", ["http://a:se/cret@tv/", "http://a:se?cret@tv/", "http://tv/?a@cret"]
)
def test_odd_secrets_stay_hidden(url):
    assert "cret" not in address(url).name


@pytest.mark.parametrize("prefix", ["file://", "file:", "crypto+file://", "concat:"])
def test_a_remote_playlist_reads_no_local_file(index, programme, prefix):
    text = playlist([0], finished=True).replace(b"0.ts", f"{prefix}{programme}".encode())
    with server(lambda request, _: request.send(text)) as host, pytest.raises(MediaError):
        list(Monitor(f"http://{host}/list.m3u8", index))


def test_a_file_is_never_a_url_or_a_playlist(tmp_path, monkeypatch, index, programme):
    monkeypatch.chdir(tmp_path)
    asked = []
    with server(lambda request, _: asked.append(request.path)) as host:
        Path(f"http:/{host}").mkdir(parents=True)
        Path(f"http:/{host}/feed.ts").write_bytes(cut(programme, 23, 30))
        assert [name for name, *_ in aired(Monitor(f"http://{host}/feed.ts", index))] == ["short"]
        text = playlist([0], finished=True).replace(b"0.ts", f"http://{host}/0.ts".encode())
        Path("list.m3u8").write_bytes(text)
        with pytest.raises(MediaError, match="a playlist"):
            list(Monitor("list.m3u8", index))
    assert not asked
    with pytest.raises(UsageError, match="a URL must start with"):
        Monitor(f"file://{programme}", index)


def test_a_stream_may_outlast_the_limit_on_files(monkeypatch, programme):
    monkeypatch.setattr("cliptrace.media.reader.MAX_HOURS", 5 / 3600)
    with server(live(programme.read_bytes())) as host:
        feed = Feed(f"http://{host}/", ["audio"])
        item = next(i for i in feed if i and (not isinstance(i, Piece) or i.position_s > 30))
    assert isinstance(item, Piece)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
def test_the_command_reads_a_pipe_and_sums_up_however_it_ends(index, programme, ending):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = "-", "--index", index, "--clock", "2025-03-01T18:00+01:00"
    with subprocess.Popen([*COMMAND, *arguments], **pipes) as process:
        process.stdin.write(cut(programme, 0, 16))
        process.stdin.flush()
        lines = [process.stdout.readline()]
        process.send_signal(ending) if ending else process.stdin.close()
        lines += process.stdout.readlines()
        table = process.stderr.read().decode()
        assert process.wait() == 0
    start, end, summary = map(json.loads, lines)
    assert (start["event"], end["event"], summary["event"]) == ("start", "end", "summary")
    began = datetime.fromisoformat(end["clock_start"]) - datetime.fromisoformat(arguments[-1])
    assert began.total_seconds() == pytest.approx(6, abs=0.5)
    assert summary["references"][0]["interrupted"] == 1
    assert "plain.wav" in table
    assert "1 airing in" in table


def test_a_wrong_clock_is_a_wrong_call(index, programme):
    arguments = programme, "--index", index, "--clock", "teatime"
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "teatime" in result.stderr


def claim(number, start, end, *, length, offset=0, media="audio", fit=1.0, ignored=()):
    span = Span(start, end)
    evidence = tuple(Evidence(medium, span, (fit,)) for medium in media.split("+"))
    hit = Hit(
        number,
        span,
        Span(offset, offset + span.seconds),
        fit * span.seconds,
        media,
        evidence=evidence,
    )
    return Claim(hit, Reference(number, "", ("",), 0, length, (), 0, 0, (), (), {}, ignored))


def overshooting(old):
    span = Span(old.span.start, old.span.end + 2)
    faint = Evidence("audio", Span(old.span.end, span.end), (0.1,))
    return replace(old, hit=replace(old.hit, query_span=span, evidence=(*old.hit.evidence, faint)))


@pytest.mark.parametrize(
    ("contest", "expected"),
    [
        pytest.param(
            [claim(1, 0, 20, length=20), claim(2, 0, 20, length=20, fit=0.7)], [1], id="same music"
        ),
        pytest.param(
            [claim(1, 0, 10, length=10), claim(2, 10, 20, length=10), claim(3, 0, 20, length=200)],
            [1, 2],
            id="one song under two spots",
        ),
        pytest.param(
            [claim(1, 0, 10, length=10), claim(2, 0, 22, length=30)], [2], id="long version, cut"
        ),
        pytest.param(
            [claim(1, 0, 10, length=10), overshooting(claim(2, 0, 10, length=30))],
            [1],
            id="excerpt, and its source overshoots",
        ),
        pytest.param(
            [claim(1, 5, 15, length=10, media="audio+video"), claim(2, 0, 60, length=200)],
            [2, 1],
            id="a spot within a song",
        ),
        pytest.param(
            [claim(1, 0, 10, length=10), claim(2, 1, 9, length=8, media="video")],
            [1, 2],
            id="one in the sound, one in the picture",
        ),
    ],
)
def test_rivals(contest, expected):
    assert [winner.reference.id for winner in winners(contest)] == expected


def test_a_drowned_middle_is_bridged_but_a_repeat_is_not():
    pieces = claim(1, 0, 6, length=20), claim(1, 15, 20, length=20, offset=15)
    pieces += (claim(1, 20, 40, length=20),)
    joined = claims([piece.hit for piece in pieces], {1: pieces[0].reference}, [])
    assert [(c.span, c.whole) for c in joined] == [((0, 20), True), ((20, 40), True)]


def test_the_halves_of_an_airing_that_a_stall_parted_are_joined():
    halves = claim(1, 0, 8, length=10), claim(1, 8, 16, length=10, offset=2)
    hits, references = [half.hit for half in halves], {1: halves[0].reference}
    assert [c.span for c in claims(hits, references, [Span(4, 10)])] == [(0, 16)]
    assert len(claims(hits, references, [])) == 2


def test_a_range_that_never_matches_does_not_cut_a_spot_short():
    assert claim(1, 0, 6, length=10, ignored=(Span(6, 10),)).whole


def test_the_seconds_of_an_ended_airing_go_to_no_other_place_in_a_loop():
    airings = Airings()
    assert [change for change, _ in airings.update([claim(1, 0, 30, length=30)], 40)] == [
        "start",
        "end",
    ]
    airings.forget(45)
    assert not list(airings.update([claim(2, 12, 35, length=30)], 45, final=True))


def test_a_start_that_comes_to_nothing_is_cancelled_and_forgotten():
    airings = Airings()
    changes = [*airings.update([claim(1, 0, 3, length=10)], 3), *airings.update([], 30)]
    assert [(change, airing.number) for change, airing in changes] == [("start", 1), ("cancel", 1)]
    assert airings.forget(1000) > 900
    assert not airings.gaps
