"""A SIMD vector for Numba, so that hot loops read like scalar code and always vectorise.

A `Lanes` value is LANES numbers that live in registers: float64, or float32 if it was loaded from
such an array. It has + - * and /, mixes with plain floats, and exists only inside compiled
functions. LLVM maps it to whatever vector instructions the host has. Nothing here knows about SVMs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from qpsvm.numerics.arrays import Matrix
from qpsvm.numerics.compilation import compiler

Lanes: TypeAlias = Any

# Eight registers a value: enough independent work to hide each instruction's latency.
LANES = 64 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 32

# The rounding bounds and the error-free sums rely on IEEE arithmetic as written. A function that
# does not refuse fastmath takes it from whichever caller compiles it first.
# These loops allocate nothing, so Numba's reference counting (`_nrt`) would only slow them.
_AS_WRITTEN: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "_nrt": False}
compiled = compiler(cache=True, nogil=True, **_AS_WRITTEN)
inlined = compiler(forceinline=True, no_cpython_wrapper=True, **_AS_WRITTEN)
# For loops whose rounding no bound relies on: the compiler may reorder a sum to vectorise it.
reordered = compiler(
    fastmath={"reassoc", "contract"}, error_model="numpy", no_cpython_wrapper=True, _nrt=False
)


class _LanesType(types.Type):
    def __init__(self, bits: int, number: Any) -> None:
        super().__init__(f"Lanes{bits}")
        self.vector = ir.VectorType(number, LANES)


_lanes, _single_lanes = _LanesType(64, ir.DoubleType()), _LanesType(32, ir.FloatType())
_LANES_OF = {types.float64: _lanes, types.float32: _single_lanes}


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _broadcast(builder: Any, value: Any, lanes: _LanesType) -> Any:
    """Emit a vector with `value` in every lane, unless it is a vector already."""
    if value.type == lanes.vector:
        return value
    value = builder.fptrunc(value, lanes.vector.element)  # which leaves a float64 as it is
    first = builder.insert_element(lanes.vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _lanewise(emit: Callable[..., Any], returns: Any = None) -> Any:
    """Make a compiled function of `emit`. Floats are broadcast if any argument is `Lanes`."""

    def typed(_: Any, *given: Any) -> Any:
        lanes = next((kind for kind in (*given, returns) if isinstance(kind, _LanesType)), None)
        kinds = [kind if isinstance(kind, _LanesType) else types.float64 for kind in given]

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            return emit(builder, *(_broadcast(builder, v, lanes) if lanes else v for v in values))

        result = returns or lanes or types.float64
        return result(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typed)


def _is_single(value: Any) -> bool:
    return bool(value.type == _single_lanes.vector)


def _llvm(name: str, returns: Any = None) -> Callable[..., Any]:
    """Return an emitter that calls the LLVM intrinsic `name`, on vectors or on single floats."""

    def emit(builder: Any, *values: Any) -> Any:
        kind, suffix = values[0].type, "f32" if _is_single(values[0]) else "f64"
        suffix = f"v{LANES}{suffix}" if isinstance(kind, ir.VectorType) else suffix
        signature = ir.FunctionType(returns or kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.{suffix}")
        return builder.call(function, values, fastmath=("nnan",) if returns else ())

    return emit


def _if_greater(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


def _into_exponent(builder: Any, value: Any) -> Any:
    bits, fraction_bits = (32, 23) if _is_single(value) else (64, 52)
    integers = ir.VectorType(ir.IntType(bits), LANES)
    shifted = builder.shl(builder.bitcast(value, integers), integers([fraction_bits] * LANES))
    return builder.bitcast(shifted, value.type)


splat = _lanewise(lambda builder, value: value, _lanes)  # one float, copied to every lane
multiply_add = _lanewise(_llvm("llvm.fmuladd"))  # a·b + c, fused where the host can
fused = _lanewise(_llvm("llvm.fma"))  # a·b + c with one rounding, on any host
if_greater = _lanewise(_if_greater)  # (a, b, x, y): x where a > b, else y
maximum = _lanewise(lambda builder, a, b: _if_greater(builder, a, b, a, b))
minimum = _lanewise(lambda builder, a, b: _if_greater(builder, a, b, b, a))
magnitude = _lanewise(_llvm("llvm.fabs"))
into_exponent = _lanewise(_into_exponent)  # the lowest bits, moved to the exponent field
is_single = _lanewise(lambda _, value: ir.IntType(1)(_is_single(value)), types.boolean)  # float32?
# The largest and the smallest of a vector's lanes, as one float.
largest = _lanewise(_llvm("llvm.vector.reduce.fmax", ir.DoubleType()), types.float64)
smallest = _lanewise(_llvm("llvm.vector.reduce.fmin", ir.DoubleType()), types.float64)


def _define_operator(instruction: str, *symbols: Callable[..., Any]) -> None:
    """Make Python's operators `symbols` compile to one LLVM `instruction` on `Lanes`."""
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if {a, b} & {_lanes, _single_lanes} else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True, "fastmath": False})(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a vector pointer to position values[1] of the array values[0]."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    vector = _LANES_OF[signature.args[0].dtype].vector
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Return a vector of zeros, of the array's number type."""
    lanes = _LANES_OF[array.dtype]
    return lanes(array), lambda *_: lanes.vector(None)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Read LANES entries of a C-ordered array from the flat position `start`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(address, align=4, typ=signature.return_type.vector)

    return _LANES_OF[array.dtype](array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Write LANES entries of a C-ordered array at the flat position `start`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES_OF[array.dtype]), generate


@intrinsic
def _prefetch_line(_: Any, array: Any, start: Any) -> Any:

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), byte)
        kind = ir.FunctionType(ir.VoidType(), [byte, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into the second-level cache, as data.
        builder.call(function, [address, *map(int32, (0, 2, 1))])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@inlined
def prefetch(array: Any, start: int, count: int) -> None:
    """Ask for `count` entries that will soon be needed. It is harmless beyond the array's end."""
    for offset in range(0, count, 8):  # a cache line holds eight float64s
        _prefetch_line(array, start + offset)


def padded(length: int) -> int:
    """Return `length` rounded up to whole vectors."""
    return (length + LANES - 1) // LANES * LANES


def aligned(rows: int, columns: int, dtype: Any = np.float64) -> Matrix:
    """Return an uninitialised matrix, padded in width, whose rows start on cache lines."""
    width = padded(columns)
    memory = np.empty(rows * width + 16, dtype)  # a cache line is 64 bytes
    skip = -addressof(c_char.from_buffer(memory.data)) % 64 // memory.itemsize
    return memory[skip : skip + rows * width].reshape(rows, width)
