"""How an editor counts a file's frames."""

from contextlib import closing

from cliptrace.media.files import open_file


def timecode_of(path: str) -> tuple[float, str]:
    """The frame rate, or 0 without a picture, and the first frame's timecode, if it has one."""
    with closing(open_file(path)) as source:
        container = source.stretch.container
        rates = (s.guessed_rate or s.average_rate for s in source.streams if s.type == "video")
        labels = (holder.metadata.get("timecode") for holder in (*container.streams, container))
        return float(next(rates, None) or 0), next(filter(None, labels), "")
