"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.nn.build import shape_of
from ....dialects.tensors import Tensor
from ...lowering import activations, recurrent
from ...lowering.arithmetic import (
    Term,
    add,
    div,
    dtype_of,
    greater,
    greatest,
    is_inf,
    is_nan,
    least,
    mul,
    square,
    sub,
    where,
)
from ...lowering.unsupported import support
from .operands import TRAINING, Converters, each, typed

_BOOLEAN: dict[type[nn.BinaryOp], type[nn.BinaryOp]] = {
    nn.AddOp: nn.OrOp,
    nn.MulOp: nn.AndOp,
    nn.MaxOp: nn.OrOp,
    nn.MinOp: nn.AndOp,
}


def _unary(function: Callable[..., Operand]) -> Callable[..., Operand]:
    return lambda out, x, *parameters: function(typed(out.dtype, x), *parameters)


def _rounding(function: Callable[[SSAValue], Operand]) -> Callable[..., Operand]:
    return lambda out, x: function(x) if out.dtype.kind == "f" else x


def binary(op: type[nn.BinaryOp]) -> Callable[..., Operand]:
    def convert(out: Tensor, lhs: Term, rhs: Term, alpha: float = 1) -> Operand:
        kind = _BOOLEAN.get(op, op) if out.dtype.kind == "b" else op
        return kind(typed(out.dtype, lhs), mul(typed(out.dtype, rhs), alpha))

    return convert


def _comparison(op: type[nn.CompareOp]) -> Callable[..., Operand]:
    def convert(out: Tensor, lhs: Term, rhs: Term) -> Operand:
        dtypes = [dtype_of(term) for term in (lhs, rhs) if isinstance(term, SSAValue)]
        if floats := [dtype for dtype in dtypes if dtype.kind == "f"]:
            common = np.result_type(*floats)
        else:
            common = np.dtype("float32" if isinstance(lhs, float) or isinstance(rhs, float) else "int64")
        return op(typed(common, lhs), typed(common, rhs))

    return convert


def _divide(out: Tensor, lhs: Term, rhs: Term, rounding_mode: str | None = None) -> Operand:
    quotient = binary(nn.FloorDivOp if rounding_mode == "floor" else nn.DivOp)(out, lhs, rhs)
    return nn.MathOp(quotient, function="trunc") if rounding_mode == "trunc" and out.dtype.kind == "f" else quotient


def _power(out: Tensor, base: Term, exponent: Term) -> Operand:
    return square(typed(out.dtype, base)) if exponent == 2 else binary(nn.PowOp)(out, base, exponent)


def _clamp(out: Tensor, x: Term, min: Term | None = None, max: Term | None = None) -> Operand:
    result = typed(out.dtype, x)
    if out.dtype.kind == "f" and isinstance(min, int | float | None) and isinstance(max, int | float | None):
        return nn.ClipOp(result, min=min, max=max)
    for limit, bound in ((greatest, min), (least, max)):
        result = result if bound is None else limit(result, typed(out.dtype, bound))
    return result


def _where(out: Tensor, condition: SSAValue, lhs: Term, rhs: Term) -> Operand:
    return nn.WhereOp(build.cast(condition, bool), typed(out.dtype, lhs), typed(out.dtype, rhs))


