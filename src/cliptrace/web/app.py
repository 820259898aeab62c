"""Put the application together, and run it."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from importlib.resources import files

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from cliptrace.core.errors import CliptraceError, UsageError
from cliptrace.files.formats import printable
from cliptrace.web import api, review
from cliptrace.web.guard import Guard
from cliptrace.web.service import Service

EXPIRE_EVERY_S = 60
DESCRIPTION = """Send a file as the raw body of a request:
`curl --data-binary @clip.mp4 "http://localhost:8000/api/search?name=clip.mp4&wait=600"`.
Searching, adding and removing are jobs: follow one at `/api/jobs/{job_id}`, or ask to `wait`.
A refusal is `{"detail": "why"}`. A server with a token needs `Authorization: Bearer TOKEN`."""


def create_app(service: Service, token: str | None = None) -> FastAPI:
    """The page and the API. Shutting the application down closes `service`."""

    async def expire() -> None:
        while True:
            await asyncio.sleep(EXPIRE_EVERY_S)
            await asyncio.to_thread(service.queue.expire)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        expiry = asyncio.create_task(expire())
        yield
        expiry.cancel()
        service.close()

    app = FastAPIOffline(
        title="cliptrace",
        version=version("cliptrace"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        static_url="/swagger",
        lifespan=lifespan,
    )
    app.state.service = service
    app.add_middleware(Guard, token=token)
    # The guard checks the token; this only describes it.
    described = [Depends(HTTPBearer(auto_error=False))] if token else []
    for router in api.router, review.router:
        app.include_router(router, prefix="/api", dependencies=described)

    @app.exception_handler(CliptraceError)
    async def explain(_: Request, error: CliptraceError) -> JSONResponse:
        status = 422 if isinstance(error, UsageError) else 500
        return JSONResponse({"detail": printable(str(error))}, status)

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(files(__package__).joinpath("static/docs.html").read_bytes())

    @app.get("/style.css", include_in_schema=False)
    def style() -> Response:
        sheet = files("cliptrace.report").joinpath("style.css").read_bytes()
        return Response(sheet, media_type="text/css")

    app.mount("/", StaticFiles(packages=[(__package__, "static")], html=True))
    return app


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI) -> uvicorn.Server:
    """Start it with `run([listen(host, port)])`."""
    config = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=2
    )
    return uvicorn.Server(config)
