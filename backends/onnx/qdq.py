"""Quantized ops as QDQ groups: a float op between DequantizeLinear and QuantizeLinear.

    requantize(qconv(x, w), s)  ->  QuantizeLinear(Conv(DequantizeLinear(x, sx), DequantizeLinear(w, s / sx)))

A layer's accumulator is no tensor in this form, so a layer is a group only if all that reads it does so at one scale.
"""

from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, nn, quant
from ...dialects.names import name_of
from ...dialects.nn import build
from ...dialects.tensors import Array, DType, info
from . import pools
from .builder import Builder, Input
from .layers import conv, has_conv_form, padded

SAFE_WEIGHT = 64
"""x86 without VNNI adds two products of uint8 and int8 in a saturating int16, which holds 2 * 255 * 64.

Greater weights are written as uint8, which runtimes widen first, as they do for all depthwise convolutions.
"""

_MOVES = (nn.MaxPoolOp, nn.ReshapeOp, nn.TransposeOp, nn.SliceOp, nn.ConcatOp, nn.PadOp, nn.ResizeOp)


class Grid(NamedTuple):
    """A scale and a zero point, as scalars or as vectors along `axis`."""

    scale: Array
    zero_point: Array
    axis: int | None = None


def _grid(scale: SSAValue, zero_point: SSAValue, dtype: DType, rank: int) -> Grid | None:
    """None unless QuantizeLinear and DequantizeLinear can take them."""
    scales, zeros = build.array_of(scale), build.array_of(zero_point)
    if scales is None or zeros is None or not (np.isfinite(scales) & (scales > 0)).all():
        return None
    if (zeros.astype(dtype) != zeros).any() or (dtype.itemsize > 2 and (dtype != np.int32 or zeros.any())):
        return None
    scales, zeros = np.broadcast_arrays(scales, zeros.astype(dtype))
    axes = [axis for axis, size in enumerate(scales.shape, rank - scales.ndim) if size != 1]
    if len(axes) > 1:
        return None
    return Grid(scales.ravel(), zeros.ravel(), axes[0]) if axes else Grid(scales.reshape(()), zeros.reshape(()))


def _group_of(op: Operation) -> tuple[list[tuple[SSAValue, Grid]], Grid | None] | None:
    """The integers that an op reads with their grids, and its result's grid, if it is a group."""
    rank, target = info(op.results[0]).rank, None
    if not isinstance(op, quant.DequantizeOp):
        if not isinstance(op, quant.RequantizeOp | quant.QAddOp | quant.AveragingOp):
            return None
        target = _grid(op.scale, op.zero_point, op.dtype, rank)
        if (op.arithmetic, op.ties) != ("float32", "even") or not target or op.dtype.itemsize > 2:
            return None
    sources = []
    for first in (0, 3) if isinstance(op, quant.QAddOp) else (0,):
        x, scale, zero_point = op.operands[first : first + 3]
        grid = _grid(scale, zero_point, info(x).dtype, info(x).rank)
        if not grid or max(info(scale).rank, info(zero_point).rank) > info(x).rank:
            return None
        if grid.axis is not None and grid.scale.size != info(x).shape[grid.axis]:
            return None
        sources.append((x, grid))
    return sources, target


