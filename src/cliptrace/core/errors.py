"""Every error that cliptrace raises on purpose."""

from collections.abc import Sequence
from os import PathLike, fspath


class IncompleteWarning(UserWarning):
    """A search met a limit, so that there may be more matches than it returns."""


class CliptraceError(Exception):
    """An expected failure, with a message meant for the user."""


class UsageError(CliptraceError):
    """The call itself is wrong, such as an unknown method or a folder that is no index."""


class InstallationError(CliptraceError):
    """cliptrace or one of its libraries does not work here, whatever the input."""


class StoreError(CliptraceError):
    """The index is damaged, too new, or cannot be written."""


class DamageError(StoreError):
    """A part of the index is damaged or missing."""

    def __init__(self, path: str | PathLike[str], state: str = "is damaged") -> None:
        super().__init__(path, state)
        self.problem = f"{fspath(path)} {state}"

    def __str__(self) -> str:
        return f"{self.problem}; run `cliptrace verify --repair`"


class ClusterError(CliptraceError):
    """A cluster cannot be reached, has no workers, or does not share the index."""


class MediaError(CliptraceError):
    """One input cannot be used."""

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path = fspath(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class NotMediaError(MediaError):
    """The input is not recognisable as audio or video."""


class PointerError(NotMediaError):
    """The file belongs to media that lies in other files. The cause says what to do."""


class IncomparableError(MediaError):
    """The input has neither sound nor picture that this search could compare."""


class IndivisibleError(MediaError):
    """The input cannot be read in parts. Never shown, since it is then read whole."""


class BatchError(MediaError):
    """Some inputs failed. The others were all processed, and `results` holds what they gave."""

    def __init__(self, errors: Sequence[MediaError], results: Sequence[object]) -> None:
        super().__init__(errors[0].path, errors[0].cause)
        self.args = errors, results
        self.errors = errors
        self.results = results

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))
