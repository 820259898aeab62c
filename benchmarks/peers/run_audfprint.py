"""audfprint, from PyPI's audfprint2. The score is its count of hashes that agree in time."""

import common
from audfprint2 import HashTable, cli

HOP_S = 256 / 11025
# Tuned in its favour. Its own defaults are a density of 20 and a fan-out of 3.
DENSITY, FANOUT, BUCKET, QUERY_SHIFTS, MIN_COUNT, TIME_QUANTILE = 70.0, 8, 100, 4, 5, 0.02
TIME_BITS = 18
"""Its default of 14 wraps times at 380 s. This holds 100 minutes, and 16,000 references."""
SAME_OFFSET_HOPS, MAX_ROWS = 4, 200


def analyzer(shifts):
    return cli.setup_analyzer(DENSITY, False, 5, FANOUT, 30.0, shifts, 11025, False, None)


def index(files, state):
    table = HashTable(hashbits=20, depth=BUCKET, maxtime=1 << TIME_BITS)
    for name, hashes in common.each(files, analyzer(1).wavfile2hashes):
        table.store(name, hashes.tolist())
    table.save(str(state / "table.pklz"))


def search(files, state):
    table, analysis = HashTable(str(state / "table.pklz")), analyzer(QUERY_SHIFTS)
    matcher = cli.setup_matcher(
        2, 100, MIN_COUNT, 10**6, True, True, TIME_QUANTILE, False, False, False
    )
    for name, (rows, *_) in common.each(files, lambda p: matcher.match_file(analysis, table, p)):
        kept = []
        for reference, count, offset, _, _, start, end in rows.tolist():  # the best come first
            again = any(r == reference and abs(offset - o) <= SAME_OFFSET_HOPS for r, o in kept)
            if count and not again and len(kept) < MAX_ROWS:
                kept.append((reference, offset))
                times = (hop * HOP_S for hop in (start, end, start + offset, end + offset))
                yield name, table.names[reference], *times, count


if __name__ == "__main__":
    common.main(index, search)
