"""Which ops have a loop nest of their own. Such an op is an anchor: elementwise ops fuse into its kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from ....dialects import cpu, nn, quant
from ....dialects.nn.build import array_of
from ....dialects.tensors import info
from ..elementwise import has_native_types
from ..group import Group
from ..kernel import Call
from ..layers import Layer
from . import attention, conv, depthwise, matmul, pool, rows, softmax, winograd


class Anchor(NamedTuple):
    plan: Callable[[Group, Any], Call]
    accepts: Callable[[Any], bool] = lambda op: True
    has_epilogue: bool = True


def _has_constant_weights(op: Operation) -> bool:
    return all(array_of(operand) is not None for operand in op.operands[1:])


def is_linear(op: nn.MatmulLikeOp) -> bool:
    """Whether the weights are one constant matrix, and any zero point is the same for all rows."""
    uniform = not isinstance(op, quant.QMatmulOp) or set(info(op.zero_point).shape[:-1]) <= {1}
    return uniform and info(op.rhs).rank == 2 and _has_constant_weights(op)


def is_bare(op: nn.MatmulOp | quant.QMatmulOp) -> bool:
    """Whether it has neither a bias nor a zero point."""
    zero_point = array_of(op.zero_point) if isinstance(op, quant.QMatmulOp) else np.zeros(())
    return op.bias is None and zero_point is not None and not zero_point.any()


def _accepts_conv(op: nn.ConvLikeOp) -> bool:
    return op.channels_last and info(op.input).rank <= 4 and _has_constant_weights(op) and _accumulates(op)


def _accumulates(op: Operation) -> bool:
    return info(op.results[0]).dtype.name in ("float32", "int32", "int64")


def _plan_layer(group: Group, op: nn.ConvLikeOp | nn.MatmulLikeOp) -> Call:
    layer = Layer.of(group, op)
    if depthwise.fits(layer):
        return depthwise.plan(group, layer)
    side = winograd.best_side(group, layer)
    return winograd.plan(group, layer, side) if side else conv.plan(group, layer)


def _plan_matmul(group: Group, op: nn.MatmulLikeOp) -> Call:
    weights = op.rhs in group.constants and info(op.rhs).rank == 2
    return (
        _plan_layer(group, op) if weights and set(op.operands[2:]) <= group.constants.keys() else matmul.plan(group, op)
    )


_MATMUL = Anchor(_plan_matmul, lambda op: _accumulates(op) and (is_linear(op) or is_bare(op)))
ANCHORS: dict[type[Operation], Anchor] = {
    nn.ConvOp: Anchor(_plan_layer, _accepts_conv),
    quant.QConvOp: Anchor(_plan_layer, _accepts_conv),
    nn.MatmulOp: _MATMUL,
    quant.QMatmulOp: _MATMUL,
    nn.AttentionOp: Anchor(attention.plan),
    quant.QAttentionOp: Anchor(attention.plan),
    quant.QSoftmaxOp: Anchor(softmax.plan, has_epilogue=False),
    cpu.PoolOp: Anchor(pool.plan, lambda op: op.channels_last),
}


def is_anchor(op: Operation) -> bool:
    return type(op) in ANCHORS and has_native_types(op) and ANCHORS[type(op)].accepts(op)


def is_row_reduction(op: Operation) -> bool:
    if not isinstance(op, nn.ReduceOp) or op.kind == "mean" or not op.keepdims:
        return False
    return op.axes == (info(op.input).rank - 1,) and info(op.input).dtype.kind != "b" and has_native_types(op)


def plan(group: Group) -> Call:
    first = group.ops[0]
    return ANCHORS[type(first)].plan(group, first) if type(first) in ANCHORS else rows.plan(group)
