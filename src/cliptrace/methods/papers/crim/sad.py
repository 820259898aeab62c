# mypy: disable-error-code="import-untyped, no-untyped-call"
"""The innermost loop of the exhaustive mapping, as vector code that Numba would not find itself.

x86 has one instruction that sums the absolute differences of four groups of eight bytes. With
frames as rows of 8-byte words, it compares one word of a query frame with four reference frames.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILE = 8
"""Reference frames that stay in registers while query frames stream past."""
INDEX_BITS = 18
"""A key is distance << INDEX_BITS | query frame, so the least key is the first nearest frame."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS, _BYTES = ir.VectorType(_I64, 4), ir.VectorType(ir.IntType(8), 32)
_KEYS = ir.VectorType(_I32, TILE)


def _lower_keys(_: Any, keys: Any, tile: Any, query: Any, first: Any, columns: Any) -> Any:
    """Lower each of `TILE` keys to that of its frame's nearest in `query`, numbered from `first`.

    `tile` and `query` are contiguous uint64 with as many columns as the tuple `columns` has items.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, held, streamed = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        width = len(columns)
        has_avx2 = "+avx2" in context.codegen().magic_tuple()[2]
        sad = _sad_avx2 if has_avx2 else _sad_anywhere

        def word(array: Any, row: Any, column: int) -> Any:
            place = builder.add(builder.mul(row, _I64(width)), _I64(column))
            return builder.load(builder.gep(array.data, [place]))

        # The order of the rows makes joining the halves a shuffle within 128-bit lanes.
        halves = [
            [_vector(builder, [word(held, _I64(r), c) for r in rows]) for c in range(width)]
            for rows in ((0, 1, 4, 5), (2, 3, 6, 7))
        ]
        place = builder.bitcast(out.data, _KEYS.as_pointer())
        best = cgutils.alloca_once_value(builder, builder.load(place, align=4))
        start = _vector(builder, [builder.trunc(arguments[3], _I32)] * TILE)
        number = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range(builder, builder.extract_value(streamed.shape, 0)) as loop:
            frame = [_vector(builder, [word(streamed, loop.index, c)] * 4) for c in range(width)]
            sums = []
            for half in halves:
                total = _WORDS([0] * 4)
                for a, b in zip(half, frame, strict=True):
                    total = builder.add(total, sad(builder, a, b))
                sums.append(builder.bitcast(total, _KEYS))
            distances = builder.shuffle_vector(*sums, _KEYS([0, 2, 8, 10, 4, 6, 12, 14]))
            shifted = builder.shl(distances, _KEYS([INDEX_BITS] * TILE))
            new, old = builder.or_(shifted, builder.load(number)), builder.load(best)
            builder.store(builder.select(builder.icmp_unsigned("<", new, old), new, old), best)
            builder.store(builder.add(builder.load(number), _KEYS([1] * TILE)), number)
        builder.store(builder.load(best), place, align=4)

    return types.void(keys, tile, query, types.int64, columns), generate


lower_keys: Callable[..., None] = intrinsic(_lower_keys)


def _vector(builder: Any, items: list[Any]) -> Any:
    vector = ir.VectorType(items[0].type, len(items))(ir.Undefined)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, _I32(lane))
    return vector


def _sad_avx2(builder: Any, a: Any, b: Any) -> Any:
    kind = ir.FunctionType(_WORDS, [_BYTES, _BYTES])
    psadbw = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.psad.bw")
    return builder.call(psadbw, [builder.bitcast(a, _BYTES), builder.bitcast(b, _BYTES)])


def _sad_anywhere(builder: Any, a: Any, b: Any) -> Any:
    """The same in portable vector code: differences, then three pairwise widening sums."""
    a, b = builder.bitcast(a, _BYTES), builder.bitcast(b, _BYTES)
    less = builder.icmp_unsigned("<", a, b)
    sums = builder.sub(builder.select(less, b, a), builder.select(less, a, b))
    for bits in 8, 16, 32:
        lanes = 128 // bits
        wide = ir.VectorType(ir.IntType(2 * bits), lanes)
        pairs = builder.bitcast(sums, wide)
        low = builder.and_(pairs, wide([(1 << bits) - 1] * lanes))
        sums = builder.add(low, builder.lshr(pairs, wide([bits] * lanes)))
    return sums
