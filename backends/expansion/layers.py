"""Convolutions, matrix products, pools and reductions."""

import math
from typing import Any

import numpy as np

from ...dialects import nn, quant
from ...dialects.dims import product
from ...dialects.nn import build
from ...dialects.tensors import broadcast, info
from ..reference.windows import window_counts
from .driver import Inexpressible, expands
from .integers import centred
from .terms import Term


def is_plain(op: nn.ConvLikeOp | nn.MatmulLikeOp) -> bool:
    """Whether a layer has channels first, no zero point, and operands of one type."""
    zero_point = getattr(op, "zero_point", None)
    is_alike = info(op.operands[0]).dtype == info(op.operands[1]).dtype
    return is_alike and not getattr(op, "channels_last", False) and (zero_point is None or Term(zero_point).is_zero)


def _like(op: Any, *operands: Term | None, **changes: Any) -> Term:
    return Term(op.rebuilt(*(operand and operand.value for operand in operands), **changes))


def _channels_first(op: nn.SpatialOp, x: Term, *rest: Term) -> Term:
    return _like(op, x.apply(build.move_axis, -1, 1), *rest, channels_last=False).apply(build.move_axis, 1, -1)


def _widened(x: Term, weight: Term, zero_point: Term) -> tuple[Term, Term, Term]:
    zeros = zero_point.array
    is_narrow = max(x.dtype.itemsize, weight.dtype.itemsize) == 1 and zeros is not None and np.abs(zeros).max() < 2**14
    dtype = np.int16 if is_narrow else np.promote_types(np.promote_types(x.dtype, weight.dtype), np.int32)
    return centred(x, zero_point, dtype), weight.cast(dtype), Term(np.int32(0))


@expands(nn.ConvOp, nn.ConvTransposeOp, quant.QConvOp, quant.QConvTransposeOp)
def _conv(op: nn.ConvLikeOp, x: Term, weight: Term, *rest: Term) -> Term | None:
    rank = len(x.shape)
    if op.channels_last:
        return _channels_first(op, x, weight, *rest)
    if isinstance(op, quant.IntegerConvOp) and not is_plain(op):
        return _like(op, *_widened(x, weight, rest[0].apply(build.along, 1, rank)), *rest[1:])
    if getattr(op, "bias", None):
        return _like(op, x, weight, *rest[:-1]) + rest[-1].apply(build.along, 1, rank)
    if not isinstance(op, nn.TransposedOp) and not all(isinstance(width, int) for width in op.padding):
        widths = [0, 0, *op.padding[: rank - 2], 0, 0, *op.padding[rank - 2 :]]
        return _like(op, x.apply(nn.PadOp, x.like(0), padding=widths), weight, *rest, padding=())
    return None


@expands(nn.MatmulOp, quant.QMatmulOp)
def _matmul(op: nn.MatmulLikeOp, lhs: Term, rhs: Term, *rest: Term) -> Term | None:
    """The simplest forms have a transposed rhs, and either no batch axis or one that both sides share."""
    shape, is_linear = info(op.result).shape, len(rhs.shape) == 2
    has_one_zero_point = not isinstance(op, quant.QMatmulOp) or not rest[0].shape
    if is_linear and len(lhs.shape) > 2 and has_one_zero_point:
        rows = lhs.apply(build.reshape, [product(lhs.shape[:-1]), lhs.shape[-1]])
        return _like(op, rows, rhs, *rest).apply(build.reshape, shape)
    if not op.transpose_rhs:
        return _like(op, lhs, rhs.apply(build.move_axis, -1, -2), *rest, transpose_rhs=True)
    if not is_plain(op) or not has_one_zero_point:
        return _like(op, *_widened(lhs, rhs, rest[0]), *rest[1:])
    if getattr(op, "bias", None):
        return _like(op, lhs, rhs, *rest[:-1]) + rest[-1]
    if is_linear or (len(shape) == 3 and lhs.shape[:-2] == rhs.shape[:-2]):
        return None
    batch = broadcast(lhs.shape[:-2], rhs.shape[:-2])
    spread = (side.apply(build.broadcast_to, (*batch, *side.shape[-2:])) for side in (lhs, rhs))
    stacks = (side.apply(build.reshape, [product(batch), *side.shape[-2:]]) for side in spread)
    return _like(op, *stacks, *rest).apply(build.reshape, shape)


def sums_safely(op: nn.TensorOp) -> bool:
    """Other runtimes sum in the input's own type, in which a mean of narrow integers would wrap."""
    dtype = info(op.result).dtype
    is_mean = isinstance(op, nn.AvgPoolOp) or getattr(op, "kind", None) in ("avg", "mean")
    return dtype.kind != "b" and (not is_mean or dtype.itemsize >= 4)


