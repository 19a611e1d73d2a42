"""Ops that work element by element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....dialects import nn
from ....dialects.base import Operand, TensorOp
from ....dialects.nn import build
from ....dialects.tensors import DType, info
from ...lowering import activations, arithmetic
from ..converters import Value, converts

_UNARY: dict[str, type[TensorOp]] = {
    "abs": nn.AbsOp,
    "negative": nn.NegOp,
    "sign": nn.SignOp,
    "sqrt": nn.SqrtOp,
    "rsqrt": nn.RsqrtOp,
    "exp": nn.ExpOp,
    "log": nn.LogOp,
    "erf": nn.ErfOp,
    "tanh": nn.TanhOp,
    "sigmoid": nn.SigmoidOp,
    "fast_exp": nn.ExpOp,
    "fast_erf": nn.ErfOp,
    "fast_tanh": nn.TanhOp,
    "nn.relu": nn.ReluOp,
    "logical_not": nn.NotOp,
    "bitwise_not": nn.NotOp,
}
_BINARY: dict[str, type[TensorOp]] = {
    "add": nn.AddOp,
    "subtract": nn.SubOp,
    "multiply": nn.MulOp,
    "divide": nn.DivOp,
    "power": nn.PowOp,
    "floor_divide": nn.FloorDivOp,
    "floor_mod": nn.ModOp,
    "mod": nn.RemOp,
    "trunc_mod": nn.RemOp,
    "maximum": nn.MaxOp,
    "minimum": nn.MinOp,
    "left_shift": nn.ShiftLeftOp,
    "right_shift": nn.ShiftRightOp,
    "equal": nn.EqualOp,
    "not_equal": nn.NotEqualOp,
    "less": nn.LessOp,
    "less_equal": nn.LessEqualOp,
    "greater": nn.GreaterOp,
    "greater_equal": nn.GreaterEqualOp,
    "logical_and": nn.AndOp,
    "logical_or": nn.OrOp,
    "logical_xor": nn.XorOp,
    "bitwise_and": nn.AndOp,
    "bitwise_or": nn.OrOp,
    "bitwise_xor": nn.XorOp,
}
_MATH = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "log2", "log10")


def _unary(data: Value, *, op: type[TensorOp], options: dict[str, Any]) -> Operand:
    return op(data, **options)


def _binary(lhs: Value, rhs: Value, *, op: type[TensorOp]) -> Operand:
    return op(lhs, rhs)


for _name, _op in _UNARY.items():
    converts(_name, op=_op, options={})(_unary)
for _name in _MATH:
    converts(_name, op=nn.MathOp, options={"function": _name})(_unary)
for _name, _op in _BINARY.items():
    converts(_name, op=_op)(_binary)


@converts("floor", op=nn.FloorOp, options={})
@converts("ceil", op=nn.CeilOp, options={})
@converts("round", op=nn.RoundOp, options={"ties": "away"})
@converts("trunc", op=nn.MathOp, options={"function": "trunc"})
def _to_whole(data: Value, *, op: type[TensorOp], options: dict[str, Any]) -> Operand:
    return op(data, **options) if info(data).dtype.kind == "f" else data


@converts("trunc_divide")
def _trunc_divide(lhs: Value, rhs: Value) -> Operand:
    return _to_whole(nn.DivOp(lhs, rhs).result, op=nn.MathOp, options={"function": "trunc"})


@converts("isnan", test=arithmetic.is_nan)
@converts("isinf", test=arithmetic.is_inf)
@converts("isfinite", test=lambda x: arithmetic.less(nn.AbsOp(x), math.inf))
def _classify(data: Value, *, test: Callable[[Value], Value]) -> Operand:
    return test(data if info(data).dtype.kind == "f" else build.cast(data, np.float32))


@converts("clip")
def _clip(data: Value, *, a_min: float, a_max: float) -> Operand:
    return nn.ClipOp(data, min=a_min, max=a_max)


@converts("cast")
def _cast(data: Value, *, dtype: DType) -> Operand:
    return nn.CastOp(data, dtype=dtype)


@converts("cast_like")
def _cast_like(data: Value, other: Value) -> Operand:
    return build.cast(data, info(other).dtype)


@converts("where")
def _where(condition: Value, lhs: Value, rhs: Value) -> Operand:
    return nn.WhereOp(build.cast(condition, bool), lhs, rhs)


@converts("nn.leaky_relu")
def _leaky_relu(data: Value, *, alpha: float = 0.25) -> Operand:
    return nn.LeakyReluOp(data, alpha=alpha)


@converts("nn.prelu")
def _prelu(data: Value, alpha: Value, *, axis: int = 1) -> Operand:
    return activations.prelu(data, build.along(alpha, axis, info(data).rank))


@converts("nn.bias_add")
def _bias_add(data: Value, bias: Value, *, axis: int = 1) -> Operand:
    return nn.AddOp(data, build.along(bias, axis, info(data).rank))


@converts("nn.dropout")
def _dropout(data: Value, *, rate: float = 0.5) -> tuple[Operand, Operand]:
    """In inference, nothing is dropped."""
    return data, build.broadcast_to(build.like(1, data), info(data).shape)
