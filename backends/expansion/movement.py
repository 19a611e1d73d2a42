"""Padding, slicing, indexing and resizing."""

from functools import reduce

import numpy as np

from ...dialects import nn
from ...dialects.dims import product
from ...dialects.nn import build
from ...dialects.tensors import info, replace_dim
from ..reference.windows import resize_taps
from .driver import expands
from .terms import Term


@expands(nn.PadOp)
def _pad(op: nn.PadOp, x: Term, value: Term) -> Term | None:
    for axis, widths in enumerate(zip(op.padding, op.padding[len(x.shape) :], strict=False)):
        if widths == (0, 0):
            continue
        if op.mode == "constant":
            before, after = (
                [build.broadcast_to(value.value, replace_dim(x.shape, axis, w))] * (w != 0) for w in widths
            )
            x = Term(build.concat([*before, x.value, *after], axis))
        elif all(isinstance(size, int) for size in (x.shape[axis], *widths)):
            x = x.apply(nn.TakeOp, np.pad(np.arange(x.shape[axis]), widths, op.mode), axis=axis, mode="clip")  # pyright: ignore
        else:
            return None
    return x


@expands(nn.SliceOp)
def _slice(op: nn.SliceOp, x: Term) -> Term:
    for axis in op.changed_axes:
        indices = Term(nn.IotaOp(shape=[op.shape[axis]])) * op.all_steps[axis] + op.starts[axis]
        x = x.apply(nn.TakeOp, indices, axis=axis, mode="clip")
    return x


@expands(nn.IotaOp)
def _iota(op: nn.IotaOp) -> Term:
    ones = Term(build.broadcast_to(np.int64(1), [product(op.shape)]))
    return (ones.apply(nn.CumsumOp, axis=0) - 1).apply(build.reshape, op.shape).cast(op.dtype)


def has_plain_indices(op: nn.GatherOp | nn.GatherNdOp | nn.ScatterNdOp) -> bool:
    """Whether no index counts from the end, which other runtimes would read outside the tensor."""
    array = build.array_of(op.indices)
    return isinstance(op.indices.owner, nn.ModOp) or (array is not None and bool((array >= 0).all()))


@expands(nn.GatherOp, nn.GatherNdOp, nn.ScatterNdOp)
def _index(op: nn.GatherOp | nn.GatherNdOp | nn.ScatterNdOp, x: Term, indices: Term, *rest: Term) -> Term | None:
    if has_plain_indices(op):
        return None
    first = op.axis if isinstance(op, nn.GatherOp) else getattr(op, "batch_axes", 0)
    sizes = x.shape[first:][: 1 if isinstance(op, nn.GatherOp) else info(op.indices).sizes[-1]]
    wrapped = indices.cast(np.int64) % Term(nn.SizesOp(values=sizes, shape=[len(sizes)]))
    return Term(op.rebuilt(x.value, wrapped.value, *(operand.value for operand in rest)))


@expands(nn.ResizeOp)
def _resize(op: nn.ResizeOp, x: Term) -> Term | None:
    dtype, rank = x.dtype, len(x.shape)
    for axis, (old, new) in enumerate(zip(x.shape, op.shape, strict=True)):
        if old != new and not (isinstance(old, int) and isinstance(new, int)):
            return None
        if (taps := resize_taps(op, axis)) is None:
            continue
        picked = [x.apply(nn.TakeOp, index, axis=axis, mode="clip") for index in taps[0]]
        weights = taps[1].reshape(len(picked), -1, *[1] * (rank - 1 - axis))
        mixed = (
            part.cast(dtype if dtype.kind == "f" else np.float64) * w for part, w in zip(picked, weights, strict=True)
        )
        x = picked[0] if op.mode == "nearest" else reduce(Term.__add__, mixed)
    return x.cast(dtype)
