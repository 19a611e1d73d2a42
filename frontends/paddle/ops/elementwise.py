"""Ops that work element by element."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand, as_value
from ....dialects.nn import build
from ...lowering import activations
from ...lowering.arithmetic import add, div, dtype_of, greatest, is_inf, is_nan, least, mul, power, square
from ...lowering.importer import Results
from ...lowering.quantized import per_axis
from ...lowering.sizes import known, numbers_of
from ...lowering.unsupported import support
from ..call import Call, converts, register

_UNARY: dict[str, tuple[Callable[..., Operand], dict[str, Any]]] = {
    **{op.name.removeprefix("nn."): (op, {}) for op in (nn.ReluOp, nn.SigmoidOp, nn.TanhOp, nn.ExpOp, nn.LogOp)},
    **{op.name.removeprefix("nn."): (op, {}) for op in (nn.SqrtOp, nn.RsqrtOp, nn.AbsOp, nn.FloorOp, nn.CeilOp)},
    **{op.name.removeprefix("nn."): (op, {}) for op in (nn.ErfOp, nn.SiluOp, nn.SignOp)},
    **{
        name: (partial(nn.MathOp, function=name), {})
        for name in ("sin", "cos", "tan", "atan", "log2", "log10", "log1p")
    },
    "assign share_data": (as_value, {}),
    "logical_not bitwise_not": (nn.NotOp, {}),
    "isnan isnan_v2": (is_nan, {}),
    "isinf isinf_v2": (is_inf, {}),
    "square": (square, {}),
    "reciprocal": (lambda x: div(1, x), {}),
    "mish": (activations.mish, {}),
    "softsign": (activations.softsign, {}),
    "logsigmoid": (activations.log_sigmoid, {}),
    "relu6": (lambda x, limit: nn.ClipOp(x, min=0, max=limit), {"threshold": 6}),
    "hardtanh brelu": (lambda x, low, high: nn.ClipOp(x, min=low, max=high), {"t_min": 0, "t_max": 24}),
    "leaky_relu": (lambda x, alpha: nn.LeakyReluOp(x, alpha=alpha), {"negative_slope|alpha": 0.02}),
    "gelu": (lambda x, approximate: nn.GeluOp(x, approximate=approximate), {"approximate": False}),
    "hardsigmoid hard_sigmoid": (activations.hard_sigmoid, {"slope": 0.2, "offset": 0.5}),
    "swish": (activations.swish, {"beta": 1}),
    "softplus": (activations.softplus, {"beta": 1}),
    "elu": (activations.elu, {"alpha": 1}),
    "celu": (activations.celu, {"alpha": 1}),
    "selu": (activations.selu, {"alpha": 1.6732632, "scale": 1.050701}),
}
"""By the names of both formats: the function, and the attributes that follow its input, with their defaults."""

_BINARY: dict[tuple[str, str], type[nn.BinaryOp]] = {
    ("add", "elementwise_add"): nn.AddOp,
    ("subtract", "elementwise_sub"): nn.SubOp,
    ("multiply", "elementwise_mul"): nn.MulOp,
    ("divide", "elementwise_div"): nn.DivOp,
    ("maximum", "elementwise_max"): nn.MaxOp,
    ("minimum", "elementwise_min"): nn.MinOp,
    ("elementwise_pow", "elementwise_pow"): nn.PowOp,
    ("remainder", "elementwise_mod"): nn.ModOp,
    ("floor_divide", "elementwise_floordiv"): nn.FloorDivOp,
}
_COMPARISONS: dict[str, type[nn.BinaryOp]] = {
    "equal": nn.EqualOp,
    "not_equal": nn.NotEqualOp,
    "less_than": nn.LessOp,
    "less_equal": nn.LessEqualOp,
    "greater_than": nn.GreaterOp,
    "greater_equal": nn.GreaterEqualOp,
}


def _unary(function: Callable[..., Operand], defaults: dict[str, Any], call: Call) -> Results:
    return function(call[0], *(call.get(*entry) for entry in defaults.items()))


def _binary(op: type[nn.BinaryOp], call: Call) -> Results:
    """The operand of lower rank starts at `axis` of the other. Floats win over integers, and wide over narrow."""
    ranks, axis = [len(build.shape_of(call[side])) for side in (0, 1)], call.get("axis", -1)
    dtype = max((dtype_of(call[side]) for side in (0, 1)), key=lambda dtype: (dtype.kind == "f", dtype.itemsize))
    tails = [max(ranks) - axis - rank if axis >= 0 and rank else 0 for rank in ranks]
    sides = (build.unsqueeze(call[side], range(-max(tails[side], 0), 0)) for side in (0, 1))
    return op(*(build.cast(side, dtype) for side in sides))


def _logical(op: type[nn.BinaryOp], call: Call) -> Results:
    return op(build.cast(call[0], bool), build.cast(call[1], bool))


for names, entry in _UNARY.items():
    register(names, names, partial(_unary, *entry))
for (pir, protobuf), binary in _BINARY.items():
    register(pir, f"{protobuf}(X, Y)", partial(_binary, binary))
for name, binary in _COMPARISONS.items():
    register(name, f"{name}(X, Y)", partial(_binary, binary))
for word, binary in {"and": nn.AndOp, "or": nn.OrOp, "xor": nn.XorOp}.items():
    register(f"logical_{word}", f"logical_{word}(X, Y)", partial(_logical, binary))
    register(f"bitwise_{word}", f"bitwise_{word}(X, Y)", partial(_binary, binary))

register("cast", "cast", lambda call: build.cast(call[0], call.dtype()))
register("where", "where(Condition, X, Y)", lambda call: nn.WhereOp(call[0], call[1], call[2]))
register("add_n", "sum", lambda call: reduce(add, call.tensors(0)))
register("assign_out", "", lambda call: call[0])


def _term(call: Call, index: int, default: float) -> Any:
    """A scalar argument as a number if it is fixed, else as a tensor of the first operand's type."""
    if call.optional(index) is None or (known(call[index]) is not None):
        return next(iter(call.elements(index, "value")), default)
    return build.cast(build.reshape(call[index], []), dtype_of(call[0]))


