"""HLS, Icecast and RTP from servers on loopback, and senders that stall."""

import base64
import socket
import ssl
import struct
import threading
import time
from itertools import count
from types import SimpleNamespace

import av
import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives import ciphers, padding
from kit import RATE, tune
from media.landmarks import PICTURE, SOUND, landmarks, near, write
from media.serving import server

from cliptrace import MediaError
from cliptrace.media import connections, feed, pace, web
from cliptrace.media.encode import write_media
from cliptrace.media.feed import Drop, Feed, Loss, Piece
from cliptrace.monitor import End, Gap, Monitor

BOTH = "audio", "video"
TWICE = {SOUND: near(2, 6), PICTURE: near(2, 6)}
KEY = bytes(range(16))


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")

    def make(at_s=0, name="a.ts", **settings):
        options = {"output_ts_offset": 10 + at_s}
        return write(folder / name, options=options, **settings).read_bytes()

    return make


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """Makes a server's context. Only certificates of the first authority are trusted."""
    authorities = {True: trustme.CA(), False: trustme.CA()}
    authorities[True].cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def context(trusted=True, name="127.0.0.1"):
        made = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authorities[trusted].issue_cert(name).configure_cert(made)
        return made

    return context


def site(files, asked=None):
    """Serves bytes, and redirects to a str."""

    def answer(request, _):
        (asked if asked is not None else []).append(name := request.path[1:])
        if isinstance(content := files.get(name), str):
            request.send(b"", status=302, Location=content)
        elif content is None:
            request.send_error(404)
        else:
            request.send(content, len(content))

    return answer


def playlist(*lines, end="#EXT-X-ENDLIST"):
    body = (line if line.startswith("#") else f"#EXTINF:4,\n{line}" for line in lines)
    return "\n".join(["#EXTM3U", "#EXT-X-TARGETDURATION:4", *body, end]).encode()


def master(*lines):
    return "\n".join(["#EXTM3U", *lines]).encode()


def encrypted(data, number):
    padder = padding.PKCS7(128).padder()
    cipher = ciphers.Cipher(ciphers.algorithms.AES(KEY), ciphers.modes.CBC(number.to_bytes(16)))
    return cipher.encryptor().update(padder.update(data) + padder.finalize())


def received(url, media=BOTH):
    """The landmarks and the losses, up to the end or the first drop."""
    items = []
    for item in Feed(url, media):
        if isinstance(item, Drop):
            break
        items.append(item)
    pieces, losses = ([i for i in items if isinstance(i, kind)] for kind in (Piece, Loss))
    return landmarks(pieces), losses


@pytest.mark.parametrize("stranger", [None, "master", "moved", "variant", "key", "segment"])
def test_hls_over_https_checks_the_certificate_of_every_server(clip, tls, stranger):
    files = {"key": KEY, "a": encrypted(clip(), 0), "b": encrypted(clip(4), 1)}
    with server(site(files), tls()) as known, server(site(files), tls(trusted=False)) as unknown:

        def at(role):
            return f"https://{unknown if role == stranger else known}"

        key = f'#EXT-X-KEY:METHOD=AES-128,URI="{at("key")}/key"'
        files["variant"] = playlist(key, f"{at('segment')}/a", f"{at('segment')}/b")
        files["moved"] = master("#EXT-X-STREAM-INF:BANDWIDTH=1", f"{at('variant')}/variant")
        files["master"] = f"{at('moved')}/moved"
        if stranger is None:
            assert received(f"{at('master')}/master") == (TWICE, [])
        else:
            with pytest.raises(MediaError, match="certificate is not trusted"):
                received(f"{at('master')}/master")


def test_a_certificate_for_another_name_is_refused(clip, tls):
    refusal = pytest.raises(MediaError, match=r"not trusted .*mismatch")
    with server(site({"a": clip()}), tls(name="other.test")) as host, refusal:
        received(f"https://{host}/a")


def test_an_mp4_file_over_https(clip, tls, tmp_path):
    data = write(tmp_path / "a.mp4", options={"movflags": "faststart"}).read_bytes()
    with server(site({"a": data}), tls()) as host:
        assert received(f"https://{host}/a") == ({SOUND: near(2), PICTURE: near(2)}, [])


