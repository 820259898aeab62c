"""The routes for looking at a finished search and deciding on its matches."""

import asyncio
import io
from dataclasses import asdict, replace
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse

from cliptrace.core.errors import MediaError
from cliptrace.core.match import Match
from cliptrace.core.records import Outcome
from cliptrace.files.formats import write_csv, write_json
from cliptrace.report import Section, write_report
from cliptrace.report.figures import Figures, between, short_names
from cliptrace.report.markup import html
from cliptrace.report.outline import outline
from cliptrace.web import schemas, verdicts
from cliptrace.web.api import Server
from cliptrace.web.queue import Job
from cliptrace.web.service import parts

router = APIRouter()


@router.put("/jobs/{job_id}/matches/{number}/verdict")
def decide(
    server: Server, job_id: str, number: int, decision: schemas.Decision
) -> schemas.Decision:
    """Confirm or dismiss a match. The verdict returns whenever the same content is searched."""
    job = server.queue.get(job_id)
    server.verdicts.set(job.sha256, replace(_match(job, number), query=job.name), decision.verdict)
    return decision


@router.get(
    "/jobs/{job_id}/matches/{number}/{side}.mp4",
    response_class=Response,
    responses={
        200: {"content": {"video/mp4": {}}},
        410: {"description": "The file is offline, and the index has no thumbnails of it"},
    },
)
async def preview(
    server: Server,
    request: Request,
    job_id: str,
    number: int,
    side: Literal["query", "reference"],
    part: Annotated[int, Query(ge=0, description="From 0, below the match's `parts`.")] = 0,
) -> Response:
    """One side of a match, converted to H.264 and AAC.

    The header `Picture-Source` is `file`, `spectrogram`, or `thumbnails` for an offline file.
    """
    match = _match(server.queue.get(job_id), number)
    if part >= parts(match):
        raise HTTPException(404, f"the last part of this match is {parts(match) - 1}")
    work = server.preview(match, part, reference=side == "reference")
    waiting = asyncio.wrap_future(work)
    while not (await asyncio.wait([waiting], timeout=0.2))[0]:
        if await request.is_disconnected():  # the reviewer has moved on
            waiting.cancel()
            return Response(status_code=204)
    try:
        clip, source = waiting.result()
    except MediaError as error:
        raise HTTPException(410, error.cause) from error
    return Response(clip, headers={"Picture-Source": source}, media_type="video/mp4")


@router.get("/jobs/{job_id}/report", response_class=HTMLResponse)
def report(server: Server, job_id: str) -> HTMLResponse:
    """The page that `search --report` writes, with the verdicts so far."""
    job = server.queue.get(job_id)
    outcome = _searched(job)
    names = short_names(match.reference for match in outcome.matches)
    decided = zip(outcome.matches, server.verdicts.of(job.sha256, outcome.matches), strict=True)
    rows = [
        (str(number), names[match.reference], between(match.query_span), verdict or "undecided")
        for number, (match, verdict) in enumerate(decided, 1)
    ]
    page = io.StringIO()
    write_report(
        page,
        outcome.matches,
        server.index,
        searched=[outcome],
        settings=asdict(job.options) if job.options else None,
        sections=[Section("Verdicts", ("Match", "Reference", "At", "Verdict"), rows)] * bool(rows),
        pool=server.pictures,
    )
    return HTMLResponse(page.getvalue(), headers=_download("report.html"))


@router.get(
    "/verdicts",
    response_class=Response,
    responses={200: {"content": {"application/json": {}, "text/csv": {}}}},
)
def export_verdicts(server: Server, format: Literal["json", "csv"] = "json") -> Response:
    """Every verdict: the match as `search` lists it, `query_sha256`, `verdict` and `decided`."""
    text = io.StringIO()
    if format == "csv":
        write_csv(server.verdicts.all(), verdicts.COLUMNS, text)
        return Response(text.getvalue(), headers=_download("verdicts.csv"), media_type="text/csv")
    write_json(server.verdicts.all(), text)
    return Response(text.getvalue(), media_type="application/json")


@router.get("/jobs/{job_id}/figures", include_in_schema=False)
def figures(server: Server, job_id: str) -> dict[str, object]:
    """The report's drawings, as markup for the review page."""
    outcome = _searched(server.queue.get(job_id))
    names = short_names(match.reference for match in outcome.matches)
    drawn = Figures(outcome.matches, outcome.info.seconds if outcome.info else 0.0, names)
    matches = [
        {
            "summary": html(drawn.summary(number, match)),
            "outlines": [
                "" if (shape := outline(match, on_reference=side)) is None else html(shape)
                for side in (False, True)
            ],
        }
        for number, match in drawn.numbered
    ]
    return {"coverage": drawn.coverage(), "timeline": html(drawn.timeline()), "matches": matches}


def _searched(job: Job) -> Outcome:
    if job.kind != "search" or job.outcome is None:
        raise HTTPException(409, "the job is not a finished search")
    return job.outcome


def _match(job: Job, number: int) -> Match:
    matches = _searched(job).matches
    if not 1 <= number <= len(matches):
        raise HTTPException(404, f"the job has no match {number}")
    return matches[number - 1]


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
