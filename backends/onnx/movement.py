"""Ops that make or move elements."""

import numpy as np

from ...dialects import nn
from ...dialects.dims import Expr, product
from ...dialects.nn import build
from ...dialects.tensors import info
from .builder import Builder, Emitter, Input
from .elementwise import widened


def _iota(b: Builder, op: nn.IotaOp) -> str:
    counted = b.node("Range", np.int64(0), b.reshape(b.sizes([product(op.shape)]), []), np.int64(1))
    return b.cast(b.reshape(counted, op.shape), op.dtype)


def _slice(b: Builder, op: nn.SliceOp) -> str | None:
    if not (axes := op.changed_axes) or 0 in op.shape:
        return b.node("Identity", op.input) if not axes else None
    starts, steps = [op.starts[axis] for axis in axes], [op.all_steps[axis] for axis in axes]
    lasts = [start + (op.shape[axis] - 1) * step for axis, start, step in zip(axes, starts, steps, strict=True)]
    # Going backward, the end is counted from the axis's own end, since it may lie before element 0.
    sizes = (info(op.input).shape[axis] for axis in axes)
    ends = [last + 1 if step > 0 else last - 1 - size for last, step, size in zip(lasts, steps, sizes, strict=True)]
    return b.node("Slice", op.input, *map(b.sizes, (starts, ends, axes, steps)))


def _pad(b: Builder, op: nn.PadOp) -> str | None:
    sizes = info(op.input).shape * 2
    is_wide = any(
        isinstance(gap := size - width, int) and gap < 1 for size, width in zip(sizes, op.padding, strict=True)
    )
    if op.mode == "symmetric" or not sizes or (is_wide and op.mode in ("reflect", "wrap")):
        return None

    def pad(x: Input, value: Input) -> str:
        return b.node("Pad", x, b.sizes(op.padding), value, mode=op.mode)

    return pad(op.input, op.value) if info(op.input).dtype.itemsize == 1 else widened(b, op, pad)


def _take(b: Builder, op: nn.TakeOp) -> str:
    size, array = info(op.input).shape[op.axis], build.array_of(op.indices)
    indices = b.cast(op.indices, np.int64)
    is_inside = array is not None and isinstance(size, int) and ((array >= 0) & (array < size)).all()
    if op.mode == "wrap" and not is_inside:
        indices = b.node("Mod", indices, b.reshape(b.sizes([size]), []))
    elif op.mode == "clip" and not is_inside:
        indices = b.node("Clip", indices, np.int64(0), b.reshape(b.sizes([size - 1]), []))
    return b.node("Gather", op.input, indices, axis=op.axis)


def _scatter(b: Builder, op: nn.ScatterNdOp) -> str:
    places = info(op.indices).shape
    shape = places[:-1] + info(op.input).shape[info(op.indices).sizes[-1] :]
    updates = op.updates if info(op.updates).shape == shape else b.node("Expand", op.updates, b.sizes(shape))
    reduction = None if op.combine == "replace" else op.combine
    return b.node("ScatterND", op.input, b.cast(op.indices, np.int64), updates, reduction=reduction)


def _resize(b: Builder, op: nn.ResizeOp) -> str | None:
    """Runtimes find coordinates in float32, and so may round to another pixel unless the ratios are whole."""
    old, dtype = info(op.input)
    ratios = [new // size for new, size in zip(op.shape, old, strict=True)]
    is_whole = all(isinstance(r, int) and r * size == new for r, size, new in zip(ratios, old, op.shape, strict=True))
    is_image = len(old) == 4 and old[:2] == op.shape[:2]
    is_dynamic = any(size != new and isinstance(size * new, Expr) for size, new in zip(old, op.shape, strict=True))
    is_exact = (
        is_whole and op.coordinates != "align_corners" if op.mode == "nearest" else is_image and dtype.kind == "f"
    )
    if (
        op.coordinates == "tf_half_pixel_for_nn"
        or op.nearest == "round_even"
        or not (is_dynamic or (is_exact and not op.scales))
    ):
        return None
    scales = op.scales or (ratios if is_whole else None)
    target = (None, b.sizes(op.shape)) if scales is None else (np.array(scales, np.float32),)
    options = {"cubic_coeff_a": op.cubic_alpha, "exclude_outside": op.exclude_outside} if op.mode == "cubic" else {}
    options |= {"nearest_mode": op.nearest} if op.mode == "nearest" else {}
    return b.node(
        "Resize", op.input, None, *target, mode=op.mode, coordinate_transformation_mode=op.coordinates, **options
    )


EMITTERS: dict[type, Emitter] = {
    nn.SizesOp: lambda b, op: b.cast(b.reshape(b.sizes(op.values), op.shape), op.dtype),
    nn.IotaOp: _iota,
    nn.ReshapeOp: lambda b, op: b.reshape(op.input, op.shape),
    nn.TransposeOp: lambda b, op: b.node("Transpose", op.input, perm=op.axes),
    nn.BroadcastOp: lambda b, op: b.node("Expand", op.input, b.sizes(op.shape)),
    nn.ConcatOp: lambda b, op: b.node("Concat", *op.inputs, axis=op.axis),
    nn.GatherOp: lambda b, op: b.node("GatherElements", op.input, b.cast(op.indices, np.int64), axis=op.axis),
    nn.GatherNdOp: lambda b, op: b.node("GatherND", op.input, b.cast(op.indices, np.int64), batch_dims=op.batch_axes),
    nn.SliceOp: _slice,
    nn.PadOp: _pad,
    nn.TakeOp: _take,
    nn.ScatterNdOp: _scatter,
    nn.ResizeOp: _resize,
}
