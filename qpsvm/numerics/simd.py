"""A SIMD vector for Numba, so that hot loops read like scalar code and always vectorise.

A `Lanes` value is LANES numbers that live in registers: float64, or float32 if it was loaded from
such an array. It has + - * and /, and mixes with plain floats. LLVM maps it to whatever vector
instructions the host has. In a loop that is not compiled it is a NumPy array, so each operation
here is defined twice: in NumPy, and as the LLVM code that takes its place.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from qpsvm.numerics.arrays import Matrix
from qpsvm.numerics.compilation import inlined
from qpsvm.numerics.error_free import two_product

Lanes: TypeAlias = Any

# Eight registers a value: enough independent work to hide each instruction's latency.
LANES = 64 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 32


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
    """Emit a vector with `value` in every lane."""
    value = builder.fptrunc(value, lanes.vector.element)  # which leaves a float64 as it is
    first = builder.insert_element(lanes.vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def native(result: Callable[..., Any], generate: Callable[..., Any]) -> Callable[[Any], Any]:
    """Decorate a function in NumPy, whose calls in compiled code are to become LLVM code.

    `result` maps the types of its arguments to that of its result, and `generate` emits the code.
    """

    def decorate(function: Any) -> Any:
        type_callable(function)(lambda _: result)
        lower_builtin(function, types.VarArg(types.Any))(generate)
        return function

    return decorate


def _first_lanes(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _broadcasting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a generator that hands `emit` floats, or vectors if any argument is `Lanes`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes, values = _first_lanes(*signature.args, signature.return_type), []
        for value, kind in zip(given, signature.args, strict=True):
            if not isinstance(kind, _LanesType):
                value = context.cast(builder, value, kind, types.float64)
                value = _broadcast(builder, value, lanes) if lanes else value
            values.append(value)
        return emit(builder, *values)

    return generate


def _lanewise(plain: Callable[..., Any], emit: Callable[..., Any], returns: Any = None) -> Any:
    def result(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        return returns or _first_lanes(a, b, c, d) or types.float64

    return native(result, _broadcasting(emit))(plain)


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


def _plain_fused(a: Any, b: Any, c: Any) -> Any:
    """It is exact where c cancels the rounded product. Otherwise it may round twice."""
    product, lost = two_product(a, b)
    return (product + c) + lost


splat = _lanewise(lambda x: np.full(LANES, x, np.float64), lambda _, x: x, _lanes)
multiply_add = _lanewise(lambda a, b, c: a * b + c, _llvm("llvm.fmuladd"))  # fused if the host can
fused = _lanewise(_plain_fused, _llvm("llvm.fma"))  # a·b + c with one rounding, on any host
if_greater = _lanewise(lambda a, b, x, y: np.where(a > b, x, y), _if_greater)
maximum = _lanewise(lambda a, b: np.fmax(a, b), lambda code, a, b: _if_greater(code, a, b, a, b))
minimum = _lanewise(lambda a, b: np.fmin(a, b), lambda code, a, b: _if_greater(code, a, b, b, a))
magnitude = _lanewise(lambda x: abs(x), _llvm("llvm.fabs"))
# The lowest bits, moved to the exponent field:
into_exponent = _lanewise(lambda x: (x.view(np.int64) << 52).view(np.float64), _into_exponent)
# Whether it is float32. In NumPy every vector is a float64.
is_single = _lanewise(lambda _: False, lambda _, x: ir.IntType(1)(_is_single(x)), types.boolean)
# The largest and the smallest of a vector's lanes, as one float:
_reduce = partial(_llvm, returns=ir.DoubleType())
largest = _lanewise(lambda x: x.max(), _reduce("llvm.vector.reduce.fmax"), types.float64)
smallest = _lanewise(lambda x: x.min(), _reduce("llvm.vector.reduce.fmin"), types.float64)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    """Make Python's operator compile to one LLVM instruction on `Lanes`.

    There is no += or *=, since on a NumPy array those would change the other names for it too.
    """
    generate = _broadcasting(lambda builder, a, b: getattr(builder, instruction)(a, b))
    type_callable(symbol)(lambda _: lambda a, b: _first_lanes(a, b))
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(symbol, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """Emit a pointer to a `kind`, at position values[1] of the array values[0]."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    position = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [position]), kind.as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = signature.return_type.vector
    return builder.load(_address(context, builder, signature, values, vector), align=4, typ=vector)


def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values, values[2].type), align=4)
    return context.get_dummy_value()


def _emit_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, int32 = _address(context, builder, signature, values, ir.IntType(8)), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    # For reading, into the second-level cache, as data.
    builder.call(function, [address, *map(int32, (0, 2, 1))])
    return context.get_dummy_value()


@native(
    lambda array: _LANES_OF[array.dtype], lambda _, __, kind, ___: kind.return_type.vector(None)
)
def zeros(array: Any) -> Lanes:
    """Return a vector of zeros, of the array's number type."""
    return np.zeros(LANES)


@native(lambda array, start: _LANES_OF[array.dtype], _emit_load)
def load(array: Any, start: int) -> Lanes:
    """Read LANES entries of a C-ordered array from the flat position `start`, unchecked."""
    return array.ravel()[start : start + LANES].astype(np.float64)


@native(
    lambda array, start, value: types.none if value == _LANES_OF[array.dtype] else None, _emit_store
)
def store(array: Any, start: int, value: Lanes) -> None:
    """Write LANES entries of a C-ordered array at the flat position `start`, unchecked."""
    array.ravel()[start : start + LANES] = value


@native(lambda array, start: types.none, _emit_prefetch)
def _prefetch_line(array: Any, start: int) -> None:
    pass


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
