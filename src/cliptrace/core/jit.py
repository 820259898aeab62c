"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from cliptrace.core.kernel_cache import KernelCache

# Enough freedom to vectorise sums, while infinities and NaN keep their meaning.
_FAST_MATH = "reassoc", "contract", "arcp", "nsz", "afn"
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile with Numba on first use, cache on disk, and release the GIL. Indices go unchecked."""
    compiled: Any = numba.njit(fastmath=set(_FAST_MATH), **_OPTIONS)(function)
    compiled._cache = KernelCache(function, (_FAST_MATH, _OPTIONS))
    return cast("Callable[P, R]", compiled)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(data, [values[1]]), pointer)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # read, keep, data
        return context.get_dummy_value()

    return numba.void(array, index), generate


prefetch = cast("Callable[[Any, Any], None]", intrinsic(_prefetch))
"""In a kernel, prefetch(array, index) starts loading an item. Any index is safe."""
