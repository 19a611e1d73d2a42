"""What the `nn` ops of shape arithmetic give on arrays whose elements may be dimension expressions."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ...dialects import nn
from ...dialects.dims import Dim, Expr, at_least, ceil_div, maximum, minimum
from ...dialects.tensors import Array, info


@dataclass(frozen=True)
class Ratio:
    """A float that is a dimension times a fraction, as in floor(height * 0.5)."""

    dim: Expr
    factor: Fraction

    def rounded(self, divide: Callable[[Dim, Dim], Dim]) -> Dim:
        return divide(self.dim * self.factor.numerator, self.factor.denominator)


def evaluate(op: Operation, operands: Sequence[Array]) -> Array | None:
    """The result of an op in `RULES`, or None if no expression says it."""
    result = info(op.results[0])
    try:
        with np.errstate(all="ignore"):
            array = np.asarray(RULES[type(op)](op, *operands)).reshape(result.sizes)
            is_symbolic = array.dtype == object and any(isinstance(x, Expr | Ratio) for x in array.flat)
            if is_symbolic and any(isinstance(x, float) and not x.is_integer() for x in array.flat):
                return None
            return array if is_symbolic else array.astype(result.dtype)
    except TypeError, ValueError, IndexError, ArithmeticError:
        return None


def _each(on_numbers: Callable[..., Any], on_dims: Callable[..., Any]) -> Callable[..., Any]:
    def element(*values: Any) -> Any:
        return (on_dims if any(isinstance(value, Expr | Ratio) for value in values) else on_numbers)(*values)

    def rule(op: Operation, *arrays: Array) -> Any:
        is_symbolic = any(array.dtype == object for array in arrays)
        return (np.frompyfunc(element, len(arrays), 1) if is_symbolic else on_numbers)(*arrays)

    return rule


def _exact(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of dimensions, for elements that may be whole floats, or NumPy's numbers."""

    def whole(value: Any) -> Dim:
        if not isinstance(value, Expr) and int(value) != value:
            raise ValueError
        return value if isinstance(value, Expr) else int(value)

    return lambda *values: function(*map(whole, values))


def _scaled(dim: Expr | Ratio, factor: Fraction) -> Dim | Ratio:
    dim, factor = (dim.dim, dim.factor * factor) if isinstance(dim, Ratio) else (dim, factor)
    return dim * factor.numerator if factor.denominator == 1 else Ratio(dim, factor)


def _multiply(left: Any, right: Any) -> Dim | Ratio:
    if isinstance(left, Expr) and isinstance(right, Expr):
        return left * right
    dim, number = (left, right) if isinstance(left, Expr | Ratio) else (right, left)
    return _scaled(dim, Fraction(np.asarray(number).item()))


def _divide(op: nn.DivOp, left: Array, right: Array) -> Any:
    if info(op.result).dtype.kind == "f":
        return _each(np.divide, lambda dim, number: _scaled(dim, 1 / Fraction(float(number))))(op, left, right)

    def truncated(dividend: Dim, divisor: Dim) -> Dim:
        signs = [-1 if at_least(0, side) else 1 for side in (dividend, divisor)]
        return (dividend * signs[0]) // (divisor * signs[1]) * math.prod(signs)

    return _each(lambda a, b: (a - np.fmod(a, b)) // b, _exact(truncated))(op, left, right)


def _rounding(on_numbers: Callable[..., Any], divide: Callable[[Dim, Dim], Dim]) -> Callable[..., Any]:
    return _each(on_numbers, lambda x: x.rounded(divide) if isinstance(x, Ratio) else x)


def _cast(op: nn.CastOp, x: Array) -> Any:
    if x.dtype != object:
        if x.dtype.kind == "f" and op.dtype.kind in "iu" and not (np.abs(x) < 2**31).all():
            raise OverflowError
        return x.astype(np.int64) if x.dtype.kind == "f" and op.dtype.kind in "iu" else x
    if op.dtype.kind == "b":
        return RULES[nn.NotEqualOp](op, x, np.array(0))
    return x if op.dtype.kind == "f" else _rounding(int, operator.floordiv)(op, x)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def decide(left: Dim, right: Dim) -> bool:
        possible = {-1: not at_least(left, right), 1: not at_least(right, left)}
        possible[0] = not at_least(left, right + 1) and not at_least(right, left + 1)
        (outcome,) = {bool(compare(sign, 0)) for sign, may in possible.items() if may}
        return outcome

    return _each(compare, _exact(decide))


def _slice(op: nn.SliceOp, x: Array) -> Array:
    for axis, (start, size, step) in enumerate(zip(op.starts, info(op.result).sizes, op.all_steps, strict=True)):
        x = x.take(np.arange(size) * step + np.array(start).astype(int), axis)
    return x


def _take(op: nn.TakeOp, x: Array, indices: Array) -> Any:
    return x.take(indices.astype(int), op.axis, mode="raise" if op.mode == "checked" else op.mode)  # pyright: ignore


def _reduce(op: nn.ReduceOp, x: Array) -> Any:
    if info(op.result).dtype.kind == "f" or op.kind == "mean":
        raise TypeError
    return getattr(np, op.kind)(x, op.axes)


RULES: dict[type, Callable[..., Any]] = {
    nn.IotaOp: lambda op: np.arange(math.prod(op.shape)),
    nn.ReshapeOp: lambda op, x: x,
    nn.TransposeOp: lambda op, x: x.transpose(op.axes),
    nn.BroadcastOp: lambda op, x: np.broadcast_to(x, op.shape),
    nn.ConcatOp: lambda op, *parts: np.concatenate(parts, op.axis),
    nn.WhereOp: lambda op, *operands: np.where(*operands),
    nn.SliceOp: _slice,
    nn.TakeOp: _take,
    nn.ReduceOp: _reduce,
    nn.CastOp: _cast,
    nn.DivOp: _divide,
    nn.FloorOp: _rounding(np.floor, operator.floordiv),
    nn.CeilOp: _rounding(np.ceil, ceil_div),
    nn.MulOp: _each(np.multiply, _multiply),
    nn.AddOp: _each(np.add, _exact(operator.add)),
    nn.SubOp: _each(np.subtract, _exact(operator.sub)),
    nn.NegOp: _each(np.negative, _exact(operator.neg)),
    nn.AbsOp: _each(np.abs, _exact(lambda dim: maximum(dim, -dim))),
    nn.FloorDivOp: _each(
        lambda a, b: np.floor(a / b) if np.result_type(a).kind == "f" else a // b, _exact(operator.floordiv)
    ),
    nn.ModOp: _each(np.mod, _exact(operator.mod)),
    nn.MaxOp: _each(np.maximum, _exact(maximum)),
    nn.MinOp: _each(np.minimum, _exact(minimum)),
    nn.NotOp: lambda op, x: np.invert(x),
    nn.AndOp: lambda op, left, right: left & right,
    nn.OrOp: lambda op, left, right: left | right,
    nn.EqualOp: _comparison(operator.eq),
    nn.NotEqualOp: _comparison(operator.ne),
    nn.LessOp: _comparison(operator.lt),
    nn.LessEqualOp: _comparison(operator.le),
    nn.GreaterOp: _comparison(operator.gt),
    nn.GreaterEqualOp: _comparison(operator.ge),
}
