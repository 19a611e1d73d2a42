"""Ops that work element by element."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand, as_value
from ...dialects.nn import build
from ..lowering import activations
from ..lowering.arithmetic import (
    add,
    div,
    dtype_of,
    equal,
    greater,
    greatest,
    is_inf,
    is_nan,
    least,
    less,
    power,
    where,
)
from ..lowering.importer import Results
from ..lowering.sizes import known, numbers_of
from ..lowering.unsupported import choose, support
from .node import Converter, Node

ACTIVATIONS: dict[str, tuple[Callable[..., Operand], dict[str, float]]] = {
    "Relu": (nn.ReluOp, {}),
    "Tanh": (nn.TanhOp, {}),
    "Sigmoid": (nn.SigmoidOp, {}),
    "Softplus": (nn.SoftplusOp, {}),
    "HardSwish": (nn.HardSwishOp, {}),
    "Softsign": (activations.softsign, {}),
    "Mish": (activations.mish, {}),
    "LeakyRelu": (lambda x, alpha: nn.LeakyReluOp(x, alpha=alpha), {"alpha": 0.01}),
    "HardSigmoid": (activations.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "Elu": (activations.elu, {"alpha": 1}),
    "Celu": (activations.celu, {"alpha": 1}),
    "Selu": (activations.selu, {"alpha": 1.6732632, "gamma": 1.050701}),
    "Swish": (activations.swish, {"alpha": 1}),
    "ThresholdedRelu": (activations.thresholded_relu, {"alpha": 1}),
    "Shrink": (activations.shrink, {"lambd": 0.5, "bias": 0}),
}
"""Each function, and the attributes that follow its input, with their defaults."""

_PLAIN: dict[str, Callable[..., Operand]] = {
    "Abs": nn.AbsOp,
    "Neg": nn.NegOp,
    "Sign": nn.SignOp,
    "Floor": nn.FloorOp,
    "Ceil": nn.CeilOp,
    "Sqrt": nn.SqrtOp,
    "Exp": nn.ExpOp,
    "Log": nn.LogOp,
    "Erf": nn.ErfOp,
    "Not": nn.NotOp,
    "BitwiseNot": nn.NotOp,
    "Add": nn.AddOp,
    "Sub": nn.SubOp,
    "Mul": nn.MulOp,
    "Div": nn.DivOp,
    "And": nn.AndOp,
    "Or": nn.OrOp,
    "Xor": nn.XorOp,
    "BitwiseAnd": nn.AndOp,
    "BitwiseOr": nn.OrOp,
    "BitwiseXor": nn.XorOp,
    "Equal": nn.EqualOp,
    "Less": nn.LessOp,
    "LessOrEqual": nn.LessEqualOp,
    "Greater": nn.GreaterOp,
    "GreaterOrEqual": nn.GreaterEqualOp,
    "Where": nn.WhereOp,
    "Identity": as_value,
    "IsNaN": is_nan,
    "PRelu": activations.prelu,
    "Reciprocal": lambda x: div(1, x),
    "Round": lambda x: nn.RoundOp(x, ties="even"),
    "Sum": lambda *terms: reduce(add, terms),
    "Mean": lambda *terms: div(reduce(add, terms), len(terms)),
    "Max": lambda *terms: reduce(greatest, terms),
    "Min": lambda *terms: reduce(least, terms),
}
_MATH = "Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Log1p Expm1"


def _plain(function: Callable[..., Operand], defaults: dict[str, float]) -> Converter:
    return lambda node: function(*node.operands, *(node.get(*entry) for entry in defaults.items()))


def _math(function: str) -> Converter:
    return lambda node: nn.MathOp(node[0], function=function)


def _cast(node: Node, dtype: Any) -> Results:
    node.ignore("saturate", "round_mode")  # for 8-bit floats only
    return build.cast(node[0], dtype)


def _power(node: Node) -> Results:
    dtype, exponent = dtype_of(node[0]), dtype_of(node[1])
    common = exponent if dtype.kind != "f" and exponent.kind == "f" else dtype
    return build.cast(power(build.cast(node[0], common), build.cast(node[1], common)), dtype)


def _clip(node: Node) -> Results:
    x, bounds = node[0], {name: node.get(name) for name in ("min", "max")}
    arrays = [known(node.optional(index)) for index in (1, 2)]
    is_fixed = all(node.optional(i) is None or (a is not None and a.dtype != object) for i, a in enumerate(arrays, 1))
    # Bounds are held as floats, and shape arithmetic is evaluated only for min and max.
    if is_fixed and dtype_of(x) != np.int64:
        return nn.ClipOp(x, **bounds | {n: a.item() for n, a in zip(bounds, arrays, strict=True) if a is not None})
    for index, combine in enumerate((greatest, least), 1):
        x = x if node.optional(index) is None else combine(x, node[index])
    return x


def _is_inf(node: Node) -> Results:
    signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if node.get(name, 1)]
    return is_inf(node[0]) if len(signs) == 2 else equal(node[0], signs[0] * np.inf if signs else np.nan)


def _shift(node: Node) -> Results:
    x, count, bits = node[0], node[1], 8 * dtype_of(node[0]).itemsize
    op = choose({"LEFT": nn.ShiftLeftOp, "RIGHT": nn.ShiftRightOp}, node.required("direction"), "direction")
    emptied = op(op(x, build.like(bits - 1, x)), build.like(1, x))
    return where(nn.OrOp(less(count, 0), greater(count, bits - 1)), emptied, op(x, count))


def _dropout(node: Node) -> list[SSAValue]:
    node.ignore("ratio", "seed")
    is_training = node.optional(2) is not None and any(numbers_of(node[2], "training mode"))
    support(not is_training or node.numbers("ratio", 1) == [0], "it is in training mode")
    return [node[0], build.broadcast_to(np.True_, build.shape_of(node[0]))]


def _gelu(node: Node) -> Results:
    approximate = choose({"none": False, "tanh": True}, node.get("approximate", "none"), "approximation")
    return nn.GeluOp(node[0], approximate=approximate)


OPS: dict[str, Converter] = {
    **{name: _plain(function, {}) for name, function in _PLAIN.items()},
    **{name: _plain(*entry) for name, entry in ACTIVATIONS.items()},
    **{name: _math(name.lower()) for name in _MATH.split()},
    "Cast": lambda node: _cast(node, node.dtype("to")),
    "CastLike": lambda node: _cast(node, dtype_of(node[1])),
    "Mod": lambda node: (nn.RemOp if node.get("fmod") else nn.ModOp)(node[0], node[1]),
    "Pow": _power,
    "Clip": _clip,
    "IsInf": _is_inf,
    "BitShift": _shift,
    "Dropout": _dropout,
    "Gelu": _gelu,
}
