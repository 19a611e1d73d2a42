"""The ops that Relax has. An emitter is given the operands' expressions, and gives None to have its op expanded."""

from collections.abc import Callable
from typing import Any

from tvm import relax
from xdsl.ir import Operation

from ...dialects import nn, quant
from ...dialects.dims import product
from ...dialects.nn import build
from ...dialects.tensors import info
from ..expansion.layers import is_plain, sums_safely
from ..expansion.movement import has_plain_indices
from ..tvm_forms import (
    NAMES,
    adaptive_pool_name,
    bitwise_name,
    inputs_first,
    pool_attributes,
    resize_attributes,
    static_bounds,
    window,
)
from .builder import Builder

EMITTERS: dict[type[Operation], Callable[..., Any]] = {}

_RENAMED = {"cast": "astype", "transpose": "permute_dims", "nn.leaky_relu": "nn.leakyrelu"}


def _operator(name: str) -> Any:
    """None if Relax has no such op."""
    namespace, _, name = name.rpartition(".")
    return getattr(getattr(relax.op, namespace) if namespace else relax.op, name, None)


def _emits(*ops: type[Operation]) -> Callable[[Callable[..., Any]], None]:
    return lambda emitter: EMITTERS.update(dict.fromkeys(ops, emitter))


@_emits(*NAMES)
def _as_in_relay(builder: Builder, op: nn.TensorOp, *operands: Any) -> Any:
    name, values = NAMES[type(op)], op.param_values()
    if isinstance(op, nn.CastOp):
        values = {"dtype": op.dtype.name}
    elif isinstance(op, nn.LayerNormOp):
        values["axes"] = [-1]
    return _operator(_RENAMED.get(name, name))(*operands, **values)


@_emits(nn.NotOp, nn.AndOp, nn.OrOp, nn.XorOp)
def _bitwise(builder: Builder, op: nn.TensorOp, *operands: Any) -> Any:
    return _operator(bitwise_name(op))(*operands)


@_emits(nn.MathOp)
def _math(builder: Builder, op: nn.MathOp, x: Any) -> Any:
    return (function := _operator(op.function)) and function(x)


@_emits(nn.RoundOp)
def _round(builder: Builder, op: nn.RoundOp, x: Any) -> Any:
    return relax.op.round(x) if op.ties == "even" else None


@_emits(nn.GeluOp)
def _gelu(builder: Builder, op: nn.GeluOp, x: Any) -> Any:
    return relax.op.nn.gelu_tanh(x) if op.approximate else relax.op.nn.gelu(x)


@_emits(nn.ReshapeOp, nn.BroadcastOp)
def _to_shape(builder: Builder, op: nn.ReshapeOp | nn.BroadcastOp, x: Any) -> Any:
    return (relax.op.reshape if isinstance(op, nn.ReshapeOp) else relax.op.broadcast_to)(x, builder.shape(op.shape))


@_emits(nn.SizesOp)
def _sizes(builder: Builder, op: nn.SizesOp) -> Any:
    # An arange of one element is how Relax makes a tensor of a size, without leaving compiled code.
    parts = [relax.op.arange(builder.size(dim), builder.size(dim + 1), 1, "int64") for dim in op.values]
    return relax.op.astype(relax.op.reshape(relax.op.concat(parts), builder.shape(op.shape)), op.dtype.name)


@_emits(nn.IotaOp)
def _iota(builder: Builder, op: nn.IotaOp) -> Any:
    numbers = relax.op.arange(0, builder.size(product(op.shape)), 1, "int64")
    return relax.op.astype(relax.op.reshape(numbers, builder.shape(op.shape)), op.dtype.name)


@_emits(nn.SliceOp)
def _slice(builder: Builder, op: nn.SliceOp, x: Any) -> Any:
    return relax.op.strided_slice(x, **bounds) if (bounds := static_bounds(op)) else None


@_emits(nn.ConcatOp)
def _concat(builder: Builder, op: nn.ConcatOp, *parts: Any) -> Any:
    return relax.op.concat(list(parts), op.axis)


@_emits(nn.TakeOp)
def _take(builder: Builder, op: nn.TakeOp, x: Any, indices: Any) -> Any:
    return relax.op.take(x, relax.op.astype(indices, "int64"), op.axis, "clip" if op.mode == "clip" else "wrap")


