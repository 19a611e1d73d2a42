"""The `nn` ops that Relay has, under its names."""

import numpy as np

from ...dialects import nn
from ...dialects.tensors import info
from ..expansion.layers import sums_safely
from ..expansion.movement import has_plain_indices
from ..tvm_forms import (
    NAMES,
    adaptive_pool_name,
    bitwise_name,
    is_static,
    pool_attributes,
    resize_attributes,
    static_bounds,
)
from .writer import Writer, emits


@emits(*NAMES)
def _same(writer: Writer, op: nn.TensorOp) -> str:
    return writer.call(NAMES[type(op)], *op.operands, **op.param_values())


@emits(nn.NotOp, nn.AndOp, nn.OrOp, nn.XorOp)
def _bitwise(writer: Writer, op: nn.TensorOp) -> str:
    return writer.call(bitwise_name(op), *op.operands)


@emits(nn.MathOp)
def _math(writer: Writer, op: nn.MathOp) -> str | None:
    return None if op.function in ("log1p", "expm1") else writer.call(op.function, op.input)


@emits(nn.RoundOp)
def _round(writer: Writer, op: nn.RoundOp) -> str | None:
    return writer.call("round", op.input) if op.ties == "away" else None


@emits(nn.ClipOp)
def _clip(writer: Writer, op: nn.ClipOp) -> str | None:
    low, high = map(float, op.bounds)
    return writer.call("clip", op.input, a_min=low, a_max=high) if max(-low, high) < 2**53 else None


@emits(nn.BatchNormOp)
def _batch_norm(writer: Writer, op: nn.BatchNormOp) -> str:
    return writer.call("nn.batch_norm", *op.operands, axis=op.axis, epsilon=op.epsilon) + ".0"


@emits(nn.ReshapeOp)
def _reshape(writer: Writer, op: nn.ReshapeOp) -> str:
    if is_static(op.shape):
        return writer.call("reshape", op.input, newshape=op.shape, **({"allowzero": True} if 0 in op.shape else {}))
    old = info(op.input).shape
    codes = [d if isinstance(d, int) else 0 if old[axis : axis + 1] == (d,) else -1 for axis, d in enumerate(op.shape)]
    if codes.count(-1) < 2:
        return writer.call("reshape", op.input, newshape=codes)
    return writer.call("dyn.reshape", op.input, writer.shape(op.shape), newshape=[])


@emits(nn.BroadcastOp)
def _broadcast(writer: Writer, op: nn.BroadcastOp) -> str:
    if is_static(op.shape):
        return writer.call("broadcast_to", op.input, shape=op.shape)
    return writer.call("dyn.broadcast_to", op.input, writer.shape(op.shape), shape=None)


@emits(nn.SizesOp)
def _sizes(writer: Writer, op: nn.SizesOp) -> str:
    sizes = writer.call("reshape", writer.shape(op.values), newshape=op.shape) if op.shape else writer.size(*op.values)
    return sizes if op.dtype == np.int64 else writer.call("cast", sizes, dtype=op.dtype)


@emits(nn.SliceOp)
def _slice(writer: Writer, op: nn.SliceOp) -> str | None:
    return writer.call("strided_slice", op.input, **bounds) if (bounds := static_bounds(op)) else None


@emits(nn.ConcatOp)
def _concat(writer: Writer, op: nn.ConcatOp) -> str:
    return writer.call("concatenate", tuple(op.inputs), axis=op.axis)


@emits(nn.PadOp)
def _pad(writer: Writer, op: nn.PadOp) -> str | None:
    if op.mode not in ("constant", "edge", "reflect") or not is_static(op.padding):
        return None
    widths = list(zip(op.padding, op.padding[info(op.input).rank :], strict=False))
    return writer.call("nn.pad", *op.operands, pad_width=widths, pad_mode=op.mode)


@emits(nn.TakeOp)
def _take(writer: Writer, op: nn.TakeOp) -> str:
    return writer.call("take", *op.operands, axis=op.axis, **({} if op.mode == "clip" else {"mode": "wrap"}))


@emits(nn.GatherOp)
def _gather(writer: Writer, op: nn.GatherOp) -> str | None:
    shapes = zip(info(op.input).shape, info(op.indices).shape, strict=True)
    is_whole = all(ours == theirs for axis, (ours, theirs) in enumerate(shapes) if axis != op.axis)
    return writer.call("gather", *op.operands, axis=op.axis) if is_whole and has_plain_indices(op) else None


@emits(nn.GatherNdOp, nn.ScatterNdOp)
def _at_coordinates(writer: Writer, op: nn.GatherNdOp | nn.ScatterNdOp) -> str | None:
    if not has_plain_indices(op):
        return None
    indices = info(op.indices)
    coordinates = writer.call("transpose", op.indices, axes=[indices.rank - 1, *range(indices.rank - 1)])
    if isinstance(op, nn.GatherNdOp):
        return writer.call("gather_nd", op.input, coordinates, batch_dims=op.batch_axes, index_rank=indices.shape[-1])
    mode = writer.metadata.append({"type_key": "runtime.String", "repr_str": op.combine.replace("replace", "update")})
    attributes = writer.metadata.reference("relay.attrs.ScatterNDAttrs", mode=mode)
    return writer.call("scatter_nd", op.input, coordinates, op.updates, attributes)


@emits(nn.ReduceOp)
def _reduce(writer: Writer, op: nn.ReduceOp) -> str | None:
    return writer.call(op.kind, op.input, axis=op.axes, keepdims=op.keepdims) if op.axes and sums_safely(op) else None


@emits(nn.ArgReduceOp)
def _arg_reduce(writer: Writer, op: nn.ArgReduceOp) -> str:
    indices = writer.call(f"arg{op.kind}", op.input, axis=[op.axis], keepdims=op.keepdims, select_last_index=op.last)
    return writer.call("cast", indices, dtype="int64")


@emits(nn.CumsumOp)
def _cumsum(writer: Writer, op: nn.CumsumOp) -> str:
    """TVM's parser knows this op's attributes only as an object."""
    metadata = writer.metadata
    fields = {
        "axis": metadata.integer(op.axis),
        "dtype": info(op.input).dtype,
        "exclusive": metadata.integer(0, "bool"),
    }
    return writer.call("cumsum", op.input, metadata.reference("relay.attrs.ScanopAttrs", **fields))


@emits(nn.ArgsortOp)
def _argsort(writer: Writer, op: nn.ArgsortOp) -> str:
    return writer.call("argsort", op.input, axis=op.axis, is_ascend=not op.descending, dtype="int64")


@emits(nn.MaxPoolOp, nn.AvgPoolOp)
def _pool(writer: Writer, op: nn.PoolOp) -> str | None:
    attributes = pool_attributes(op)
    return writer.call(f"{op.name}{len(op.kernel)}d", op.input, **attributes) if attributes else None


@emits(nn.AdaptivePoolOp)
def _adaptive_pool(writer: Writer, op: nn.AdaptivePoolOp) -> str | None:
    return writer.call(name, op.input, output_size=op.size) if (name := adaptive_pool_name(op)) else None


@emits(nn.ResizeOp)
def _resize(writer: Writer, op: nn.ResizeOp) -> str | None:
    if (attributes := resize_attributes(op)) is None:
        return None
    if is_static(size := op.shape[2:]):
        return writer.call("image.resize2d", op.input, size=size, roi=[0.0] * 4, **attributes)
    operands = op.input, writer.shape(size), np.zeros(4, np.float32)
    return writer.call("dyn.image.resize2d", *operands, size=[], roi=[], **attributes)