@pytest.mark.parametrize("media", [BOTH, ("audio",), ("video",)])
def test_one_variant_and_its_sound_are_fetched_and_no_subtitles(clip, media):
    def packed(at_s):
        owner = b"com.apple.streaming.transportStreamTimestamp\0"
        frame = b"PRIV" + struct.pack(">IH", 53, 0) + owner + (90_000 * (10 + at_s)).to_bytes(8)
        return b"ID3\4\0\0\0\0\0\x3f" + frame + clip(name="a.aac", video=None)

    heights = 1080, 144, 360
    files = {
        "master": master(
            '#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="s",NAME="en",URI="subtitles"',
            '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="fr",URI="dub"',
            '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="en",DEFAULT=YES,URI="sound"',
            *(
                f'#EXT-X-STREAM-INF:BANDWIDTH={h},RESOLUTION=9x{h},AUDIO="a",SUBTITLES="s"\n{h}'
                for h in heights
            ),
        ),
        "360": playlist("v0", "#EXT-X-DISCONTINUITY", "v1"),
        "v0": clip(audio=None),
        "v1": clip(4, audio=None, video="mpeg2video"),
        "sound": playlist("a0", "a1"),
        "a0": packed(0),
        "a1": packed(4),
    }
    with server(site(files, asked := [])) as host:
        marks, losses = received(f"http://{host}/master", media)
    assert (marks, losses) == ({t: times for t, times in TWICE.items() if t.medium in media}, [])
    own = {"audio": ["sound", "a0", "a1"], "video": ["360", "v0", "v1"]}
    assert sorted(asked) == sorted(["master", *(name for m in media for name in own[m])])


@pytest.mark.parametrize("tags", [(), ("#EXT-X-DISCONTINUITY",)])
@pytest.mark.parametrize("at_s", [4, 0])
def test_hls_follows_a_change_of_codec(clip, tags, at_s):
    files = {"a": clip(), "b": clip(at_s, video="mpeg2video", audio="mp2")}
    with server(site(files | {"list": playlist("a", *tags, "b")})) as host:
        assert received(f"http://{host}/list") == (TWICE, [])


@pytest.mark.parametrize("flags", ["0", "single_file"])
def test_hls_in_fragmented_mp4(tmp_path, flags):
    options = {"hls_time": "1", "hls_segment_type": "fmp4", "hls_flags": flags}
    write(tmp_path / "v.m3u8", options=options)
    with server(site({file.name: file.read_bytes() for file in tmp_path.iterdir()})) as host:
        assert received(f"http://{host}/v.m3u8") == ({SOUND: near(2), PICTURE: near(2)}, [])


def test_a_live_playlist_is_followed_until_it_is_finished(clip):
    files, asked = {"a": clip(), "b": clip(4)}, []

    def answer(request, number):
        text = playlist("a", "b") if number else playlist("a", end="")
        site(files | {"list": text.replace(b"DURATION:4", b"DURATION:1")}, asked)(request, number)

    with server(answer) as host:
        assert landmarks(filter(None, Feed(f"http://{host}/list", BOTH))) == TWICE
    assert asked == ["list", "a", "list", "b"]


def test_lost_segments_are_a_gap_that_names_the_status(clip):
    files = {"list": playlist("a", "x", "y", "z", "b"), "a": clip(), "b": clip(16)}
    with server(site(files)) as host:
        marks, (loss,) = received(f"http://{host}/list")
    assert marks == {SOUND: near(2, 18), PICTURE: near(2, 18)}
    assert (list(loss.span), "HTTP 404" in loss.cause) == (near(4, 16), True)


@pytest.mark.parametrize("status", ["401 Unauthorized", "404 Not Found", "410 Gone", "502 Bad"])
def test_a_status_is_called_by_its_name(status):
    refusal = pytest.raises(MediaError, match=f"/tv: the server answered HTTP {status}")
    with server(lambda request, _: request.send_error(int(status[:3]))) as host, refusal:
        received(f"http://{host}/tv?token=secret")


def test_a_password_goes_only_to_its_own_server(clip):
    sent, files = [], {"a": clip(), "b": clip(4)}

    def guarded(request, number):
        sent.append((request.server.server_port, request.headers["Authorization"]))
        if (
            request.path != "/b"
            and sent[-1][1] != f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
        ):
            request.send(b"", status=401, WWW_Authenticate='Basic realm="tv"')
        else:
            site(files)(request, number)

    with server(guarded) as host, server(guarded) as other:
        files["list"] = playlist("a", f"http://{other}/b")
        assert received(f"http://ann:p%40ss@{host}/list") == (TWICE, [])
    assert [login for port, login in sent if other.endswith(f":{port}")] == [None]


