"""The detection methods, each imported only when it is used."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cliptrace.errors import UsageError
from cliptrace.options import Options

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
MAPPING = tuple(name for name in METHODS if name.startswith(("crim", "energy")))
"""The methods that run the exhaustive mapping, which alone can use a GPU."""


def check(name: str) -> None:
    if name not in METHODS:
        raise UsageError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")


def check_options(options: Options) -> None:
    """Refuse an option that the method would ignore."""
    check(options.method)
    usual = Options()
    if options.device != usual.device and options.method not in MAPPING:
        raise UsageError(
            f"method {options.method} runs on the CPU only; device {options.device} is for "
            + ", ".join(MAPPING)
        )
    if options.method != "words" and (options.fusion != usual.fusion or options.fusion_weights):
        raise UsageError(f"fusion and its weights are for method words, not {options.method}")
    if options.fusion_weights and options.fusion != "logistic":
        raise UsageError(f"fusion weights are for fusion logistic, not {options.fusion}")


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
