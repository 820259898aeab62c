"""A cut as a CMX 3600 edit decision list."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from opentimelineio import adapters, opentime, schema

from cliptrace.files.formats import printable
from cliptrace.timelines import otio
from cliptrace.timelines.cuts import Cut, Master

REEL_LETTERS = 8
_RESERVED = "", "AX", "BL", "BLACK", "BARS"
_DROPPING = 30, 60


def text(cut: Cut) -> str:
    """The adapter writes one track a call, so this merges the events of picture and sound."""
    rate, whole = cut.frame_rate, round(cut.frame_rate)
    drops = rate != whole and whole in _DROPPING
    drops &= any(";" in master.timecode for master in cut.masters.values())
    counted_at = rate if drops else whole  # at 29.97, the adapter always drops frames
    reels = _reels(cut.masters)
    events: list[tuple[str, str]] = []
    for medium, tracks in cut.tracks.items():
        track = otio.track(cut, medium, tracks[0] if tracks else (), counted_at)
        events += _events(track, reels, rate, counted_at)
    events.sort(key=lambda event: event[0])
    lines = [
        f"TITLE: {printable(Path(cut.query).name)} (cliptrace, {rate:.5g} fps)",
        f"FCM: {'DROP' if drops else 'NON-DROP'} FRAME",
        *(f"\n{number:03d}{event}" for number, (_, event) in enumerate(events, 1)),
    ]
    return "\n".join(lines) + "\n"


def _events(
    track: Any, reels: Mapping[str, str], rate: float, counted_at: float
) -> Iterator[tuple[str, str]]:
    """Where each clip starts in the cut, and its lines without their number."""
    if not (clips := list(track.find_clips())):
        return
    speeds = []
    for clip in clips:
        facts = clip.metadata["cliptrace"]
        notes = [facts["note"], "" if facts["exact"] else "not compared closely"]
        comments = [f"COMMENT: {note}" for note in notes if note]
        clip.metadata["cmx_3600"] = {"reel": reels[facts["sha256"]], "comments": comments}
        # The adapter divides by the speed where it should multiply, so M2 lines are made here.
        speeds.append(clip.effects.pop().time_scalar if clip.effects else 1.0)
    picture = [] if track.kind == schema.TrackKind.Video else [schema.Track()]  # it insists on one
    written = adapters.write_to_string(
        schema.Timeline(tracks=[track, *picture]), "cmx_3600", rate=counted_at
    )
    for clip, speed, event in zip(clips, speeds, re.split(r"(?m)^\d+", written)[1:], strict=True):
        line, *rest = event.splitlines()
        reel, *_, source_in, source_out, record_in, _ = line.split()
        if speed != 1:
            used = opentime.RationalTime(round(clip.duration().value * speed), counted_at)
            end = opentime.to_timecode(clip.source_range.start_time + used, counted_at)
            line = line.replace(f"{source_in} {source_out}", f"{source_in} {end}", 1)
            rest.insert(0, f"M2   {reel:{REEL_LETTERS}}       {speed * rate:05.1f}    {source_in}")
        yield record_in, "\n".join([line, *rest])


def _reels(masters: Mapping[str, Master]) -> dict[str, str]:
    """A name of its own for each master, since some editors relink by nothing else."""
    reels: dict[str, str] = {}
    taken = set(_RESERVED)
    for sha256, master in masters.items():
        stem = re.sub("[^A-Z0-9]", "", Path(master.path).stem.upper())
        endings = chain([""], map(str, count(2)))
        names = (stem[: REEL_LETTERS - len(ending)] + ending for ending in endings)
        reels[sha256] = next(name for name in names if name not in taken)
        taken.add(reels[sha256])
    return reels