@_emits(nn.GatherOp, nn.GatherNdOp, nn.ScatterNdOp)
def _index(builder: Builder, op: nn.GatherOp | nn.GatherNdOp | nn.ScatterNdOp, x: Any, indices: Any, *rest: Any) -> Any:
    if not has_plain_indices(op):
        return None
    indices = relax.op.astype(indices, "int64")
    if isinstance(op, nn.GatherOp):
        return relax.op.gather_elements(x, indices, op.axis)
    if isinstance(op, nn.GatherNdOp):
        return relax.op.gather_nd(x, indices, op.batch_axes)
    return relax.op.scatter_nd(x, indices, rest[0], op.combine.replace("replace", "update"))


@_emits(nn.ReduceOp)
def _reduce(builder: Builder, op: nn.ReduceOp, x: Any) -> Any:
    return _operator(op.kind)(x, list(op.axes), op.keepdims) if op.axes and sums_safely(op) else None


@_emits(nn.ArgReduceOp)
def _arg_reduce(builder: Builder, op: nn.ArgReduceOp, x: Any) -> Any:
    return None if op.last else _operator(f"arg{op.kind}")(x, op.axis, op.keepdims)


@_emits(nn.CumsumOp)
def _cumsum(builder: Builder, op: nn.CumsumOp, x: Any) -> Any:
    return relax.op.cumsum(x, op.axis)


@_emits(nn.ArgsortOp)
def _argsort(builder: Builder, op: nn.ArgsortOp, x: Any) -> Any:
    return relax.op.argsort(x, op.axis, op.descending, "int64")


def _accumulator(op: nn.TensorOp) -> str | None:
    return op.dtype.name if isinstance(op, quant.AccumulatingOp) else None


@_emits(nn.ConvOp, nn.ConvTransposeOp, quant.QConvOp, quant.QConvTransposeOp)
def _conv(builder: Builder, op: nn.ConvLikeOp, x: Any, weight: Any, *_: Any) -> Any:
    if (attributes := window(op)) is None or not is_plain(op) or getattr(op, "bias", None):
        return None
    name = f"nn.conv{info(op.input).rank - 2}d"
    if isinstance(op, nn.TransposedOp):
        grouped, axes, shape = inputs_first(op)
        weight = relax.op.reshape(
            relax.op.permute_dims(relax.op.reshape(weight, builder.shape(grouped)), axes), builder.shape(shape)
        )
        attributes |= {"output_padding": op.output_padding} if op.output_padding else {}
        name += "_transpose"
    return _operator(name)(x, weight, groups=op.groups, out_dtype=_accumulator(op), **attributes)


@_emits(nn.MatmulOp, quant.QMatmulOp)
def _matmul(builder: Builder, op: nn.MatmulLikeOp, lhs: Any, rhs: Any, *_: Any) -> Any:
    if not is_plain(op) or getattr(op, "bias", None):
        return None
    if op.transpose_rhs and (array := build.array_of(op.rhs)) is not None:
        rhs = relax.const(array.mT.copy(), array.dtype.name)
    elif op.transpose_rhs:
        rank = info(op.rhs).rank
        rhs = relax.op.permute_dims(rhs, [*range(rank - 2), rank - 1, rank - 2])
    return relax.op.matmul(lhs, rhs, _accumulator(op))


@_emits(nn.MaxPoolOp, nn.AvgPoolOp)
def _pool(builder: Builder, op: nn.PoolOp, x: Any) -> Any:
    if (attributes := pool_attributes(op)) is None:
        return None
    return _operator(f"{op.name}{len(op.kernel)}d")(x, **attributes)


@_emits(nn.AdaptivePoolOp)
def _adaptive_pool(builder: Builder, op: nn.AdaptivePoolOp, x: Any) -> Any:
    pool = _operator(name) if (name := adaptive_pool_name(op)) else None
    return pool(x, op.size) if pool and set(op.size) != {1} else None


@_emits(nn.ResizeOp)
def _resize(builder: Builder, op: nn.ResizeOp, x: Any) -> Any:
    attributes = resize_attributes(op)
    return relax.op.image.resize2d(x, builder.shape(op.shape[2:]), **attributes) if attributes else None
