"""Cut an MPEG transport stream wherever a track appears or changes its codec.

PyAV gives only the streams that it found on opening, each with the codec that it had then. So the
bytes are watched on their way to it, and each stretch between two changes is opened on its own.
"""

import zlib
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from cliptrace.core.arrays import Array, Bytes

SYNC = 0x47
PACKET_SIZES = 188, 192, 204
SYNC_PACKETS = 5
"""So many packets in a row tell where packets begin."""
SNIFF_BYTES = (SYNC_PACKETS + 2) * max(PACKET_SIZES)
PAT_PID, PID_COUNT = 0, 1 << 13
PAT, PMT = 0, 2
"""The ids of the table that lists the programmes, and of those that list their streams."""
PROBE_PACKETS = 64
"""While FFmpeg probes, it gets so many at a time, so that the watch keeps in step with it."""
MAX_STARTS_AHEAD = 32
"""After a change, the end of a PES packet is awaited while so many others begin."""
# Private sections, DSM-CC, timed metadata and SCTE-35 cues.
DATA_TYPES = frozenset((0x05, 0x0A, 0x0B, 0x0C, 0x0D, 0x15, 0x86))
# The descriptors of teletext and subtitles, and those that name a private stream's codec.
TEXT_TAGS, CODEC_TAGS, REGISTRATION = {0x56, 0x59}, {0x6A, 0x7A, 0x7B, 0x7C, 0x7F}, 0x05
PRIVATE_TYPE = 0x06

type Chunk = bytes | Bytes
type Coding = tuple[int, frozenset[int | bytes]]
"""What a PMT says of a stream's codec: its type, and the descriptors that refine it."""

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def packet_size(head: bytes) -> int | None:
    """The size of the packets, if these bytes are the start of a transport stream."""
    data = np.frombuffer(head[:SNIFF_BYTES], np.uint8)
    starts = ((_sync(data, size), size) for size in PACKET_SIZES)
    return next((size for at, size in starts if at is not None and at < size), None)


