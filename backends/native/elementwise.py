"""Elementwise ops on vectors. Each follows its NumPy definition step by step, so that exact ops give equal bits."""

import operator
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ...dialects import cpu, nn
from ...dialects.tensors import DType, info
from . import functions
from .code import Value, constant, intrinsic, maximum, minimum, select
from .isa import FLOAT32, INT16, INT32, INT64


def multiply(left: Value, right: Any) -> Value:
    """Rounded on its own, never as part of a fused multiply-add."""
    return (left * right).fenced() if left.dtype.kind == "f" else left * right


def _with_nan(choose: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda x, y: select(x.equals(x), choose(x, y), x) if x.dtype.kind == "f" else choose(x, y)


def _divide(x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return x / y
    # The CPU traps on a zero divisor, and on the lowest integer over -1.
    negated = y.equals(-1) if x.dtype.kind == "i" else y.equals(0)
    quotient = x // select(y.equals(0) | negated, 1, y)
    return select(y.equals(0), 0, select(negated, 0 - x, quotient))


def _remainder(x: Value, y: Value) -> Value:
    return select(y.equals(0), 0, x - _divide(x, y) * y)


def _rounds_down(x: Value, y: Value) -> Value:
    """Whether a flooring division gives one less than a truncating one."""
    remainder = _remainder(x, y)
    return ~remainder.equals(0) & ((remainder ^ y) < 0)


def _round(x: Value, ties: str) -> Value:
    if ties == "even":
        return x.call("llvm.roundeven")
    if ties == "away":
        return x.call("llvm.round")
    whole = x.call("llvm.floor")
    return select(x - whole >= 0.5, whole + 1, whole)


def _cast(op: Any, x: Value) -> Value:
    if x.dtype.kind == "f" and op.dtype.kind in "iu":
        wide = INT64 if op.dtype.itemsize > 4 or op.dtype == np.uint32 else INT32
        x = intrinsic("llvm.fptosi.sat", wide, x.lanes, x)
    return x.cast(op.dtype)


def _saturate(op: Any, x: Value, zero_point: Value) -> Value:
    low, high = op.bounds
    if x.dtype.kind != "f":
        return minimum(maximum(x.cast(INT64) + zero_point.cast(INT64), low), high).cast(op.dtype)
    x = x if op.ties == "even" else _round(x, op.ties)
    if op.isa.narrows_by_packing and op.dtype.itemsize == zero_point.dtype.itemsize == 1:
        # Here NaN and the floats below int32 convert to its lowest value, and the packing instructions saturate.
        whole = intrinsic("llvm.lrint", INT32, x.lanes, minimum(2**14, x))
        short = minimum(maximum(whole, -(2**15)), 2**15 - 1).cast(INT16).call("llvm.sadd.sat", zero_point.cast(INT16))
        return minimum(maximum(short, low), high).cast(op.dtype)
    # Clipping comes first, in a float that holds the bounds exactly, since a float past the integers has no value.
    real, whole = (FLOAT32, INT32) if op.dtype.itemsize < 4 else (np.dtype(np.float64), INT64)
    zero = zero_point.cast(whole)
    x = minimum(maximum(x.cast(real), (low - zero).cast(real)), (high - zero).cast(real))
    return (intrinsic("llvm.lrint", whole, x.lanes, x) + zero).cast(op.dtype)


def _rounding_shift(x: Value, amount: Value, ties: str) -> Value:
    amount = minimum(amount, 63)
    half = select(amount > 0, 1 << maximum(amount - 1, 0), 0)
    if ties != "up":
        half = half - (((x >> 63) if ties == "away" else ~(x >> amount)) & minimum(amount, 1))
    return (x + half) >> amount


def _rescale(op: Any, x: Value, multiplier: Value, shift: Value) -> Value:
    wide, multiplier, amount = x.cast(INT64), multiplier.cast(INT64), 31 - shift.cast(INT64)
    narrow = _rounding_shift(wide * multiplier, amount, op.ties)
    if x.dtype.itemsize < 4 or x.dtype == INT32:
        return narrow
    low = (wide & (2**31 - 1)) * multiplier
    high = ((wide >> 31) * multiplier + (low >> 31)) * 2 + minimum(low & (2**31 - 1), 1)
    return select(amount > 31, _rounding_shift(high, maximum(amount - 30, 0), op.ties), narrow)


def _isqrt(x: Value) -> Value:
    # The rounded root is the floor or one more.
    root = (x.cast(np.float64).call("llvm.sqrt") + 0.5).cast(INT64)
    return select(root * root > x.cast(INT64), root - 1, root).cast(x.dtype)


def _bit_count(x: Value, count: Value) -> Value:
    return count & (8 * x.dtype.itemsize - 1)


_PLAIN: dict[type[Operation], Callable[..., Value]] = {
    nn.AbsOp: Value.__abs__,
    nn.NegOp: Value.__neg__,
    nn.SignOp: lambda x: select(x > 0, 1, select(x < 0, constant(-1).cast(x.dtype), x)),
    nn.ReluOp: lambda x: maximum(0, x),
    nn.FloorOp: lambda x: x.call("llvm.floor"),
    nn.CeilOp: lambda x: x.call("llvm.ceil"),
    nn.SqrtOp: lambda x: x.call("llvm.sqrt"),
    nn.RsqrtOp: lambda x: 1 / x.call("llvm.sqrt"),
    nn.ExpOp: functions.exp,
    nn.LogOp: lambda x: x.call("llvm.log"),
    nn.ErfOp: functions.erf,
    nn.TanhOp: functions.tanh,
    nn.SigmoidOp: functions.sigmoid,
    nn.SiluOp: lambda x: x / (1 + functions.exp(-x)),
    nn.HardSwishOp: lambda x: multiply(x, minimum(1, maximum(0, multiply(x, 1 / 6) + 0.5))),
    nn.SoftplusOp: functions.softplus,
    nn.NotOp: Value.__invert__,
    nn.AddOp: operator.add,
    nn.SubOp: operator.sub,
    nn.MulOp: multiply,
    nn.DivOp: _divide,
    nn.MaxOp: _with_nan(maximum),
    nn.MinOp: _with_nan(minimum),
    nn.AndOp: operator.and_,
    nn.OrOp: operator.or_,
    nn.XorOp: operator.xor,
    nn.ShiftLeftOp: lambda x, count: x << _bit_count(x, count),
    nn.ShiftRightOp: lambda x, count: x >> _bit_count(x, count),
    nn.EqualOp: Value.equals,
    nn.NotEqualOp: lambda x, y: ~x.equals(y),
    nn.LessOp: operator.lt,
    nn.LessEqualOp: operator.le,
    nn.GreaterOp: operator.gt,
    nn.GreaterEqualOp: operator.ge,
    nn.WhereOp: select,
    cpu.IsqrtOp: _isqrt,
}
_ON_FLOATS: dict[type[Operation], Callable[..., Value]] = {
    nn.PowOp: lambda x, y: x.call("llvm.pow", y),
    nn.FloorDivOp: lambda x, y: (x / y).call("llvm.floor"),
}
_ON_INTEGERS: dict[type[Operation], Callable[..., Value]] = {
    nn.RemOp: _remainder,
    nn.ModOp: lambda x, y: _remainder(x, y) + select(_rounds_down(x, y), y, 0),
    nn.FloorDivOp: lambda x, y: _divide(x, y) - _rounds_down(x, y).cast(x.dtype),
}
_LLVM_FUNCTIONS = {"sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "log2", "log10", "trunc"}
_WITH_PARAMS: dict[type[Operation], Callable[..., Value]] = {
    nn.RoundOp: lambda op, x: _round(x, op.ties),
    nn.GeluOp: lambda op, x: functions.gelu(x, op.approximate),
    nn.LeakyReluOp: lambda op, x: select(x > 0, x, multiply(x, op.alpha)),
    nn.ClipOp: lambda op, x: minimum(op.bounds[1], maximum(op.bounds[0], x)),
    nn.MathOp: lambda op, x: x.call(f"llvm.{op.function}"),
    nn.CastOp: _cast,
    cpu.SaturateOp: _saturate,
    cpu.RescaleOp: _rescale,
}


def has_native_types(op: Operation) -> bool:
    """Half and double floats are only stored and cast natively."""
    dtypes = [info(value).dtype for value in (*op.operands, *op.results)]
    return all(dtype.kind != "f" or dtype == FLOAT32 for dtype in dtypes)


def is_elementwise(op: Operation) -> bool:
    if isinstance(op, nn.CastOp):
        return {info(op.input).dtype.name, op.dtype.name} != {"float16", "float64"}
    if isinstance(op, nn.CompareOp) and info(op.lhs).dtype.kind == "b":
        return isinstance(op, nn.EqualOp | nn.NotEqualOp)
    if isinstance(op, nn.MathOp) and op.function not in _LLVM_FUNCTIONS:
        return False
    is_known = type(op) in _WITH_PARAMS or type(op) in _plain(info(op.results[0]).dtype)
    return isinstance(op, cpu.GatherOp) or (is_known and has_native_types(op))


def _plain(dtype: DType) -> Mapping[type[Operation], Callable[..., Value]]:
    return ChainMap(_PLAIN, _ON_FLOATS if dtype.kind == "f" else _ON_INTEGERS)


def apply(op: type[Operation], params: Any, operands: list[Value]) -> Value:
    return _WITH_PARAMS[op](params, *operands) if op in _WITH_PARAMS else _plain(operands[0].dtype)[op](*operands)
