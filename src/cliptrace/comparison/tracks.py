"""What the files' tracks are, besides what they show: subtitles, HDR, depth and the like."""

from pathlib import Path

from cliptrace.comparison.findings import Assets, Findings
from cliptrace.comparison.results import Figures
from cliptrace.comparison.sketch import Sketch
from cliptrace.media.extras import Extra
from cliptrace.media.info import Track


def assets_of(a: Sketch, b: Sketch) -> Assets:
    assets = Assets()
    for side, (ours, theirs) in enumerate(((a, b), (b, a))):
        assets[side].extend(map(str, own_extras(ours, theirs)))
        if ours.info.damage:
            assets[side].append("parts that could not be read (undecided)")
        if ours.frames and theirs.frames:
            own, other = ours.picture_coding, theirs.picture_coding
            features = {
                f"HDR ({own.hdr})": own.hdr and own.hdr != other.hdr,
                f"a {own.depth}-bit picture": own.depth > max(8, other.depth),
                "finer colour sampling": own.chroma_share > max(0.25, other.chroma_share),
                "transparency": own.alpha and not other.alpha,
                "interlaced fields": own.interlaced
                and other.rate < 1.5 * own.rate
                and not other.interlaced,
            }
            assets[side].extend(phrase for phrase, has in features.items() if has)
    return assets


def own_extras(ours: Sketch, theirs: Sketch) -> list[Extra]:
    return [
        extra
        for extra in ours.extras
        if not any(extra.kind == o.kind and extra.items <= o.items for o in theirs.extras)
    ]


def mark_hdr(a: Sketch, b: Sketch, findings: Findings) -> None:
    codings = a.picture_coding, b.picture_coding
    ours, theirs = (f"HDR ({coding.hdr})" if coding.hdr else "SDR" for coding in codings)
    if ours != theirs:
        findings.mark_all(f"{theirs} for {ours}")


def sound_name(sketch: Sketch, track: Track) -> str:
    language = sketch.codings[track].language
    number = f" track {track.number + 1}" if len(sketch.sounds) > 1 else ""
    return f"sound{number} ({language})" if language else f"sound{number}"


def figures_of(sketch: Sketch) -> Figures:
    picture = ""
    sounds: list[str] = []
    if frames := sketch.frames:
        coding = sketch.picture_coding
        parts = "{}x{}".format(*frames.size), f"{1 / frames.frame_s:.4g} fps", coding.codec
        hdr = [f"HDR ({coding.hdr})"] if coding.hdr else []
        picture = ", ".join([*parts, *hdr, _bit_rate(coding.size, frames.seconds)])
    for track, samples in sketch.sounds.items():
        coding = sketch.codings[track]
        layout = {1: "mono", 2: "stereo"}.get(coding.channels, f"{coding.channels} channels")
        parts = layout, f"{coding.rate / 1000:g} kHz", coding.codec
        text = ", ".join([*parts, _bit_rate(coding.size, samples.seconds)])
        sounds.append(f"{sound_name(sketch, track)}: {text}" if sounds else text)
    return Figures(
        sketch.path,
        Path(sketch.path).stat().st_size,
        sketch.info.seconds,
        picture,
        sounds[0] if sounds else "",
        (*sounds[1:], *map(str, sketch.extras)),
        sketch.info.damage,
    )


def _bit_rate(size: int, seconds: float) -> str:
    kilobits = size / 125 / seconds
    return f"{kilobits / 1000:.1f} Mb/s" if kilobits >= 2000 else f"{kilobits:.0f} kb/s"