@pytest.mark.parametrize("greeting", [b"HTTP/1.0 200 OK", b"ICY 200 OK"])
def test_icecast_titles_are_not_sound(clip, greeting):
    data, title = (
        clip(name="a.mp3", video=None, audio="libmp3lame", seconds=8),
        b"StreamTitle='\xe9';",
    )
    data = data[data.index(b"\xff\xfb", data.index(b"Info")) :]
    blocks = (data[at : at + 1000] for at in range(0, len(data) - 1000, 1000))
    body = b"".join(block + b"\2" + title.ljust(32, b"\0") for block in blocks)
    head = greeting + b"\r\nicy-name: Caf\xe9\r\nicy-metaint: 1000\r\n\r\n"
    with server(lambda request, _: request.wfile.write(head + body)) as host:
        items = []
        for item in filter(None, Feed(f"http://{host}/radio", BOTH)):
            if not isinstance(item, Piece):
                break
            items.append(item)
    assert landmarks(items) == {SOUND: near(2)}
    assert (type(item), item.position_s) == (Drop, pytest.approx(8, abs=0.1))


@pytest.mark.parametrize("codec", ["libopus", "flac"])
def test_icecast_chained_ogg_plays_on(tmp_path, codec):
    songs = [write(tmp_path / "a.ogg", video=None, audio=codec).read_bytes() for _ in range(3)]
    with server(lambda request, _: request.send(b"".join(songs))) as host:
        assert received(f"http://{host}/radio") == ({SOUND: near(2, 6, 10)}, [])


def test_rtp_follows_a_change_and_puts_datagrams_in_order(clip):
    data = clip() + clip(4, video="mpeg2video", audio="mp2") + clip(8)
    datagrams = [
        struct.pack(">BBHII", 0x80, 33, (65_500 + n) % 2**16, 0, 1) + data[at : at + 1316]
        for n, at in enumerate(range(0, len(data), 1316))
    ]
    datagrams[35:37] = datagrams[36], datagrams[35]
    assert b"".join(connections._rtp_payloads(iter(datagrams))) == data
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        with socket.socket(type=socket.SOCK_DGRAM) as spare:
            spare.bind(("127.0.0.1", 0))
            place = spare.getsockname()
        done = threading.Event()

        def send():
            for n in count():
                datagram = datagrams[n % len(datagrams)]
                sender.sendto(datagram[:2] + (n % 2**16).to_bytes(2) + datagram[4:], place)
                if done.wait(0.002):
                    return

        (thread := threading.Thread(target=send)).start()
        try:
            pieces = (i for i in Feed("rtp://{}:{}".format(*place), BOTH) if isinstance(i, Piece))
            assert next(piece for piece in pieces if piece.position_s > 14).origin_s == 0
        finally:
            done.set()
            thread.join()


@pytest.mark.parametrize("after", ["goes on", "has lost the time", "catches up"])
def test_clock_times_are_right_after_a_stall(tmp_path, monkeypatch, stocked, after):
    """The song airs at 6 s and at 24 s. At 10 s the sender stalls for 6 s, on a mock clock."""
    song = tune(2, 8)
    sound = np.concatenate([tune(11, 6), song, tune(12, 10), song, tune(13, 6)])
    if after == "has lost the time":
        sound = np.delete(sound, np.s_[10 * RATE : 16 * RATE])
    path = write_media(tmp_path / "a.mp3", sound=sound, rate=RATE, bit_rate=64_000)
    with av.open(path) as container:
        frames = [bytes(packet) for packet in container.demux()]
    clock = SimpleNamespace(now=1e9, time=lambda: clock.now, sleep=time.sleep)

    def paced(response):
        response.close()
        for number, frame in enumerate(frames):
            due_s = number * 576 / RATE
            if due_s > 10:
                due_s = max(due_s, 16) if after == "catches up" else due_s + 6
            clock.now = 1e9 + due_s
            yield frame

    monkeypatch.setattr(web, "body", paced)
    for module in feed, pace:
        monkeypatch.setattr(module, "time", clock)
    events = []
    with server(lambda request, _: request.send(b"")) as host, pytest.raises(MediaError):
        events.extend(Monitor(f"http://{host}/", stocked.path, give_up_s=0))
    ends = [event for event in events if isinstance(event, End)]
    starts = [end.zero.timestamp() - 1e9 + end.match.query_span.start for end in ends]
    assert starts == pytest.approx([6, 30 if after == "goes on" else 24], abs=0.5)
    gaps = [tuple(e.span) for e in events if isinstance(e, Gap) and e.cause == "the sender stalled"]
    assert gaps == ([] if after == "catches up" else [pytest.approx((10, 16), abs=0.3)])