class Groups:
    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.grids: dict[SSAValue, Grid] = {}
        """The scalar grid that each integer tensor was quantized to."""
        self.sums: set[SSAValue] = set()
        """The accumulators whose tensors hold their real values."""

    def emit(self, op: Any) -> str | None:
        if isinstance(op, quant.QuantizeOp):
            return self._quantize(op)
        if isinstance(op, quant.IntegerConvOp | quant.QMatmulOp):
            return self._layer(op)
        if isinstance(op, _MOVES):
            return self._move(op)
        if op.dialect_name() != "quant" or not (group := _group_of(op)):
            return None
        sources, target = group
        if isinstance(op, quant.QAvgPoolOp) and (not pools.pool_window(op) or (op.overhang and op.count_padding)):
            return None
        real = self._compute(op, [self._real(*source) for source in sources])
        return self._stored(op, real, target) if target else real

    def _compute(self, op: Operation, reals: list[str]) -> str:
        if isinstance(op, quant.QAddOp):
            return self.b.node("Add", *reals)
        if isinstance(op, quant.QAvgPoolOp):
            window = pools.pool_window(op) or {}
            return self.b.node("AveragePool", *reals, count_include_pad=int(op.count_padding), **window)
        if not isinstance(op, quant.QMeanOp) or not op.axes:
            return reals[0]
        if op.axes != tuple(range(2, info(op.input).rank)):
            return self.b.node("ReduceMean", *reals, self.b.sizes(op.axes), keepdims=int(op.keepdims))
        means = self.b.node("GlobalAveragePool", *reals)
        return means if op.keepdims else self.b.node("Flatten", means)

    def _linear(self, type: str, x: Input, grid: Grid) -> str:
        return self.b.node(type, x, grid.scale, grid.zero_point, axis=grid.axis)

    def _real(self, x: SSAValue | str, grid: Grid) -> str:
        return self.b.tensor(x) if x in self.sums else self._linear("DequantizeLinear", x, grid)

    def _stored(self, op: quant.SaturatingOp, real: Input, grid: Grid) -> str:
        stored, whole = self._linear("QuantizeLinear", real, grid), np.iinfo(op.dtype)
        if grid.axis is None:
            self.grids[op.result] = grid
        if op.bounds == (whole.min, whole.max):
            return stored
        if op.dtype.itemsize == 1:
            return self.b.node("Clip", stored, *map(op.dtype.type, op.bounds))
        return self.b.cast(self.b.node("Clip", self.b.cast(stored, np.int32), *map(np.int32, op.bounds)), op.dtype)

    def _quantize(self, op: quant.QuantizeOp) -> str | None:
        grid = _grid(op.scale, op.zero_point, op.dtype, info(op.input).rank)
        if not grid or op.ties != "even" or op.reciprocal or op.dtype.itemsize > 2:
            return None
        return self._stored(op, self.b.cast(op.input, np.float32), grid)

    def _move(self, op: Any) -> str | None:
        """Max pools and views get a group too, since some runtimes take integers nowhere else."""
        grids = [self.grids.get(x) for x in (op.inputs if isinstance(op, nn.ConcatOp) else [op.input])]
        interpolates = isinstance(op, nn.ResizeOp) and op.mode != "nearest"
        if interpolates or not (grid := grids[0]) or any(other != grid for other in grids):
            return None
        self.grids[op.result] = grid
        if isinstance(op, nn.MaxPoolOp) and (window := pools.pool_window(op)):
            moved = self.b.node("MaxPool", self._real(op.input, grid), **window)
        elif isinstance(op, nn.ReshapeOp):
            moved = self.b.reshape(self._real(op.input, grid), op.shape)
        elif isinstance(op, nn.TransposeOp):
            moved = self.b.node("Transpose", self._real(op.input, grid), perm=op.axes)
        else:
            return None
        return self._linear("QuantizeLinear", moved, grid)

    def _accumulator_scale(self, op: Any, axis: int) -> Array | None:
        groups = [
            None if isinstance(user, quant.AveragingOp) or not user.results else _group_of(user)
            for user in graph.users(op.result)
        ]
        grids = [grid for group in groups if group for x, grid in group[0] if x is op.result]
        if not all(groups) or len(grids) != len(list(op.result.uses)):
            return None
        agree = all(grid.axis in (None, axis) and np.array_equal(grid.scale, grids[0].scale) for grid in grids)
        return grids[0].scale if agree else None

    def _layer(self, op: Any) -> str | None:
        x, is_conv = op.operands[0], isinstance(op, nn.ConvLikeOp)
        if not _is_plain(op) or (scale := self._accumulator_scale(op, 1 if is_conv else info(x).rank - 1)) is None:
            return None
        self.sums.add(op.result)
        # Any input scale gives the same product, but its own lets a runtime keep the tensor as it is.
        input_scale = self.grids[x].scale if x in self.grids else np.ones((), np.float32)
        weight_scale, axis = np.asarray(scale / input_scale), 0 if scale.ndim else None
        zero = np.asarray(build.array_of(op.zero_point), info(x).dtype).reshape(())
        weights, offset = _written_weights(op)
        weight_grid = Grid(weight_scale, np.full(scale.shape, offset, weights.dtype), axis)
        bias_grid = Grid(np.asarray(input_scale * weight_scale), np.zeros(scale.shape, np.int32), axis)
        is_stack = not is_conv and info(x).rank > 2
        rows = padded(self.b, op, zero) if is_conv else self.b.reshape(x, [-1, weights.shape[1]]) if is_stack else x
        inputs = (
            self._real(rows, Grid(input_scale, zero)),
            self._real(self.b.weight(weights, name_of(op.operands[1])), weight_grid),
            op.bias and self._real(op.bias, bias_grid),
        )
        real = conv(self.b, op, *inputs) if is_conv else self.b.node("Gemm", *inputs, transB=1)
        return self.b.reshape(real, info(op.result).shape) if is_stack else real


def _is_plain(op: Any) -> bool:
    """Whether a layer has operands of 8 or 16 bits, a constant weight and bias, and one zero point."""
    x, weight, zero = info(op.operands[0]), build.array_of(op.operands[1]), build.array_of(op.zero_point)
    if weight is None or zero is None or (op.bias and build.array_of(op.bias) is None):
        return False
    is_narrow = op.dtype == np.int32 and max(x.dtype.itemsize, weight.itemsize) <= 2
    has_form = has_conv_form(op) if isinstance(op, nn.ConvLikeOp) else weight.ndim == 2
    return is_narrow and has_form and zero.size == 1 and bool(zero.astype(x.dtype) == zero)


def _written_weights(op: Any) -> tuple[Array, int]:
    """The weights with the outputs first, and their zero point."""
    weights, is_conv = np.asarray(build.array_of(op.operands[1])), isinstance(op, nn.ConvLikeOp)
    weights = weights if is_conv or op.transpose_rhs else weights.T
    is_depthwise = is_conv and op.groups > 1 and weights.shape[:2] == (op.groups, 1)
    is_small = weights.min(initial=0) >= -SAFE_WEIGHT and weights.max(initial=0) <= SAFE_WEIGHT
    return (weights, 0) if weights.dtype != np.int8 or is_depthwise or is_small else (weights.view(np.uint8) ^ 128, 128)
