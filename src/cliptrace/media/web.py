"""Fetch over HTTP and HTTPS. No message holds a URL, since URLs hold secrets."""

import gzip
import http.client
import ssl
import string
import urllib.request as request
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from http.client import HTTPResponse
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from cliptrace.media.stretches import BUFFER_BYTES, BrokenError

STALLED, CLOSED = "no data arrived in time", "the connection was closed"
ICY_BLOCK_BYTES = 16


class RefusedError(BrokenError):
    """The server was reached, and the message says all that went wrong."""


class UntrustedError(RefusedError):
    """The server's certificate does not hold."""


class Client:
    """Checks every server's certificate, and gives a password only to the server it came with."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._passwords = request.HTTPPasswordMgrWithPriorAuth()
        # Not build_opener, which would also open file: and ftp: URLs.
        self._opener = request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "cliptrace"), ("Accept", "*/*")]
        for handler in (
            *(request.ProxyHandler(), request.UnknownHandler(), _Plain()),
            *(request.HTTPSHandler(context=ssl.create_default_context()), _Errors()),
            *(request.HTTPRedirectHandler(), request.HTTPCookieProcessor()),
            request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def open(self, url: str, headers: dict[str, str] | None = None) -> HTTPResponse:
        with _explained():
            parts = urlsplit(quote(url, string.punctuation, errors="surrogateescape"))
            bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
            if parts.username is not None:
                self._remember(f"{bare.scheme}://{bare.netloc}/", parts.username, parts.password)
            asked = request.Request(bare.geturl(), headers=headers or {})
            response: HTTPResponse = self._opener.open(asked, timeout=self._timeout_s)
            return response

    def _remember(self, server: str, user: str, password: str | None) -> None:
        if not any(self._passwords.passwd.values()):  # type: ignore[attr-defined]
            self._opener.add_handler(request.HTTPBasicAuthHandler(self._passwords))
            self._opener.add_handler(request.HTTPDigestAuthHandler(self._passwords))
        self._passwords.add_password(None, server, unquote(user), unquote(password or ""))


def body(response: HTTPResponse) -> Generator[bytes]:
    """The bytes as they arrive, without the titles that a radio server puts between them."""
    with response, _explained():
        zipped = response.headers.get("Content-Encoding") == "gzip"
        file = gzip.GzipFile(fileobj=response) if zipped else response
        left = interval = int(response.headers.get("icy-metaint", 0))
        while chunk := file.read1(min(left or BUFFER_BYTES, BUFFER_BYTES)):
            yield chunk
            if interval and not (left := left - len(chunk)):
                file.read(ICY_BLOCK_BYTES * int.from_bytes(file.read(1)))
                left = interval
        if response.length:
            raise BrokenError(CLOSED)


def gather(chunks: Iterator[bytes], limit: int) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > limit:
            raise RefusedError(f"it is larger than the limit of {limit >> 20} MB")
    return bytes(data)


class _Response(HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        if self.fp.peek(1).startswith(b"ICY 200"):  # as old SHOUTcast servers greet
            self.fp.readline(BUFFER_BYTES)
            return "HTTP/1.0", 200, "OK"
        return super()._read_status()  # type: ignore[misc, no-any-return]


class _Connection(http.client.HTTPConnection):
    response_class = _Response


class _Plain(request.HTTPHandler):
    def http_open(self, req: request.Request) -> HTTPResponse:
        return self.do_open(_Connection, req)


class _Errors(request.HTTPDefaultErrorHandler):
    def http_error_default(self, req, fp, code, msg, hdrs):  # type: ignore[no-untyped-def]
        fp.close()
        raise _status(code)


def _status(code: int) -> RefusedError:
    return RefusedError(
        f"the server answered HTTP {code} {http.client.responses.get(code, '')}".strip()
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except HTTPError as error:
        raise _status(error.code) from None
    except (OSError, http.client.HTTPException, ValueError, EOFError, zlib.error) as error:
        raise _explain(error.reason if isinstance(error, URLError) else error) from None


def _explain(error: object) -> BrokenError:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"the server's certificate is not trusted ({error.verify_message.rstrip('.')})"
        return UntrustedError(f"{cause}; SSL_CERT_FILE names other authorities")
    if isinstance(error, TimeoutError):
        return BrokenError(STALLED)
    if isinstance(error, OSError):
        return BrokenError(error.strerror or CLOSED)
    if isinstance(error, http.client.BadStatusLine):
        return RefusedError("the reply is not HTTP")
    if isinstance(error, str | ValueError | http.client.InvalidURL):
        return RefusedError("it is no valid http or https URL, or needs another kind of login")
    return BrokenError(CLOSED)