@converts("scale", "scale(X, ScaleTensor|scale)")
def _scale(call: Call) -> Results:
    scale, bias = _term(call, 1, 1), call.get("bias", 0)
    return add(mul(call[0], scale), bias) if call.get("bias_after_scale", True) else mul(add(call[0], bias), scale)


@converts("pow", "pow(X, FactorTensor)")
def _power(call: Call) -> Results:
    return power(call[0], _term(call, 1, call.get("y|factor", 1)))


@converts("clip", "clip(X, Min|min, Max|max)")
def _clip(call: Call) -> Results:
    low, high = _term(call, 1, -np.inf), _term(call, 2, np.inf)
    if isinstance(low, int | float) and isinstance(high, int | float):
        return nn.ClipOp(call[0], min=low, max=high)
    return least(greatest(call[0], low), high)


@converts("hardswish", "hard_swish")
def _hard_swish(call: Call) -> Results:
    limit, scale, offset = call.get("threshold", 6), call.get("scale", 6), call.get("offset", 3)
    if (limit, scale, offset) == (6, 6, 3):
        return nn.HardSwishOp(call[0])
    return mul(call[0], div(nn.ClipOp(add(call[0], offset), min=0, max=limit), scale))


@converts("prelu", "prelu(X, Alpha)")
def _prelu(call: Call) -> Results:
    by_element = call.get("mode") == "element"
    return activations.prelu(call[0], call[1] if by_element else per_axis(call[1], call.channel_axis, call.rank))


@converts("dropout", "dropout(X, Seed, dropout_prob)")
def _dropout(call: Call) -> Results:
    if call.get("mode|dropout_implementation") == "upscale_in_train":
        return call[0]
    return mul(call[0], 1 - _term(call, 2, call.get("p", 0.5)))


def _mapping(call: Call) -> tuple[Operand, Operand, int]:
    """The scale, the zero point and the greatest integer. Paddle's own scale is the greatest real value."""
    bits, axis = call.get("bit_length", 8), call.get("quant_axis", 0)
    support(bits <= 8 and not any(numbers_of(call[2], "zero point")), "it has more than 8 bits or a zero point")
    most, peaks = 2 ** (bits - 1) - 1, np.array(numbers_of(call[1], "scale"), np.float32)
    return per_axis(build.constant(np.maximum(peaks / most, 1e-30)), axis, call.rank), np.int8(0), most


@converts("quantize_linear", "quantize_linear(X, Scale, ZeroPoint) -> Y")
def _quantize(call: Call) -> Results:
    if call.get("only_observer"):
        return call[0]
    scale, zero_point, most = _mapping(call)
    ties, lowest = ("away", -most) if call.get("round_type") else ("even", -most - 1)
    return quant.QuantizeOp(call[0], scale, zero_point, dtype=np.int8, ties=ties, min=lowest, max=most)


@converts("dequantize_linear", "dequantize_linear(X, Scale, ZeroPoint) -> Y")
def _dequantize(call: Call) -> Results:
    if call.get("only_observer"):
        return call[0]
    array = build.array_of(call[0])  # Paddle stores quantized weights as floats
    return quant.DequantizeOp(
        build.cast(call[0], np.int8) if array is None else array.astype(np.int8), *_mapping(call)[:2]
    )