def _nan_to_num(
    out: Tensor, x: SSAValue, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Operand:
    if out.dtype.kind != "f":
        return x
    limit, x = float(np.finfo(out.dtype).max), where(is_nan(x), nan or 0, x)
    for infinity, given in ((math.inf, posinf), (-math.inf, neginf)):
        x = where(
            nn.EqualOp(x, typed(out.dtype, infinity)), math.copysign(limit, infinity) if given is None else given, x
        )
    return x


def _softplus(out: Tensor, x: SSAValue, beta: float = 1, threshold: float = 20) -> Operand:
    smooth = activations.softplus(x, beta)
    # From the default threshold on, float32 cannot tell the two apart.
    return smooth if threshold >= 20 else where(greater(mul(x, beta), threshold), x, smooth)


def _dropout(out: Tensor, x: SSAValue, p: float, train: bool | None) -> Operand:
    support(not train or not p, TRAINING)
    return x


def _lerp(out: Tensor, start: Term, end: Term, weight: Term) -> Operand:
    start, end, weight = (typed(out.dtype, term) for term in (start, end, weight))
    return add(start, mul(weight, sub(end, start)))


_UNARY: dict[str, Callable[..., Operand]] = {
    "abs": nn.AbsOp,
    "neg": nn.NegOp,
    "sign": nn.SignOp,
    "sgn": nn.SignOp,
    "sqrt": nn.SqrtOp,
    "rsqrt": nn.RsqrtOp,
    "exp": nn.ExpOp,
    "log": nn.LogOp,
    "erf": nn.ErfOp,
    "tanh": nn.TanhOp,
    "sigmoid": nn.SigmoidOp,
    "relu": nn.ReluOp,
    "silu": nn.SiluOp,
    "hardswish": nn.HardSwishOp,
    "logical_not": nn.NotOp,
    "bitwise_not": nn.NotOp,
    **{name: partial(nn.MathOp, function=name) for name in nn.MathOp.function.choices if name != "trunc"},
    "square": square,
    "reciprocal": lambda x: div(1, x),
    "relu6": partial(nn.ClipOp, min=0, max=6),
    "leaky_relu": lambda x, slope=0.01: nn.LeakyReluOp(x, alpha=slope),
    "hardsigmoid": activations.hard_sigmoid,
    "elu": activations.elu,
    "selu": activations.selu,
    "celu": activations.celu,
    "mish": activations.mish,
    "log_sigmoid": activations.log_sigmoid,
    "threshold": activations.thresholded_relu,
    "hardshrink": lambda x, limit=0.5: activations.shrink(x, limit, 0),
    "softshrink": lambda x, limit=0.5: activations.shrink(x, limit, limit),
    "prelu": lambda x, slope: activations.prelu(x, build.along(slope, 1, max(len(shape_of(x)), 2))),
}
_BINARY = {
    "add": nn.AddOp,
    "sub": nn.SubOp,
    "mul": nn.MulOp,
    "true_divide": nn.DivOp,
    "floor_divide": nn.FloorDivOp,
    "remainder": nn.ModOp,
    "fmod": nn.RemOp,
    "maximum": nn.MaxOp,
    "minimum": nn.MinOp,
    **{
        form.format(name): op
        for name, op in {"and": nn.AndOp, "or": nn.OrOp, "xor": nn.XorOp}.items()
        for form in ("__{}__", "bitwise_{}", "logical_{}")
    },
}
_COMPARISONS = {
    "eq": nn.EqualOp,
    "ne": nn.NotEqualOp,
    "lt": nn.LessOp,
    "le": nn.LessEqualOp,
    "gt": nn.GreaterOp,
    "ge": nn.GreaterEqualOp,
    "less": nn.LessOp,
    "greater": nn.GreaterOp,
}

OPS: Converters = {
    **{name: _unary(function) for name, function in _UNARY.items()},
    **{name: binary(op) for name, op in _BINARY.items()},
    **{name: _comparison(op) for name, op in _COMPARISONS.items()},
    "floor": _rounding(nn.FloorOp),
    "ceil": _rounding(nn.CeilOp),
    "round": _rounding(partial(nn.RoundOp, ties="even")),
    "trunc": _rounding(partial(nn.MathOp, function="trunc")),
    "rsub": lambda out, lhs, rhs, alpha=1: binary(nn.SubOp)(out, rhs, lhs, alpha),
    "div": _divide,
    "pow": _power,
    "lerp": _lerp,
    **each("clamp clip clamp_min", _clamp),
    "clamp_max": lambda out, x, high: _clamp(out, x, None, high),
    "hardtanh": lambda out, x, low=-1, high=1: _clamp(out, x, low, high),
    "where": _where,
    "masked_fill": lambda out, x, mask, value: _where(out, mask, value, x),
    "isnan": lambda out, x: is_nan(x),
    "isinf": lambda out, x: is_inf(x if dtype_of(x).kind == "f" else build.cast(x, np.float32)),
    "nan_to_num": _nan_to_num,
    "gelu": lambda out, x, approximate="none": nn.GeluOp(x, approximate=approximate == "tanh"),
    "softplus": _softplus,
    "glu": lambda out, x, dim=-1: mul((halves := recurrent.gates(x, 2, dim))[0], nn.SigmoidOp(halves[1])),
    **each("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout", _dropout),
}
