"""Pools."""

from typing import Any

import numpy as np

from ...dialects import nn
from ...dialects.dims import Expr, ceil_div
from ...dialects.tensors import info
from .builder import Builder, Emitter
from .layers import has_dynamic_padding, window_attributes


def pool_window(op: nn.PoolOp) -> dict[str, Any] | None:
    """None unless the overhang is that of ONNX's ceil mode, and the padding is narrower than the kernel."""
    if op.channels_last or has_dynamic_padding(op):
        return None
    window, sizes = op.window(op.kernel), (info(value).shape[2:] for value in (op.input, op.result))
    for axis, size, count in zip(window, *sizes, strict=True):
        rounded_up = ceil_div(size + axis.before + axis.after - axis.span, axis.stride) + 1
        is_ceil = count == rounded_up and axis.span - axis.after >= axis.stride
        if max(axis.before, axis.after) >= axis.kernel or (op.overhang and not is_ceil):
            return None
    return window_attributes(op) | {"kernel_shape": op.kernel, "ceil_mode": 1 if op.overhang else None}


def _pool(b: Builder, op: nn.PoolOp) -> str | None:
    dtype, is_max = info(op.result).dtype, isinstance(op, nn.MaxPoolOp)
    if op.channels_last:
        return None
    window, counts_padding = pool_window(op), getattr(op, "count_padding", False)
    if window is None or (dtype.kind != "f" and not (is_max and dtype.itemsize == 1)):
        return _pool_in_doubles(b, op) if not op.overhang else None
    if is_max:
        return b.node("MaxPool", op.input, **window)
    return (
        None
        if counts_padding and op.overhang
        else b.node("AveragePool", op.input, count_include_pad=int(counts_padding), **window)
    )


def _pool_in_doubles(b: Builder, op: nn.PoolOp) -> str:
    """Any pool without an overhang, one slice for each place in the kernel."""
    window, dtype = op.window(op.kernel), info(op.result).dtype
    widths = b.sizes([0, 0, *(axis.before for axis in window), 0, 0, *(axis.after for axis in window)])

    def pooled(x: str, combine: str, border: float) -> str:
        x = b.node("Pad", x, widths, np.float64(border))
        for index, (axis, count) in enumerate(zip(window, info(op.result).shape[2:], strict=True), 2):
            starts = range(0, axis.span, axis.dilation)
            bounds = ([start, start + (count - 1) * axis.stride + 1, index, axis.stride] for start in starts)
            x = b.node(combine, *(b.node("Slice", x, *(b.sizes([n]) for n in bound)) for bound in bounds))
        return x

    x = b.cast(op.input, np.float64)
    if isinstance(op, nn.MaxPoolOp):
        return b.cast(pooled(x, "Max", -np.inf if dtype.kind == "f" else np.iinfo(dtype).min), dtype)
    ones = b.node("Expand", np.float64(1), b.sizes([1, 1, *info(op.input).shape[2:]]))
    counts = b.node("Max", pooled(ones, "Sum", getattr(op, "count_padding", False)), np.float64(1))
    return b.cast(b.node("Div", pooled(x, "Sum", 0), counts), dtype)


def _adaptive_pool(b: Builder, op: nn.AdaptivePoolOp) -> str | None:
    shape, dtype = info(op.input)
    if op.channels_last or (set(op.size) == {1} and dtype.kind != "f"):
        return None
    if set(op.size) == {1}:
        return b.node("GlobalAveragePool" if op.kind == "avg" else "GlobalMaxPool", op.input)
    if op.kind == "max" or any(isinstance(size, Expr) for size in (*shape[2:], *op.size)):
        return None
    # Each axis is summed by a matrix of ones and zeros.
    working, counts = dtype if dtype.kind == "f" else np.dtype(np.float64), np.ones(())
    x = b.cast(op.input, working)
    for size, parts in zip(info(op.input).sizes[2:], info(op.result).sizes[2:], strict=True):
        cells, places = np.arange(parts), np.arange(size)[:, None]
        covers = (places >= cells * size // parts) & (places < -(-(cells + 1) * size // parts))
        x = b.node("MatMul", b.node("Transpose", x, perm=[0, 1, *range(3, len(shape)), 2]), covers.astype(working))
        counts = np.multiply.outer(counts, covers.sum(0))
    return b.cast(b.node("Div", x, counts.astype(working)), dtype)


EMITTERS: dict[type, Emitter] = {nn.MaxPoolOp: _pool, nn.AvgPoolOp: _pool, nn.AdaptivePoolOp: _adaptive_pool}
