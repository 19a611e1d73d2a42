"""What statistics need to know of a float graph: a key for each tensor, its channel axis, and its padding."""

import math
import zlib
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ....dialects import nn
from ....dialects.tensors import info
from ..marks import MARKS, tensor_ops, unmarked
from ..weights import channel_axis, weight_simulation
from .covariance import MOST_ENTRIES, part_length


def tensor_keys(function: FuncOp) -> dict[SSAValue, str]:
    """Each computed tensor's place in the float graph. Marks, weights and scales take no place."""
    ops = [op for op in tensor_ops(function) if not isinstance(op, (nn.ConstantOp, *MARKS))]
    values = [*function.args, *(op.result for op in ops if not weight_simulation(op.result))]
    return {value: str(index) for index, value in enumerate(values)}


def fingerprint(function: FuncOp) -> str:
    """The ops, then a slash, then the constants."""
    structure = weights = 0
    for value in tensor_keys(function):
        structure = zlib.crc32(f"{getattr(value.owner, 'name', '')} {info(value)}".encode(), structure)
        for operand in getattr(value.owner, "operands", ()):
            if isinstance(source := unmarked(operand).owner, nn.ConstantOp):
                weights = zlib.crc32(source.array.flat[:: source.array.size // 1021 + 1].tobytes(), weights)
    return f"{structure:08x}/{weights:08x}"


def channel_axes(function: FuncOp) -> dict[SSAValue, int]:
    """Where the op that reads a tensor has its channels, or else where the op that made it does."""
    axes: dict[SSAValue, int] = {}
    for value in tensor_keys(function):
        op: Any = value.owner
        rank = info(value).rank
        axes[value] = rank - 1
        if isinstance(op, nn.SpatialOp):
            axes[value] = channel_axis(op)
        elif isinstance(op, nn.ElementwiseOp | nn.ConcatOp | nn.PadOp | nn.ResizeOp):
            sources = [unmarked(x) for x in op.operands if info(x).rank == rank]
            axes[value] = next((axes[source] for source in sources if source in axes), rank - 1)
    for op in tensor_ops(function):
        if isinstance(op, nn.SpatialOp | nn.MatmulOp | nn.AttentionOp):
            for operand in op.operands[: 3 if isinstance(op, nn.AttentionOp) else 1]:
                axes[unmarked(operand)] = channel_axis(op)
    return axes


def padding_masks(function: FuncOp) -> dict[SSAValue, SSAValue]:
    """For each [batch, tokens, channels] tensor, the mask of the nearest self-attention, if that is as long."""
    masks: dict[SSAValue, SSAValue] = {}
    ops = tensor_ops(function)
    attentions = [op for op in ops if isinstance(op, nn.AttentionOp) and _source(op.query) is _source(op.key)]
    own, nearest = set(attentions), next(iter(attentions), None)
    for op in ops:
        nearest = op if op in own else nearest
        if isinstance(nearest, nn.AttentionOp) and nearest.mask:
            tokens = info(nearest.key).shape[:2]
            if info(op.result).shape[:-1] == tokens and info(nearest.mask).shape[-1:] == tokens[1:]:
                masks[op.result] = unmarked(nearest.mask)
    return masks


def _source(value: SSAValue) -> SSAValue:
    """The tensor that a query or key was projected from."""
    while True:
        op = unmarked(value).owner
        if not isinstance(op, nn.MatmulOp | nn.ReshapeOp | nn.SliceOp | nn.TakeOp | nn.MulOp):
            return unmarked(value)
        value = op.operands[0]


def window_of(op: Operation) -> list[nn.WindowAxis] | None:
    """The window that a layer's weights cover; empty for a matmul. None if its covariance is not kept."""
    if not isinstance(op, nn.ConvOp | nn.MatmulOp) or not (weight := info(op.operands[1])).is_static:
        return None
    if isinstance(op, nn.MatmulOp):
        return [] if weight.rank == 2 and _fits(1, weight.sizes[op.transpose_rhs]) else None
    if not _fits(op.groups, math.prod(weight.sizes[1:])):
        return None
    # Padding that depends on the input's size is nearly even on both sides.
    return [
        axis
        if isinstance(axis.before + axis.after, int)
        else axis._replace(before=axis.span // 2, after=axis.span // 2)
        for axis in op.window(weight.shape[2:])
    ]


def _fits(groups: int, length: int) -> bool:
    return groups * length * part_length(length) <= MOST_ENTRIES


def covariance_key(op: Operation, keys: dict[SSAValue, str]) -> str:
    """Layers that read one tensor alike share their covariance."""
    window = [tuple(axis) for axis in window_of(op) or ()]
    return f"{keys.get(unmarked(op.operands[0]))} {channel_axis(op)} {getattr(op, 'groups', 1)} {window}"
