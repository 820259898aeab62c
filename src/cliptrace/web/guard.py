"""Who may talk to the server.

With a token, the API answers only those who send it in a header, which no browser does on
another site's behalf. Without one, it answers only on loopback, only under a loopback name
(so a name that another site points at 127.0.0.1 fails), and only requests from its own pages.
"""

import secrets
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_JSON_BYTES = 64_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    """Refuses before any of the body is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            app = JSONResponse({"detail": detail}, status, challenge)
        await app(scope, receive, send_hardened)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        private = scope["path"].startswith("/api/")
        if self._token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = secrets.compare_digest(given.encode(), self._token.encode())
            if private and not (right and scheme.lower() == "bearer"):
                return 401, "send the server's token in the header `Authorization: Bearer TOKEN`"
        elif not is_loopback(scope["server"][0]) or not is_loopback(_host_name(headers)):
            return 403, "without a token, this server answers only as localhost or 127.0.0.1"
        elif private and _from_another_site(headers):
            return 403, "requests from other web sites are refused"
        # Uploads are posted, and counted as they stream. Other bodies are read into memory.
        if scope["method"] != "POST" and (
            "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_JSON_BYTES
        ):
            return 413, f"the body needs a Content-Length of at most {MAX_JSON_BYTES} bytes"
        return None


def _host_name(headers: Headers) -> str:
    with suppress(ValueError):
        return urlsplit("//" + headers.get("host", "")).hostname or ""
    return ""


def _from_another_site(headers: Headers) -> bool:
    own = f"http://{headers['host']}"
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", own) != own or site not in ("same-origin", "none")
