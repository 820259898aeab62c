"""What a file's first bytes tell, without a decoder."""

from pathlib import Path

HEAD_BYTES = 4096
CATALOG = "catalog.sqlite"
"""A folder with this file is an index."""
MOVES = "cliptrace-moves.jsonl"
"""A folder with this file holds what `duplicates --move` put aside."""

JOIN = "join them into one file first, as with `ffmpeg -i NAME.m3u8 -c copy whole.mp4`"
PLAYLIST = (
    "a playlist, which only lists other files; name those, or join them with "
    "`ffmpeg -i NAME.m3u8 -c copy whole.mp4`, or give the stream's URL to `cliptrace monitor`"
)
FRAGMENT = f"a segment of an HLS or DASH stream, which needs its init file and the others; {JOIN}"
INIT = f"the init file of an HLS or DASH stream, whose media is in the segments; {JOIN}"


def read_head(path: str, size: int = HEAD_BYTES) -> bytes:
    with Path(path).open("rb", buffering=0) as file:
        return file.read(size)


def is_playlist(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"#EXTM3U")


def is_fragment(head: bytes) -> bool:
    return head[4:8] in (b"styp", b"sidx", b"moof", b"emsg", b"prft")


def is_init(head: bytes, size: int) -> bool:
    """Whether an MP4 file announces fragments, and ends without any."""
    at, boxes = 0, set()
    while at + 8 <= len(head) and (length := int.from_bytes(head[at : at + 4])) >= 8:
        boxes.add(head[at + 4 : at + 8])
        at += length
    return at == size and b"moov" in boxes and b"mvex" in head and not boxes & {b"moof", b"mdat"}
