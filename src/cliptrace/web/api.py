"""The routes for references and jobs. Their docstrings are the API's documentation."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from cliptrace import methods
from cliptrace.core.match import Medium
from cliptrace.core.options import Options, Profile
from cliptrace.core.records import Outcome
from cliptrace.files.formats import match_record
from cliptrace.tags import Annotation
from cliptrace.web import schemas, uploads
from cliptrace.web.queue import Job, Kind
from cliptrace.web.service import Service, parts

router = APIRouter()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Server = Annotated[Service, Depends(_service)]
Wait = Annotated[
    float, Query(ge=0, le=3600, description="Wait up to this many seconds for the job to end.")
]
FileName = Annotated[str, Query(description="The name to show for the file.")]

_STARTS_JOB: dict[str, Any] = {
    "status_code": 202,
    "response_description": "The job, not yet ended",
    "responses": {
        200: {"model": schemas.Job, "description": "The job is done"},
        422: {"description": "The job failed (see its `error`), or a parameter is wrong"},
        429: {"description": "The queue is full"},
    },
}
_TAKES_FILE: dict[str, Any] = {
    **_STARTS_JOB,
    "responses": {**_STARTS_JOB["responses"], 413: {"description": "The file is too large"}},
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
            },
        }
    },
}


@router.get("/info")
def info(server: Server) -> schemas.Info:
    """What the index holds, and what the server accepts."""
    references = server.index.references()
    return schemas.Info(
        references=len(references),
        hours=sum(reference.seconds for reference in references) / 3600,
        methods=sorted({name for reference in references for name in reference.methods}),
        max_upload_bytes=server.limits.upload_bytes,
        max_queue=server.limits.queue,
    )


@router.post("/search", **_TAKES_FILE)
async def search(
    server: Server,
    request: Request,
    response: Response,
    name: FileName = "upload",
    method: str = "default",
    media: Medium | None = None,
    profile: Profile = "nofa",
    weak: bool = False,
    wait: Wait = 0,
) -> schemas.Job:
    """Find the copies in the file that is the request's body."""
    options = Options(method=method, media=media, profile=profile, weak=weak)
    methods.check_options(options)
    job = await _start(server, request, "search", name, lambda job: server.search(job, options))
    return await _answer(server, job, wait, response)


@router.get("/references")
def list_references(
    server: Server,
    q: Annotated[str, Query(description="Only those with this text in a path or a tag.")] = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> schemas.References:
    """List the references, newest first."""
    fitting = [
        reference
        for reference in reversed(server.index.references())
        for texts in [(*reference.paths, *map("=".join, reference.tags.items()))]
        if any(q.casefold() in text.casefold() for text in texts)
    ]
    shown = map(schemas.Reference.of, fitting[offset : offset + limit])
    return schemas.References(total=len(fitting), references=list(shown))


@router.post("/references", **_TAKES_FILE)
async def add_reference(
    server: Server,
    request: Request,
    response: Response,
    name: FileName = "upload",
    tag: Annotated[tuple[str, ...], Query(description="KEY=VALUE; may be repeated.")] = (),
    ignore: Annotated[tuple[str, ...], Query(description="START-END; may be repeated.")] = (),
    wait: Wait = 0,
) -> schemas.Job:
    """Add the file that is the request's body. The server keeps it for playback."""
    annotation = Annotation.parse(tag, ignore)
    job = await _start(server, request, "add", name, lambda job: server.add(job, annotation))
    return await _answer(server, job, wait, response)


@router.patch("/references/{sha256}")
def change_reference(server: Server, sha256: str, changes: schemas.Changes) -> schemas.Reference:
    """Set a reference's tags, or the ranges of it that never match."""
    server.index.annotate([server.reference(sha256)], tags=changes.tags, ignored=changes.ignored)
    return schemas.Reference.of(server.reference(sha256))


@router.delete("/references/{sha256}", **_STARTS_JOB)
async def remove_reference(
    server: Server, response: Response, sha256: str, wait: Wait = 0
) -> schemas.Job:
    """Remove a reference. Its file is deleted only if it is the server's copy of an upload."""
    reference = await asyncio.to_thread(server.reference, sha256)
    job = server.queue.admit("remove", uploads.file_name(reference.path))
    server.queue.start(job, lambda _: server.remove(reference))
    return await _answer(server, job, wait, response)


@router.get("/jobs")
async def list_jobs(server: Server) -> list[schemas.JobSummary]:
    """List the jobs that have not expired, newest first."""
    return [_summary(job) for job in reversed(server.queue.all())]


@router.get("/jobs/{job_id}")
async def get_job(server: Server, job_id: str, wait: Wait = 0) -> schemas.Job:
    """A job's progress and, once it is done, its result."""
    return await _answer(server, server.queue.get(job_id), wait)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(server: Server, job_id: str) -> None:
    """Cancel a waiting job, or drop a finished one and its upload. Verdicts stay."""
    job = server.queue.get(job_id)
    if job.ended is None and (job.state == "uploading" or not job.finished.cancel()):
        raise HTTPException(409, f"the job is {job.state}; wait for it to end")
    server.queue.forget(job)


async def _start(
    server: Service, request: Request, kind: Kind, name: str, work: Callable[[Job], Outcome]
) -> Job:
    job = server.queue.admit(kind, uploads.file_name(name))
    try:
        await uploads.receive(request, job, server.limits)
    except BaseException:
        server.queue.forget(job)
        raise
    server.queue.start(job, work)
    return job


async def _answer(
    server: Service, job: Job, wait_s: float, response: Response | None = None
) -> schemas.Job:
    if wait_s and job.state in ("queued", "running"):
        await asyncio.wait([asyncio.wrap_future(job.finished)], timeout=wait_s)
    shown = await asyncio.to_thread(_details, server, job)
    if response is not None:
        response.status_code = {"done": 200, "failed": 422}.get(shown.state, 202)
        response.headers["Location"] = f"/api/jobs/{job.id}"
    return shown


def _summary(job: Job) -> schemas.JobSummary:
    state = job.state
    found = job.outcome if (job.kind, state) == ("search", "done") else None
    return schemas.JobSummary(
        id=job.id,
        kind=job.kind,
        name=job.name,
        state=state,
        progress=round(job.progress, 3),
        error=job.error,
        copies=sum(not match.weak for match in found.matches) if found else None,
    )


def _details(server: Service, job: Job) -> schemas.Job:
    summary = _summary(job)
    warnings, matches, reference = [], None, None
    if summary.state == "done" and (outcome := job.outcome):
        warnings = [*outcome.caveats, *filter(None, [outcome.reason])]
        reference = schemas.Reference.of(outcome.reference) if outcome.reference else None
        if job.kind == "search":
            decided = zip(
                outcome.matches, server.verdicts.of(job.sha256, outcome.matches), strict=True
            )
            matches = [
                schemas.Match.model_validate(
                    {"number": number, "verdict": verdict, "parts": parts(match)}
                    | dict(match_record(replace(match, query=job.name)))
                )
                for number, (match, verdict) in enumerate(decided, 1)
            ]
    return schemas.Job(
        **dict(summary), sha256=job.sha256, warnings=warnings, matches=matches, reference=reference
    )
