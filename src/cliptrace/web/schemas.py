"""The JSON of the API. Matches and references have the command line's field names."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from cliptrace.core import records
from cliptrace.core.match import Media, Medium
from cliptrace.files.formats import printable, reference_record
from cliptrace.web.queue import Kind, State
from cliptrace.web.verdicts import Verdict

# File names need not be valid Unicode, and JSON must be.
Name = Annotated[str, AfterValidator(printable)]


class Match(BaseModel):
    """One occurrence of a reference in the uploaded file. Times are seconds."""

    model_config = ConfigDict(extra="allow")
    number: int = Field(description="Counts from 1 within the job.")
    query_id: Name
    ref_id: Name
    query_start: float
    query_end: float
    ref_start: float
    ref_end: float
    score: float
    media: Media
    speed: float | None
    pitch: float | None
    mirrored: bool | None
    rotation: float | None
    corners: list[tuple[float, float]] | None
    differs: Medium | None = Field(description="A medium that both have but that does not match.")
    weak: bool
    ref_sha256: str
    tags: dict[Name, Name]
    verdict: Verdict | None
    parts: int = Field(description="How many previews of equal length make up the match.")


class Reference(BaseModel):
    """One indexed content."""

    ref_id: Name
    sha256: str
    seconds: float
    media: str
    width: int
    height: int
    size: int
    bit_rate: int
    methods: list[str]
    paths: list[Name]
    damage: list[str]
    tags: dict[Name, Name]
    ignored: list[tuple[float, float]] = Field(description="Ranges that never match.")

    @classmethod
    def of(cls, reference: records.Reference) -> Self:
        return cls.model_validate(reference_record(reference))


class References(BaseModel):
    """A page of references, newest first."""

    total: int
    references: list[Reference]


class JobSummary(BaseModel):
    """How a job is doing."""

    id: str
    kind: Kind
    name: Name
    state: State
    progress: float = Field(description="From 0 to 1.")
    error: Name | None = Field(description="Why it failed.")
    copies: int | None = Field(description="How many a finished search found.")


class Job(JobSummary):
    """A job with its result."""

    sha256: str = Field(description="Of the uploaded file.")
    warnings: list[Name] = Field(description="Such as parts of the file that cannot be read.")
    matches: list[Match] | None = Field(description="Of a finished search.")
    reference: Reference | None = Field(description="What a finished add stored.")


class Changes(BaseModel):
    """What to change about a reference."""

    model_config = ConfigDict(extra="forbid")
    tags: dict[Name, Name | None] = Field({}, description="A value of null removes the tag.")
    ignored: list[tuple[float, float]] | None = Field(None, description="Replaces all ranges.")


class Decision(BaseModel):
    """A verdict, or null to take it back."""

    verdict: Verdict | None


class Info(BaseModel):
    """The index and the server's limits."""

    references: int
    hours: float
    methods: list[str]
    max_upload_bytes: int
    max_queue: int