class Splitter:
    """The bytes of a transport stream, one stretch at a time."""

    def __init__(self, chunks: Iterable[Chunk], size: int) -> None:
        self._size = size
        self.codings: dict[int, Coding] = {}
        """The sound and picture of the stretch by PID, as far as PMTs list them."""
        self.unlisted: set[int] = set()
        """The PIDs that began a stretch by arriving, where no PMT announced them."""
        self.unread = False
        """Whether one of those is still not among the streams that FFmpeg found."""
        self._seen = np.zeros(PID_COUNT, bool)
        self._found: Array | None = None
        self._strays: Counter[int] = Counter()
        self.restart(chunks, jumped=False)

    def restart(self, chunks: Iterable[Chunk], *, jumped: bool) -> None:
        """Go on with the same stretch from its start, or from another place in the file."""
        self._runs, self._queue = _runs(chunks, self._size), deque[Bytes]()
        self._tables = _Tables()
        self._glancing = jumped and self._found is None
        self.changed = False
        """Whether another stretch follows."""

    def opened(self, pids: Collection[int]) -> None:
        """FFmpeg has found these streams, and will give no others."""
        self._found, self._glancing = np.isin(np.arange(PID_COUNT), list(pids)), False

    def next_stretch(self) -> Iterator[Chunk]:
        self.codings, self.changed, self._found = self._tables.codings(), False, None
        self._seen[:] = False
        self._strays.clear()
        yield from self._tables.packets()
        yield from self.stretch()

    def stretch(self) -> Iterator[Chunk]:
        while (rows := self._next()) is not None:
            if rows.ndim == 1:
                yield rows
            elif self._glancing:
                # To learn the duration, FFmpeg looks at the end, and would adopt its codecs.
                shown = self._seen.copy()
                shown[list(self.codings)] = True
                hidden, rows = ~shown[_pids(rows)], rows.copy()
                rows[hidden, 1:3] = 0x1F, 0xFF
                yield rows.ravel()
            else:
                if self._found is None and len(rows) > PROBE_PACKETS:
                    self._queue.appendleft(rows[PROBE_PACKETS:])
                    rows = rows[:PROBE_PACKETS]
                if (cut := self._find_change(rows)) is not None:
                    self.changed = True
                    self._queue.appendleft(rows[cut[1] :])
                    yield rows[: cut[0]].ravel()
                    yield from self._ends()
                    return
                yield rows.ravel()

    def _next(self) -> Bytes | None:
        return self._queue.popleft() if self._queue else next(self._runs, None)

    def _find_change(self, rows: Bytes) -> tuple[int, int] | None:
        """The packet at which this stretch ends, and the one with which the next begins."""
        pids, cut = _pids(rows), None
        starts, media = _pes_starts(rows)
        stop = len(rows)
        if self._found is not None:
            for at in starts[media & ~self._found[pids[starts]]].tolist():
                if self._is_new(int(pids[at])):
                    stop, cut = at, (at, at)
                    break
        if (at := self._find_new_table(rows[:stop], pids[:stop])) is not None:
            self.unlisted.clear()
            stop, cut = at, (at, at + 1)
        elif cut:
            self.unlisted.add(int(pids[stop]))
        self._seen[pids[starts[starts < stop]]] = True
        return cut

    def _is_new(self, pid: int) -> bool:
        self.unread |= pid in self.unlisted
        self._strays[pid] += 1
        # Where there are tables, a single stray packet is more likely a damaged one.
        return pid not in self.unlisted and self._strays[pid] > bool(self.codings)

    def _find_new_table(self, rows: Bytes, pids: Array) -> int | None:
        tables, done = self._tables, 0
        while True:
            watched = tables.watched
            for at in (done + np.flatnonzero(watched[pids[done:]])).tolist():
                if listed := tables.read(int(pids[at]), rows[at].tobytes()):
                    codings, expected = listed
                    for pid, coding in codings.items():
                        if expected and self._found is None:
                            self.codings.setdefault(pid, coding)
                        if self.codings.get(pid) != coding:
                            return int(at)
                if tables.watched is not watched:
                    done = at + 1
                    break
            else:
                return None

    def _ends(self) -> Iterator[Chunk]:
        """The rest of the PES packets under way, so that a track that goes on loses nothing."""
        codings, later, begun = self._tables.codings(), [], 0
        unfinished = set(np.flatnonzero(self._seen).tolist())
        lasting = {pid for pid in unfinished if codings.get(pid) == self.codings.get(pid)}
        while begun < MAX_STARTS_AHEAD and (rows := self._next()) is not None:
            if rows.ndim == 1:
                later.append(rows)
                break
            pids, starting = _pids(rows), rows[:, 1] & 0x40 != 0
            ours = np.zeros(len(rows), bool)
            for pid in list(unfinished):
                own = pids == pid
                if len(starts := np.flatnonzero(own & starting)):
                    own[starts[0] :] = False
                    unfinished.remove(pid)
                ours |= own
            later.append(rows[~ours])
            begun += int(starting.sum())
            yield rows[ours].ravel()
            if not unfinished & lasting:
                break
        self._queue.extendleft(reversed(later))


