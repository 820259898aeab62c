"""The transforms by name: TRECVID's, numbered as there, and those of today's uploads."""

from collections.abc import Iterable
from typing import NamedTuple

from cliptrace.core.errors import UsageError
from cliptrace.core.match import Medium
from cliptrace.evaluation.simulation import picture as p
from cliptrace.evaluation.simulation import sound as s
from cliptrace.evaluation.simulation.draft import Draft, Step


class Transform(NamedTuple):
    medium: Medium
    summary: str
    steps: tuple[Step, ...]

    @property
    def retimes(self) -> bool:
        return s.speed in self.steps or s.tempo in self.steps


def some(count: int, *steps: Step) -> Step:
    """Some of the steps, drawn at random and applied in the order given."""

    def apply(draft: Draft) -> None:
        for place in sorted(draft.rng.choice(len(steps), count, replace=False)):
            steps[place](draft)

    return apply


def _video(summary: str, *steps: Step) -> Transform:
    return Transform("video", summary, steps)


def _audio(summary: str, *steps: Step) -> Transform:
    return Transform("audio", summary, steps)


_QUALITY = p.blur, p.gamma, p.drop_frames, p.contrast, p.ratio, p.noise, p.reencode
_EDITS = p.crop, p.shift, p.contrast, p.mirror, p.behind, p.pattern, p.caption
_TALK = s.speech(-5, 5)

TRANSFORMS = {
    "V0-nothing": _video("only encoded again"),
    "V1-camcord": _video("filmed off a screen", p.camcord),
    "V2-pip": _video("an inset of 30-50%, in a corner or the centre", p.in_front),
    "V3-pattern": _video("a large logo", p.pattern),
    "V4-reencode": _video("33-60% of the size, heavily compressed", p.reencode),
    "V5-gamma": _video("much lighter or darker", p.gamma),
    "V6-quality": _video(
        "3 of: blur, gamma, dropped frames, contrast, squeeze, noise, V4", some(3, *_QUALITY)
    ),
    "V7-quality": _video("5 of the same", some(5, *_QUALITY)),
    "V8-post": _video(
        "3 of: crop, shift, contrast, mirror, an inset on top, logo, caption", some(3, *_EDITS)
    ),
    "V9-post": _video("5 of the same", some(5, *_EDITS)),
    "V10-combined": _video(
        "2 as in V8, one of V1-V3, and 2 as in V6",
        *(some(2, *_EDITS), some(1, p.camcord, p.in_front, p.pattern), some(2, *_QUALITY)),
    ),
    "mirror": _video("left and right swapped", p.mirror),
    "zoom": _video("55-80% of the width fills the frame", p.zoom),
    "pan": _video("a zoom that keeps moving", p.pan),
    "rotate": _video("by 4-20 degrees, or a quarter turn", p.rotate),
    "inset": _video("an inset of 30-70%, anywhere", p.inset_anywhere),
    "split-screen": _video("its middle half, beside other footage", p.split_screen),
    "vertical-crop": _video("cropped to 9:16, with a caption", p.vertical_crop, p.caption),
    "vertical-blurred": _video(
        "on a blurred 9:16 backdrop, with a caption", p.vertical_blurred, p.caption
    ),
    "colour-filter": _video("grey, sepia or tinted, with a vignette", p.colour_filter),
    "video-speed": _video("4-25% faster or slower", s.tempo),
    "A1-nothing": _audio("unchanged"),
    "A2-mp3": _audio("MP3 at 24-48 kbit/s", s.mp3),
    "A3-mp3-multiband": _audio("multiband companding and MP3", s.multiband, s.mp3),
    "A4-band-compand": _audio("500-3000 Hz, companded", s.bandpass, s.compand),
    "A5-speech": _audio("talked over, within 5 dB", _TALK),
    "A6-speech-multiband": _audio("talked over, multiband companding", _TALK, s.multiband),
    "A7-band-speech-mp3": _audio("A4, A5 and A2 together", s.bandpass, _TALK, s.compand, s.mp3),
    "background": _audio("10-20 dB under speech", s.speech(-20, -10)),
    "room": _audio("a loudspeaker recorded in a room", s.room),
    "noise": _audio("0-10 dB above pink noise", s.noise),
    "telephone": _audio("300-3400 Hz, mu-law", s.telephone),
    "audio-speed": _audio("2-25% faster or slower, pitch and all", s.speed),
    "tempo": _audio("4-25% faster or slower at the same pitch", s.tempo),
    "pitch": _audio("2-19% higher or lower at the same tempo", s.pitch(1.02, 1.19)),
    "speed-speech": _audio("audio-speed, then talked over", s.speed, _TALK),
}


def parse(text: str) -> list[str]:
    """The full names in a chain such as "mirror+V2+A5"."""
    names = {name.lower(): name for name in TRANSFORMS}
    names |= {name.split("-")[0].lower(): name for name in TRANSFORMS if name[1].isdigit()}
    parts = [part.strip() for part in text.split("+")]
    if unknown := [part for part in parts if part.lower() not in names]:
        raise UsageError(f"unknown transform {unknown[0]!r}; choose from {', '.join(TRANSFORMS)}")
    return [names[part.lower()] for part in parts]


def media_of(names: Iterable[str]) -> tuple[Medium, ...]:
    """A query has just the media that its transforms are about."""
    return tuple(sorted({TRANSFORMS[name].medium for name in names}))
