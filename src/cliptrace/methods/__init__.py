"""The detection methods, each imported only when it is used."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cliptrace.core.errors import UsageError
from cliptrace.core.options import Options

if TYPE_CHECKING:
    from cliptrace.protocol import Kind, Method, WordKind

METHODS = {
    "default": "default:METHOD",
    "crim": "papers.crim.fused:METHOD",
    "crim-audio": "papers.crim.audio:POOL",
    "crim-audio-mfcc": "papers.crim.audio:MFCC",
    "crim-audio-equalised": "papers.crim.audio:EQUALISED",
    "crim-audio-gaussianised": "papers.crim.audio:GAUSSIANISED",
    "energy-difference": "papers.crim.audio:FAST",
    "crim-video": "papers.crim.video:UNQUANTISED",
    "crim-video-discrete": "papers.crim.video:DISCRETE",
    "value-position": "papers.crim.video:VALUE_POSITION",
    "words": "papers.words.fused:METHOD",
    "audio-words": "papers.words.audio:COHERENT",
    "audio-words-mfcc": "papers.words.audio:MFCC",
    "audio-words-plp": "papers.words.audio:PLP",
    "audio-words-concatenated": "papers.words.audio:CONCATENATED",
    "visual-words": "papers.words.video:METHOD",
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


def load(name: str) -> Method:
    check(name)
    method: Method = resolve_name(f"{__name__}.{METHODS[name]}")
    return method


def known(names: Iterable[str]) -> list[str]:
    """Without the methods of other releases, which an index may name."""
    return [name for name in names if name in METHODS]


def kinds(names: Iterable[str]) -> list[Kind]:
    """The fingerprints that these methods store."""
    return list(dict.fromkeys(kind for name in known(names) for kind in load(name).kinds))


def storing(kind: Kind, names: Iterable[str]) -> tuple[str, ...]:
    """Those of these methods that store a kind."""
    return tuple(name for name in known(names) if kind in load(name).kinds)


def word_kinds(names: Iterable[str]) -> list[WordKind]:
    """The inverted files that these methods search."""
    return list(dict.fromkeys(words for name in known(names) for words in load(name).word_kinds))
