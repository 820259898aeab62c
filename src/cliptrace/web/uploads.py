"""A request's raw body, streamed to a file within the limits."""

import asyncio
import hashlib
import re

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from cliptrace.files.formats import printable
from cliptrace.web.limits import Limits
from cliptrace.web.queue import Job

MAX_NAME_BYTES = 200


def file_name(name: str) -> str:
    """The end of a client's name for a file, with nothing that a file system treats specially."""
    last = re.split(r"[/\\]", name)[-1]
    plain = re.sub(r'[\\:*?"<>|]', "_", printable(last)).strip(". ")
    return plain.encode()[-MAX_NAME_BYTES:].decode(errors="ignore") or "upload"


async def receive(request: Request, job: Job, limits: Limits) -> None:
    """Write the body to `job.path`, and note its size and hash."""
    digest = hashlib.sha256()
    limit = f"{limits.upload_bytes / 1e6:g} MB"
    too_large = f"{job.name}: larger than the limit of {limit}; see `serve --max-upload`"
    if int(request.headers.get("content-length", 0)) > limits.upload_bytes:
        raise HTTPException(413, too_large)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as `curl --data-binary @FILE`")

    def write(chunk: bytes) -> None:
        digest.update(chunk)
        file.write(chunk)

    try:
        job.folder.mkdir()
        with job.path.open("xb") as file:
            async with asyncio.timeout(limits.stall_s) as timer:
                async for chunk in request.stream():
                    job.size += len(chunk)
                    if job.size > limits.upload_bytes:
                        raise HTTPException(413, too_large)
                    timer.reschedule(asyncio.get_running_loop().time() + limits.stall_s)
                    await asyncio.to_thread(write, chunk)
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"{job.name}: the upload stopped midway") from None
    except OSError as error:
        raise HTTPException(507, f"{job.name}: cannot be stored ({error.strerror})") from error
    job.sha256 = digest.hexdigest()
