"""A cut as OpenTimelineIO."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from opentimelineio import adapters, opentime, schema

from cliptrace.core.match import Medium
from cliptrace.files.formats import printable
from cliptrace.timelines.cuts import Clip, Cut, Master, standard_rate

_KINDS = {"video": schema.TrackKind.Video, "audio": schema.TrackKind.Audio}


def text(cut: Cut) -> str:
    timeline = schema.Timeline(
        name=printable(Path(cut.query).name),
        global_start_time=opentime.RationalTime(0, cut.frame_rate),
        metadata={"cliptrace": {"query": Path(cut.query).as_uri()}},
    )
    for medium, tracks in cut.tracks.items():
        for number, clips in enumerate(tracks, 1):
            timeline.tracks.append(own := track(cut, medium, clips, cut.frame_rate))
            own.name, own.enabled = f"{own.kind[0]}{number}", number == 1
    return f"{adapters.write_to_string(timeline, 'otio_json')}\n"


def track(cut: Cut, medium: Medium, clips: Iterable[Clip], counted_at: float) -> Any:
    """Frames are the cut's, and `counted_at` is the rate that they are labelled with."""
    return schema.Track(kind=_KINDS[medium], children=list(_items(cut, clips, counted_at)))


def _items(cut: Cut, clips: Iterable[Clip], counted_at: float) -> Iterator[Any]:
    rate, reached = cut.frame_rate, 0

    def frames(first: int, count: int) -> Any:
        return opentime.TimeRange(*(opentime.RationalTime(n, counted_at) for n in (first, count)))

    for clip in clips:
        start, stop = (round(time * rate) for time in clip.span)
        if stop <= (start := max(start, reached)):
            continue
        if start > reached:
            yield schema.Gap(source_range=frames(0, start - reached))
        reached, reference = stop, clip.reference
        master = cut.masters[reference.sha256]
        origin = round(_origin_s(master) * rate)
        first = max(0, round(clip.alignment.to_reference(start / rate) * rate))
        available = frames(origin, round(reference.seconds * rate))
        facts = {"sha256": reference.sha256, "exact": clip.exact, "note": printable(clip.note)}
        speed = clip.alignment.speed
        yield schema.Clip(
            name=printable(Path(master.path).name),
            media_reference=schema.ExternalReference(Path(master.path).as_uri(), available),
            source_range=frames(origin + first, stop - start),
            metadata={"cliptrace": facts},
            effects=[schema.LinearTimeWarp(time_scalar=speed)] if speed != 1 else [],
        )


def _origin_s(master: Master) -> float:
    with suppress(ValueError):  # it has no timecode, or one that does not fit its rate
        rate = standard_rate(master.frame_rate)
        return float(opentime.from_timecode(master.timecode, rate).to_seconds())
    return 0.0
