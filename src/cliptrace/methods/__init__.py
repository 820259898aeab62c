"""The detection methods, each imported only when it is used."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cliptrace.errors import UsageError

if TYPE_CHECKING:
    from cliptrace.protocol import Kind, Lexicon, Method

METHODS = {
    "default": "default:METHOD",
    "crim": "crim:METHOD",
    "crim-audio": "crim_audio:POOL",
    "crim-audio-mfcc": "crim_audio:MFCC",
    "crim-audio-equalised": "crim_audio:EQUALISED",
    "crim-audio-gaussianised": "crim_audio:GAUSSIANISED",
    "energy-difference": "crim_audio:FAST",
    "crim-video": "crim_video:UNQUANTISED",
    "crim-video-discrete": "crim_video:DISCRETE",
    "value-position": "crim_video:VALUE_POSITION",
    "words": "words:METHOD",
    "audio-words": "words_audio:COHERENT",
    "audio-words-mfcc": "words_audio:MFCC",
    "audio-words-plp": "words_audio:PLP",
    "audio-words-concatenated": "words_audio:CONCATENATED",
    "visual-words": "words_video:METHOD",
}


def check(name: str) -> None:
    if name not in METHODS:
        raise UsageError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")


def load(name: str) -> "Method":
    check(name)
    method: Method = resolve_name(f"{__name__}.{METHODS[name]}")
    return method


def kinds(names: Iterable[str]) -> "list[Kind]":
    """The fingerprints that these methods store."""
    return list(dict.fromkeys(kind for name in names for kind in load(name).kinds))


def storing(kind: "Kind", names: Iterable[str]) -> tuple[str, ...]:
    """Those of these methods that store a kind."""
    return tuple(name for name in names if kind in load(name).kinds)


def lexicons(names: Iterable[str]) -> "list[Lexicon]":
    """The inverted files that these methods search."""
    return list(dict.fromkeys(lexicon for name in names for lexicon in load(name).lexicons))
