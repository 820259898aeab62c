"""The close comparison of two files. It decodes, so only worker processes import it."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product

from cliptrace.comparison import rows, tracks
from cliptrace.comparison.findings import Assets, Findings, Mark, Piece
from cliptrace.comparison.picture.compare import PictureComparison
from cliptrace.comparison.results import Change, Comparison
from cliptrace.comparison.sketch import Sketch, sketch_both
from cliptrace.comparison.sound.compare import SoundComparison
from cliptrace.core.errors import MediaError
from cliptrace.core.match import Medium, Span
from cliptrace.media.info import Track

OUT_OF_SYNC_S = 2 * rows.TOGETHER_S, 2.0
"""Sound that is shifted by less keeps to the picture; by more, it is from another place."""


def compare(path_a: str, path_b: str) -> Comparison:
    try:
        with ExitStack() as stack:
            return _compare(stack, *sketch_both(stack, (path_a, path_b)))
    except OSError as error:
        cause = f"cannot be compared, since {tempfile.gettempdir()} cannot hold the working files"
        raise MediaError(path_a, f"{cause} ({error.strerror})") from error


def _compare(stack: ExitStack, a: Sketch, b: Sketch) -> Comparison:
    assets = Assets()
    seen: list[Change] = []
    heard: list[Change] = []
    sounds = _pair_sounds(a, b)
    shown: list[Piece] = []
    common = None
    if a.frames and b.frames:
        guide = next((sound.pieces for sound in sounds.values()), [])
        picture = PictureComparison(stack, a, b, guide)
        findings, common = picture.finish(), picture.common
        tracks.mark_hdr(a, b, findings)
        seen, shown = _account(findings, "video", assets), findings.pieces
    for side, sketch in enumerate((a, b)):
        if sketch.frames and not (a.frames and b.frames):
            seen.append(_lone("video", side, sketch.frames.seconds, "picture"))
            assets[side].append("picture")
        subtitles = (e for e in tracks.own_extras(sketch, (b, a)[side]) if e.kind == "subtitles")
        seen += [_lone("video", side, sketch.info.seconds, str(extra)) for extra in subtitles]
    for place, ((_, theirs), sound) in enumerate(sounds.items()):
        sound.follow(shown)
        findings = sound.finish(shown)
        _check_sync(findings, shown)
        name = tracks.sound_name(b, theirs) if place else ""
        changes = _account(findings, "audio", assets, name and f" in {name}")
        if not place:
            heard += changes
            continue
        notes = (f"{name}: {c.note}" if c.note else name for c in changes)
        seen += [
            replace(c, note=note)
            for c, note in zip(changes, notes, strict=True)
            if c.kind != "same"
        ]
    for side, sketch in enumerate((a, b)):
        for track, samples in sketch.sounds.items():
            if all(track != paired[side] for paired in sounds):
                name = tracks.sound_name(sketch, track)
                heard.append(_lone("audio", side, samples.seconds, name))
                if samples.blank.seconds < samples.seconds - 0.05:
                    assets[side].append(name)
    assets.extend(tracks.assets_of(a, b))
    return Comparison(
        tuple(map(_rounded, rows.fuse(heard, seen))),
        tuple(dict.fromkeys(assets.a)),
        tuple(dict.fromkeys(assets.b)),
        (tracks.figures_of(a), tracks.figures_of(b)),
        common,
    )


def _pair_sounds(a: Sketch, b: Sketch) -> dict[tuple[Track, Track], SoundComparison]:
    """Each track with the one that is most like it, in the order of B."""

    def unlikely(tracks: tuple[Track, Track]) -> tuple[bool, int]:
        ours, theirs = tracks
        return a.codings[ours].language != b.codings[theirs].language, abs(
            ours.number - theirs.number
        )

    tried: list[tuple[float, Track, Track, SoundComparison]] = []
    for ours, theirs in sorted(product(a.sounds, b.sounds), key=unlikely):
        if not any(share > 0.995 and (ours == x or theirs == y) for share, x, y, _ in tried):
            sound = SoundComparison(
                a.sounds[ours], b.sounds[theirs], (a.codings[ours], b.codings[theirs])
            )
            tried.append(
                (sound.agreement if len(a.sounds) * len(b.sounds) > 1 else 1, ours, theirs, sound)
            )
    pairs: dict[tuple[Track, Track], SoundComparison] = {}
    for _, ours, theirs, sound in sorted(tried, key=lambda each: -round(each[0], 2)):
        if not any(ours == x or theirs == y for x, y in pairs):
            pairs[ours, theirs] = sound
    return dict(sorted(pairs.items(), key=lambda item: item[0][1]))


def _account(findings: Findings, medium: Medium, assets: Assets, suffix: str = "") -> list[Change]:
    changes = rows.changes_of(findings, medium)
    assets.extend(rows.assets_of(changes, findings, medium), suffix)
    assets.extend(findings.assets, suffix)
    return changes


def _check_sync(sound: Findings, shown: Sequence[Piece]) -> None:
    for heard, seen in product(sound.pieces, shown):
        if (seconds := heard.b.overlap(seen.b)) > OUT_OF_SYNC_S[1]:
            start = max(heard.b.start, seen.b.start)
            late_s = seen.to_a(start + seconds / 2) - heard.to_a(start + seconds / 2)
            if OUT_OF_SYNC_S[0] < abs(late_s) < OUT_OF_SYNC_S[1]:
                note = f"{abs(late_s):.2f} s {'late' if late_s > 0 else 'early'} for the picture"
                sound.marks.append(Mark(Span(start, start + seconds), note))
                sound.assets.both("its own timing of sound to picture")


def _lone(medium: Medium, side: int, seconds: float, name: str) -> Change:
    """The row of a track that only one file has."""
    whole, nowhere = Span(0.0, seconds), Span(0.0, 0.0)
    if side:
        return Change("added", nowhere, whole, medium, f"only B has {name}")
    return Change("removed", whole, nowhere, medium, f"only A has {name}")


def _rounded(change: Change) -> Change:
    a, b = (
        Span(*(round(float(t), 3) + 0.0 for t in span)) for span in (change.a_span, change.b_span)
    )
    return replace(change, a_span=a, b_span=b)
