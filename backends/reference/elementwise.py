"""Elementwise `nn` ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...dialects import nn
from ...dialects.tensors import Array
from .interpreter import define


def round_float(x: Array, ties: str) -> Array:
    if ties == "even":
        return np.rint(x)
    # Adding a half first would itself round, and take 0.49999997 to 1.
    whole = np.floor(x) if ties == "up" else np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x - whole), whole)


def divide(lhs: Array, rhs: Any) -> Array:
    return lhs / rhs if lhs.dtype.kind == "f" else (lhs - np.fmod(lhs, rhs)) // rhs


def erf(x: Array) -> Array:
    from scipy import special

    return special.erf(x)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _power(lhs: Array, rhs: Array) -> Array:
    if lhs.dtype.kind == "f":
        return lhs**rhs
    powers = lhs ** np.abs(rhs)
    return np.where((rhs >= 0) | (np.abs(lhs) == 1), powers, 0)


_FUNCTIONS: dict[type[nn.ElementwiseOp], Callable[..., Any]] = {
    nn.AbsOp: np.abs,
    nn.NegOp: np.negative,
    nn.SignOp: np.sign,
    nn.ReluOp: lambda x: np.maximum(x, 0),
    nn.FloorOp: np.floor,
    nn.CeilOp: np.ceil,
    nn.SqrtOp: np.sqrt,
    nn.RsqrtOp: lambda x: 1 / np.sqrt(x),
    nn.ExpOp: np.exp,
    nn.LogOp: np.log,
    nn.ErfOp: erf,
    nn.TanhOp: np.tanh,
    nn.SigmoidOp: sigmoid,
    nn.SiluOp: lambda x: x * sigmoid(x),
    nn.HardSwishOp: lambda x: x * np.clip(x * (1 / 6) + 0.5, 0, 1),
    nn.SoftplusOp: lambda x: np.logaddexp(x, 0),
    nn.NotOp: np.invert,
    nn.AddOp: np.add,
    nn.SubOp: np.subtract,
    nn.MulOp: np.multiply,
    nn.DivOp: divide,
    nn.FloorDivOp: lambda lhs, rhs: np.floor(lhs / rhs) if lhs.dtype.kind == "f" else lhs // rhs,
    nn.ModOp: np.mod,
    nn.RemOp: np.fmod,
    nn.PowOp: _power,
    nn.MaxOp: np.maximum,
    nn.MinOp: np.minimum,
    nn.AndOp: np.bitwise_and,
    nn.OrOp: np.bitwise_or,
    nn.XorOp: np.bitwise_xor,
    nn.ShiftLeftOp: lambda lhs, rhs: lhs << (rhs & (8 * lhs.itemsize - 1)),
    nn.ShiftRightOp: lambda lhs, rhs: lhs >> (rhs & (8 * lhs.itemsize - 1)),
    nn.EqualOp: np.equal,
    nn.NotEqualOp: np.not_equal,
    nn.LessOp: np.less,
    nn.LessEqualOp: np.less_equal,
    nn.GreaterOp: np.greater,
    nn.GreaterEqualOp: np.greater_equal,
    nn.WhereOp: np.where,
}


@define(*_FUNCTIONS)
def _apply(op: nn.ElementwiseOp, *operands: Array) -> Array:
    return _FUNCTIONS[type(op)](*operands)


@define(nn.MathOp)
def _math(op: nn.MathOp, x: Array) -> Array:
    return getattr(np, op.function)(x)


@define(nn.RoundOp)
def _round(op: nn.RoundOp, x: Array) -> Array:
    return round_float(x, op.ties)


@define(nn.LeakyReluOp)
def _leaky_relu(op: nn.LeakyReluOp, x: Array) -> Array:
    return np.where(x > 0, x, x * op.alpha)


@define(nn.GeluOp)
def _gelu(op: nn.GeluOp, x: Array) -> Array:
    if op.approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@define(nn.ClipOp)
def _clip(op: nn.ClipOp, x: Array) -> Array:
    low, high = op.bounds
    return np.minimum(np.maximum(x, low), high)


@define(nn.CastOp)
def _cast(op: nn.CastOp, x: Array) -> Array:
    if x.dtype.kind == "f" and op.dtype.kind in "iu":
        # C leaves these cases open, and CPUs differ on them.
        wide = np.dtype(np.int64 if op.dtype.itemsize > 4 or op.dtype == np.uint32 else np.int32)
        limit = 2.0 ** (8 * wide.itemsize - 1)
        x = np.nan_to_num(x.astype(np.float64))
        return np.where(x >= limit, np.iinfo(wide).max, np.maximum(x, -limit).astype(wide))
    return x