def _in_wider_type(op: nn.TensorOp, x: Term) -> Term:
    return _like(op, x.cast(np.float32 if x.dtype.kind == "f" else np.int32)).cast(x.dtype)


def _padding_with_overhang(op: nn.PoolOp) -> list[Any]:
    window, overhang = op.window(op.kernel), op.overhang or (0,) * len(op.kernel)
    return [axis.before for axis in window] + [axis.after + more for axis, more in zip(window, overhang, strict=True)]


@expands(nn.MaxPoolOp, nn.AvgPoolOp)
def _pool(op: nn.PoolOp, x: Term) -> Term | None:
    rank = len(op.kernel)
    if op.channels_last:
        return _channels_first(op, x)
    if not sums_safely(op):
        return _in_wider_type(op, x)
    if not op.overhang:
        return None
    if not getattr(op, "count_padding", False):
        return _like(op, x, padding=_padding_with_overhang(op), overhang=())
    if op.padding:
        x = x.apply(nn.PadOp, x.like(0), padding=[0, 0, *op.padding[:rank], 0, 0, *op.padding[rank:]])
    return _like(op, x, padding=(), count_padding=False)


@expands(nn.AdaptivePoolOp)
def _adaptive_pool(op: nn.AdaptivePoolOp, x: Term) -> Term | None:
    if op.channels_last:
        return _channels_first(op, x)
    if not sums_safely(op):
        return _in_wider_type(op, x)
    if set(op.size) == {1}:
        return x.reduce("mean" if op.kind == "avg" else "max", *range(2, len(x.shape)))
    if op.kind == "avg" or not all(isinstance(size, int) for size in (*op.size, *x.shape[2:])):
        return None
    for axis, count in enumerate(info(op.result).sizes[2:], 2):
        spans = [(i * x.shape[axis] // count, -(-(i + 1) * x.shape[axis] // count)) for i in range(count)]
        parts = [x.apply(build.narrow, axis, start, end - start).reduce("max", axis).value for start, end in spans]
        x = Term(build.concat(parts, axis))
    return x


@expands(nn.ReduceOp)
def _reduce(op: nn.ReduceOp, x: Term) -> Term | None:
    return x if not op.axes else None if sums_safely(op) else _in_wider_type(op, x)


@expands(nn.ArgReduceOp)
def _arg_reduce(op: nn.ArgReduceOp, x: Term) -> Term | None:
    if not op.last:
        return None
    from_end = _like(op, x.apply(build.slice_axis, op.axis, None, None, -1), last=False)
    return from_end.like(x.shape[op.axis] - 1) - from_end


def _averaged(op: quant.AveragingOp, sums: Term, count: Any) -> Term:
    input_scale, options = Term(op.input_scale), ("dtype", "min", "max", "arithmetic", "ties")
    mappings = input_scale / count, np.int32(0), op.scale, op.zero_point
    return sums.apply(quant.RequantizeOp, *mappings, **{name: getattr(op, name) for name in options})


@expands(quant.QMeanOp)
def _qmean(op: quant.QMeanOp, x: Term, _: Term, input_zero: Term, *__: Term) -> Term:
    count = product(x.shape[axis] for axis in op.axes)
    is_short = isinstance(count, int) and count * 256**x.dtype.itemsize < 2**31
    steps = centred(x, input_zero, np.int32 if is_short else np.int64)
    return _averaged(op, steps.reduce("sum", *op.axes, keepdims=op.keepdims), count)


@expands(quant.QAvgPoolOp)
def _qavg_pool(op: quant.QAvgPoolOp, x: Term, _: Term, input_zero: Term, *__: Term) -> Term:
    """The mean of n times each element is their sum."""
    area, padding = math.prod(op.kernel), _padding_with_overhang(op)
    is_even = not op.overhang and (op.count_padding or not any(padding))
    if not is_even and not all(isinstance(size, int) for size in op.split(x.shape)[2]):
        raise Inexpressible("fix the sizes of the inputs with --shape")
    steps = centred(x, input_zero, np.int32 if area**2 * 256**x.dtype.itemsize < 2**31 else np.int64) * area
    window = {name: getattr(op, name) for name in ("kernel", "strides", "dilations", "channels_last")}
    sums = steps.apply(nn.AvgPoolOp, padding=padding, count_padding=True, **window)
    return _averaged(op, sums, area if is_even else window_counts(op, op.count_padding))