class _Tables:
    """The current PAT and PMTs."""

    def __init__(self) -> None:
        self.watched = np.arange(PID_COUNT) == PAT_PID
        """The PIDs that carry them. A new array whenever they change."""
        self._programmes: dict[int, int] = {}
        self._expected: set[int] | None = None
        self._partial: dict[int, tuple[bytes, bytes]] = {}
        self._sections: dict[int, tuple[bytes, bytes]] = {}
        """Each table and the packets that brought it, by programme. The PAT is under 0."""

    def packets(self) -> list[bytes]:
        return [packets for _, (_, packets) in sorted(self._sections.items())]

    def codings(self) -> dict[int, Coding]:
        pmts = (section for number, (section, _) in self._sections.items() if number)
        return {pid: coding for section in pmts for pid, coding in _codings(section)}

    def read(self, pid: int, packet: bytes) -> tuple[dict[int, Coding], bool] | None:
        """What a PMT lists, if it is new, and whether it is only the first sight of it."""
        payload = packet[5 + packet[4] if packet[3] & 0x20 else 4 : 188]
        data, packets = self._partial.pop(pid, (b"", b""))
        if packet[1] & 0x40 and payload:
            data, packets = payload[1 + payload[0] :], b""
        elif data:
            data += payload
        packets, listed = packets + packet, None
        while len(data) >= 3 and data[0] != 0xFF:
            if len(data) < (length := 3 + (int.from_bytes(data[1:3]) & 0xFFF)):
                self._partial[pid] = data, packets
                break
            listed, data = self._take(pid, data[:length], packets) or listed, data[length:]
        return listed

    def _take(
        self, pid: int, section: bytes, packets: bytes
    ) -> tuple[dict[int, Coding], bool] | None:
        number = 0 if pid == PAT_PID else int.from_bytes(section[3:5])
        if (
            section == self._sections.get(number, (None,))[0]
            or len(section) < 16
            or section[0] != (PMT if number else PAT)
            or not section[5] & 1  # announced, but not yet in force
            or zlib.crc32(section.translate(_REVERSED_BITS)) != 0xFFFFFFFF
            or (pid != PAT_PID and self._programmes.get(number) != pid)
        ):
            return None
        self._sections[number] = section, packets
        if number:
            assert self._expected is not None
            expected = number in self._expected
            self._expected.discard(number)
            return dict(_codings(section)), expected
        entries = np.frombuffer(section, ">u2", (len(section) - 12) // 4 * 2, 8).reshape(-1, 2)
        before, self._programmes = self._programmes, {n: p & 0x1FFF for n, p in entries.tolist()}
        self._programmes.pop(0, None)  # the network's table
        if self._expected is None:
            self._expected = set(self._programmes)
        for number in before:
            if self._programmes.get(number) != before[number]:
                self._sections.pop(number, None)
        self.watched = np.isin(np.arange(PID_COUNT), [PAT_PID, *self._programmes.values()])
        return None


def _codings(pmt: bytes) -> Iterator[tuple[int, Coding]]:
    at = 12 + (int.from_bytes(pmt[10:12]) & 0xFFF)
    while at + 5 <= len(pmt) - 4:
        kind, pid = pmt[at], int.from_bytes(pmt[at + 1 : at + 3]) & 0x1FFF
        end = at + 5 + (int.from_bytes(pmt[at + 3 : at + 5]) & 0xFFF)
        descriptors, at = pmt[at + 5 : end], end
        marks: set[int | bytes] = set()
        while kind == PRIVATE_TYPE and len(descriptors) >= 2:
            marks.add(descriptors[2:6] if descriptors[0] == REGISTRATION else descriptors[0])
            descriptors = descriptors[2 + descriptors[1] :]
        if kind not in DATA_TYPES and not marks & TEXT_TAGS:
            yield pid, (kind, frozenset(m for m in marks if m in CODEC_TAGS or type(m) is bytes))


def _pids(rows: Bytes) -> Array:
    pids: Array = rows[:, 1:3].view(">u2")[:, 0]
    return pids & 0x1FFF


def _pes_starts(rows: Bytes) -> tuple[Array, Array]:
    """The undamaged packets that begin a PES packet, and which of them are MPEG sound or video."""
    starts = np.flatnonzero(rows[:, 1] & 0xC0 == 0x40)
    payload = np.where(rows[starts, 3] & 0x20, rows[starts, 4].astype(int) + 5, 4).clip(max=184)
    codes = rows[starts[:, None], payload[:, None] + np.arange(4)].view(">u4")[:, 0]
    pes = codes >> 8 == 1
    return starts[pes], (codes[pes] >= 0x1C0) & (codes[pes] < 0x1F0)


def _sync(data: Bytes, size: int) -> int | None:
    """Where the first run of packets begins."""
    places = np.flatnonzero(data[: max(0, len(data) - SYNC_PACKETS * size + 1)] == SYNC)
    for step in range(0, SYNC_PACKETS * size, size):
        places = places[(data[places + step] == SYNC) & (data[places + step + 3] & 0x30 != 0)]
    return int(places[0]) if len(places) else None


def _runs(chunks: Iterable[Chunk], size: int) -> Iterator[Bytes]:
    """All of the bytes: packets as the rows of arrays, and anything between them as flat ones."""
    data, in_step = np.zeros(0, np.uint8), False
    for chunk in chunks:
        new = np.frombuffer(chunk, np.uint8)
        data = np.concatenate([data, new]) if len(data) else new
        while len(data) >= (size if in_step else 2 * SYNC_PACKETS * size):
            if in_step:
                rows = data[: len(data) // size * size].reshape(-1, size)
                if len(lost := np.flatnonzero(rows[:, 0] != SYNC)):
                    # The last one may have been cut short, by the start of another recording.
                    rows, in_step = rows[: max(0, lost[0] - 1)], False
                yield rows
                data = data[rows.size :]
                if not in_step:
                    yield data[:1]
                    data = data[1:]
            else:
                near = data[: PROBE_PACKETS * size]
                at = _sync(near, size)
                in_step, at = at is not None, len(near) - SYNC_PACKETS * size if at is None else at
                yield data[:at]
                data = data[at:]
    yield data
