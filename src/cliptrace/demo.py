"""A small collection and some suspects, all made up, to try the real pipeline on."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from cliptrace.evaluation.files import write_truth
from cliptrace.evaluation.records import Query, Truth
from cliptrace.evaluation.simulation.planning import RENDER, check_empty
from cliptrace.evaluation.simulation.render import QuerySpec
from cliptrace.media.encode import FPS
from cliptrace.synthetic import write_clip
from cliptrace.workers.pool import Pool

REFERENCE_S = 14
REFERENCES = "coast.mkv", "islands.mkv", "song.flac"
SIZE = 400, 224


class Suspect(NamedTuple):
    name: str
    story: str
    transforms: str
    reference: str
    start_s: float | None
    seconds: float
    around_s: float


SUSPECTS = (
    Suspect("reaction.mkv", "a mirrored inset, no sound", "mirror+V2-pip", "coast.mkv", 4, 6, 1.6),
    Suspect("podcast.flac", "talked over, then MP3", "A5-speech+A2-mp3", "song.flac", 3, 8, 4),
    Suspect("retimed.mkv", "at another speed", "V0-nothing+audio-speed", "islands.mkv", 6, 6, 0),
    Suspect("cinema.mkv", "filmed off a screen", "V1-camcord+room", "islands.mkv", 1, 5, 1),
    Suspect("unrelated.mkv", "no copy", "V0-nothing+A1-nothing", "coast.mkv", None, 5, 0),
)


def make_demo(folder: Path) -> Truth:
    """Write `originals/`, `queries/` and `truth.csv` into a new or empty folder."""
    check_empty(folder)
    originals, queries = folder / "originals", folder / "queries"
    originals.mkdir(parents=True)
    queries.mkdir()
    with closing(Pool()) as pool:
        job = f"{__name__}:write_reference"
        written = {n: pool.submit(job, str(originals / n), i) for i, n in enumerate(REFERENCES)}
        work = []
        for seed, suspect in enumerate(SUSPECTS):
            written[suspect.reference].result()
            length, around = (round(s * FPS) for s in (suspect.seconds, suspect.around_s))
            first = None if suspect.start_s is None else round(suspect.start_s * FPS)
            names = tuple(suspect.transforms.split("+"))
            spec = QuerySpec(queries / suspect.name, names, (seed,), length, first, around, around)
            work.append(pool.submit(RENDER, str(originals / suspect.reference), spec))
        made = [future.result() for future in work]
    truth = Truth([])
    for suspect, (seconds, copy) in zip(SUSPECTS, made, strict=True):
        truth.queries[suspect.name] = Query(suspect.story, round(seconds, 3))
        if copy:
            truth.copies.append(copy._replace(query=suspect.name, reference=suspect.reference))
    with (folder / "truth.csv").open("x", encoding="utf-8", newline="") as file:
        write_truth(truth, file)
    return truth


def write_reference(path: str, seed: int) -> None:
    write_clip(path, seed, REFERENCE_S, picture=path.endswith(".mkv"), size=SIZE)
