"""Run convolutions and pools channels last, and keep the tensors between them that way.

conv(x)                     ->  to_first(conv(to_last(x)) {channels_last})
relu(to_first(y))           ->  to_first(relu(y))
to_last(to_first(y))        ->  y
group_norm(to_first(y))     ->  to_first((y - mean) * rsqrt(variance))
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ..dialects import graph, nn, quant
from ..dialects.base import Operand, TensorOp, as_value
from ..dialects.nn import build
from ..dialects.tensors import info

BY_AXIS = {nn.SliceOp: ("starts", "shape", "steps"), nn.ResizeOp: ("shape", "scales"), nn.PadOp: ("padding",)}
"""Ops whose parameters list a value for each axis, once or twice over."""


def transposed(value: SSAValue, axes: Sequence[int]) -> Operand:
    """`value`, given missing axes first. A transpose of a transpose is one or none, and of a constant, a constant."""
    shape = info(value).shape
    if not shape:
        return value
    shape = (1,) * (len(axes) - len(shape)) + shape
    if (array := build.array_of(value)) is not None:
        return array.reshape(shape).transpose(axes)  # pyright: ignore
    if isinstance(producer := value.owner, nn.TransposeOp) and len(producer.axes) == len(axes):
        return build.transpose(producer.input, [producer.axes[axis] for axis in axes])
    return build.transpose(build.reshape(value, shape), axes)


def on_channels_last(op: TensorOp, axes: list[int]) -> TensorOp | None:
    """`op` on operands that are transposed by `axes`, if it does the same in any layout."""
    changes: dict[str, Any] = {}
    moved = len(op.operands) if isinstance(op, nn.ElementwiseOp | nn.ConcatOp) else 1
    if isinstance(op, nn.ConcatOp | nn.ExponentialOp | nn.BatchNormOp | quant.QSoftmaxOp):
        changes["axis"] = axes.index(op.axis)
        moved = len(op.operands) if isinstance(op, quant.QSoftmaxOp) else moved
    elif isinstance(op, nn.ReduceOp | quant.QMeanOp):
        changes = {"axes": sorted(map(axes.index, op.axes)), "keepdims": True}
    elif type(op) in BY_AXIS:
        for name in BY_AXIS[type(op)]:
            values = getattr(op, name)
            changes[name] = [values[start + axis] for start in range(0, len(values), len(axes)) for axis in axes]
    elif not isinstance(op, nn.ElementwiseOp | quant.LookupOp):
        return None
    return op.rebuilt(*(transposed(value, axes) for value in op.operands[:moved]), *op.operands[moved:], **changes)


def group_norm(x: SSAValue, groups: int, epsilon: float) -> Operand:
    """A channels-last tensor, standardized in each group of its channels."""
    shape = info(x).shape

    def mean(values: Operand) -> SSAValue:
        # One axis at a time, so that sums stay short and threads can share the rows.
        for axis in reversed(range(1, len(shape) - 1)):
            values = build.reduce(values, "mean", [axis], keepdims=True)
        grouped = build.reshape(values, [shape[0], groups, -1])
        means = build.broadcast_to(build.reduce(grouped, "mean", [2], keepdims=True), info(grouped).shape)
        return build.reshape(means, build.shape_of(values))

    centre = mean(x)
    deviation = nn.SubOp(x, centre)
    factor = nn.RsqrtOp(nn.AddOp(mean(nn.MulOp(deviation, deviation)), build.like(epsilon, x)))
    return nn.MulOp(factor, nn.SubOp(x, centre))  # subtracting again is quicker than storing the deviation


def _behind_reshapes(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, nn.ReshapeOp):
        value = value.owner.input
    return value


def _as_group_norm(op: nn.LayerNormOp, source: SSAValue) -> Operand | None:
    """Frontends spell group and instance norms as a layer norm of [images, groups, all the rest]."""
    rows, tensor = info(op.operands[0]), info(source)
    if not (tensor.is_static and rows.rank == 3 and tensor.dtype == np.float32 and all(tensor.sizes)):
        return None
    (images, groups, _), (scale, bias) = rows.sizes, map(build.array_of, op.operands[1:])
    is_plain = scale is not None and bias is not None and (scale == 1).all() and not bias.any()
    if not is_plain or images != tensor.sizes[0] or tensor.sizes[1] % groups:
        return None
    return group_norm(as_value(transposed(source, _to_last(source))), groups, op.epsilon)


@dataclass(frozen=True)
class CpuChannelsLast(ModulePass):
    """Move the channels of convolutions and pools to the last axis, and sink the transposes that this takes."""

    name = "cpu-channels-last"
    PROMISE: ClassVar[str] = "float"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in graph.functions(op):
            # Only these are sunk: the model's own transposes may be what puts a row's elements together.
            restored: set[SSAValue] = set()
            for inner in [inner for inner in function.body.block.ops if isinstance(inner, TensorOp)]:
                if (moved := self._moved(inner, restored)) is not None:
                    first = build.move_axis(moved, -1, 1)
                    graph.replace(inner, build.reshape(first, info(inner.result).shape))
                    restored.add(first)
            graph.remove_dead_ops(function)

    @staticmethod
    def _moved(op: TensorOp, restored: set[SSAValue]) -> Operand | None:
        if isinstance(op, nn.SpatialOp):
            if op.channels_last:
                return None
            return op.rebuilt(transposed(op.input, _to_last(op.input)), *op.operands[1:], channels_last=True)
        if isinstance(op, nn.LayerNormOp | nn.ReshapeOp) and (source := _behind_reshapes(op.operands[0])) in restored:
            if isinstance(op, nn.LayerNormOp):
                return _as_group_norm(op, source)
            return transposed(source, _to_last(source)) if info(source) == info(op.result) else None
        sources = [value for value in op.operands if value in restored]
        if not sources or isinstance(op, nn.OpaqueOp):
            return None
        axes = _to_last(sources[0])
        if isinstance(op, nn.TransposeOp):
            graph.replace(op, transposed(op.input, op.axes))
            return None
        is_broadcast = isinstance(op, nn.ElementwiseOp) and info(op.result).rank != len(axes)
        if is_broadcast or (op.operands[0] not in restored and not isinstance(op, nn.ElementwiseOp | nn.ConcatOp)):
            return None
        return on_channels_last(op, axes)


def _to_last(value: SSAValue) -> list[int]:
    return [0, *range(2, info(value).rank), 1]
