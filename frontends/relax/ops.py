"""Relax's ops. Most are Relay's, at times under other names, and go through Relay's converters."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...dialects import nn, quant
from ...dialects.base import Operand
from ...dialects.nn import build
from ...dialects.tensors import DType, info
from ..lowering import activations, arithmetic, movement, products
from ..lowering.sizes import tensor_of
from ..lowering.unsupported import choose, support
from ..relay import OPS as RELAY
from ..relay.converters import Dims, Ints, Rewriting, Value, Values, convert, converts, forwarding
from ..relay.ops.qnn import mapping

OPS: dict[str, Callable[..., Any]] = {}
"""The converter for each Relax op, by its name after `relax.`."""


class _Alias(NamedTuple):
    """`trailing` are the attributes that the last operands stand for. An attribute renamed to "" is dropped."""

    relay: str
    trailing: Sequence[str] = ()
    renamed: Mapping[str, str] = {}

    def __call__(self, operands: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        kept = len(operands) - len(self.trailing)
        given = {self.renamed.get(name, name): value for name, value in attributes.items()}
        given.pop("", None)
        return convert(
            RELAY[self.relay], operands[:kept], given | dict(zip(self.trailing, operands[kept:], strict=True))
        )


_SAME = (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "erf", "exp", "floor", "log"),
    *("negative", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "isfinite", "isinf"),
    *("isnan", "add", "subtract", "multiply", "divide", "power", "floor_divide", "floor_mod", "mod", "maximum"),
    *("minimum", "left_shift", "right_shift", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *(f"{family}_{name}" for family in ("logical", "bitwise") for name in ("and", "or", "xor", "not")),
    *("where", "sum", "mean", "max", "min", "prod", "cumsum", "squeeze", "stack", "split", "meshgrid"),
    *("reverse_sequence", "scatter_elements", "nn.relu", "nn.prelu", "nn.softmax", "nn.log_softmax", "nn.dropout"),
    *(f"nn.conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")),
    *(f"nn.adaptive_avg_pool{rank}d" for rank in (1, 2, 3)),
    "nn.batch_flatten",
)
_ALIASES = {
    "astype": _Alias("cast"),
    "broadcast_to": _Alias("broadcast_to", ["shape"]),
    "concat": _Alias("concatenate"),
    "einsum": _Alias("einsum", renamed={"subscripts": "equation"}),
    "flip": _Alias("reverse"),
    "gather_elements": _Alias("gather"),
    "hint_on_device": _Alias("copy", renamed=dict.fromkeys(("device_type", "index", "memory_scope"), "")),
    "nn.leakyrelu": _Alias("nn.leaky_relu"),
    "ones": _Alias("ones", ["shape"]),
    "permute_dims": _Alias("transpose"),
    "tile": _Alias("tile", renamed={"repeats": "reps"}),
    "wrap_param": _Alias("cast"),
    "zeros": _Alias("zeros", ["shape"]),
}
OPS.update({name: RELAY[name] for name in _SAME} | {name: Rewriting(alias) for name, alias in _ALIASES.items()})
for _name in (f"nn.{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)):
    OPS[_name] = partial(RELAY[_name], start_inside=True)


_converts = partial(converts, table=OPS)


@_converts("round", function=partial(nn.RoundOp, ties="even"))
@_converts("square", function=arithmetic.square)
@_converts("flatten", function=partial(movement.flatten, first=0))
@_converts("nn.gelu", function=nn.GeluOp)
@_converts("nn.gelu_tanh", function=partial(nn.GeluOp, approximate=True))
@_converts("nn.silu", function=nn.SiluOp)
@_converts("nn.selu", function=activations.selu)
def _unary(x: Value, *, function: Callable[[Value], Operand]) -> Operand:
    return function(x)


@_converts("image.resize2d", rank=2)
@_converts("image.resize3d", rank=3)
@forwarding(RELAY["image.resize2d"], without="size")
def _resize(x: Value, size: Dims, *, rank: int, **rest: Any) -> Operand:
    return RELAY[f"image.resize{rank}d"](x, size=size, plain_round="round_even", **rest)


@_converts("nn.softplus")
def _softplus(x: Value, *, beta: float, threshold: float) -> Operand:
    scaled = arithmetic.mul(x, beta)
    return arithmetic.where(arithmetic.greater(scaled, threshold), x, arithmetic.div(nn.SoftplusOp(scaled), beta))


@_converts("clip")
def _clip(x: Value, low: float, high: float) -> Operand:
    return nn.ClipOp(x, min=low, max=high)


@_converts("reshape")
def _reshape(x: Value, shape: Dims) -> Operand:
    return build.reshape(x, shape)


@_converts("expand_dims")
def _expand_dims(x: Value, *, axis: Ints) -> Operand:
    return build.unsqueeze(x, axis)


@_converts("repeat")
def _repeat(x: Value, *, repeats: int, axis: int | None = None) -> Operand:
    return movement.repeat(x if axis is not None else movement.flatten(x, 0), repeats, axis or 0)


@_converts("strided_slice")
def _slice(x: Value, axes: Ints, begin: Dims, end: Dims, strides: Ints = (), *, assume_inbound: bool) -> Operand:
    return RELAY["strided_slice"](x, axes=axes, begin=begin, end=end, strides=strides)


@_converts("take")
def _take(x: Value, indices: Any, *, mode: str, axis: int = 0) -> Operand:
    return RELAY["take"](x, indices if isinstance(indices, Value) else tensor_of(indices), axis=axis, mode=mode)


@_converts("index_tensor")
def _index(x: Value, indices: Values) -> Operand:
    return RELAY["adv_index"]([x, *indices])


@_converts("gather_nd")
def _gather_nd(x: Value, indices: Value, *, batch_dims: int) -> Operand:
    return nn.GatherNdOp(x, indices, batch_axes=batch_dims)


@_converts("scatter_nd")
def _scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str) -> Operand:
    return nn.ScatterNdOp(x, indices, updates, combine=reduction.replace("update", "replace"))


@_converts("nn.pad")
def _pad(x: Value, *, pad_width: Ints, pad_value: float, pad_mode: str) -> Operand:
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    return movement.pad(x, [*pad_width[::2], *pad_width[1::2]], pad_value, choose(modes, pad_mode, "pad_mode"))


@_converts("nn.pixel_shuffle")
def _pixel_shuffle(x: Value, *, upscale_factor: int) -> Operand:
    support(info(x).rank == 4, "its input's rank is not 4")
    return movement.depth_to_space(x, upscale_factor, False)


@_converts("full")
def _full(shape: Dims, value: Value, *, dtype: DType | None = None) -> Operand:
    return RELAY["full"](value, shape=shape, dtype=dtype)


@_converts("full_like")
@_converts("zeros_like", value=0)
@_converts("ones_like", value=1)
def _full_like(x: Value, fill: Value | None = None, *, value: int = 0, dtype: DType | None = None) -> Operand:
    return _full(info(x).shape, fill or build.constant(value), dtype=dtype or info(x).dtype)


@_converts("arange")
def _arange(start: Any, stop: Any, step: Any, *, dtype: DType) -> Operand:
    return movement.arange(start, stop, step, dtype)


@_converts("shape_to_tensor")
def _shape_to_tensor(shape: Dims) -> Operand:
    return tensor_of(shape)


@_converts("triu", upper=True)
@_converts("tril", upper=False)
def _triangle(x: Value, diagonal: Any = None, *, upper: bool, k: int = 0) -> Operand:
    return movement.triangle(x, upper, k if diagonal is None else diagonal)


@_converts("matmul")
def _matmul(lhs: Value, rhs: Value, *, out_dtype: DType | None = None) -> Operand:
    multiply = partial(RELAY["nn.matmul"], out_dtype=out_dtype)
    return products.matmul(lhs, rhs, multiply)


@_converts("variance", is_root=False)
@_converts("std", is_root=True)
def _variance(x: Value, *, is_root: bool, keepdims: bool, axis: Ints | None = None) -> Operand:
    variance = RELAY["variance"](x, build.reduce(x, "mean", axis, True), axis=axis, keepdims=keepdims)
    return nn.SqrtOp(variance) if is_root else variance


@_converts("argmax", kind="max")
@_converts("argmin", kind="min")
def _arg_reduce(x: Value, *, kind: str, keepdims: bool, axis: int | None = None) -> Operand:
    if axis is None:
        return build.cast(RELAY[f"arg{kind}"](x, keepdims=keepdims), np.int64)
    return nn.ArgReduceOp(x, kind=kind, axis=build.positive_axis(axis, info(x).rank), keepdims=keepdims)


@_converts("sort", ret_type="values")
@_converts("argsort", ret_type="indices")
def _sort(x: Value, *, ret_type: str, axis: int, descending: bool, dtype: DType | None = None) -> Operand:
    return _top_k(x, k=0, axis=axis, ret_type=ret_type, largest=descending, dtype=dtype or np.dtype("int32"))


@_converts("topk")
def _top_k(x: Value, *, k: int, axis: int, ret_type: str, largest: bool, dtype: DType) -> Any:
    return RELAY["topk"](x, k=k, axis=axis, ret_type=ret_type, is_ascend=not largest, dtype=dtype)


@_converts("quantize")
def _quantize(x: Value, scale: Value, zero_point: Value, *, out_dtype: DType, axis: int) -> Operand:
    return quant.QuantizeOp(x, *mapping(x, scale, zero_point, axis), dtype=out_dtype, ties="even")


OPS["dequantize"] = RELAY["qnn.dequantize"]
