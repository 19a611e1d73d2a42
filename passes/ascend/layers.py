"""What lowering to Ascend's layers, and expanding them again, both need to know of a conv or a matmul."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.nn import build
from ...dialects.tensors import info


def channel_axis(layer: Any) -> int:
    """Of the result."""
    return 1 if isinstance(layer, nn.ConvLikeOp) and not layer.channels_last else info(layer.result).rank - 1


def depth_axes(layer: Any, weight: SSAValue) -> tuple[int, ...]:
    """The axes of the weight that each output sums over."""
    rank = info(weight).rank
    return (
        tuple(range(1, rank)) if isinstance(layer, nn.ConvLikeOp) else (rank - 1 if layer.transpose_rhs else rank - 2,)
    )


def shifted_bias(layer: Any, weight: SSAValue, bias: SSAValue | None, shift: int) -> SSAValue | None:
    """bias + shift * sum(weight): what adding `shift` to every input would add to the result."""
    if not shift:
        return bias
    axes, weights, biases = depth_axes(layer, weight), build.array_of(weight), build.array_of(bias)
    if weights is not None and (bias is None or biases is not None):
        sums = weights.sum(axes, np.int32) * np.int32(shift)
        total = build.constant(sums if biases is None else sums + biases)
    else:
        total = nn.MulOp(build.reduce(build.cast(weight, np.int32), "sum", axes), np.int32(shift)).result
        total = total if bias is None else nn.AddOp(total, bias).result
    if info(total).rank == 1:
        return total
    *batch, _, columns = info(layer.result).shape
    return build.broadcast_to(build.unsqueeze(total, [-2]), [*batch, 1, columns])


def geometry(layer: Any, kind: type[Any]) -> dict[str, Any]:
    """The parameters of `layer` that an op of `kind` has too, but for the result's type."""
    return {
        name: value for name, value in layer.param_values().items() if name in kind.parameters() and name != "dtype"
    }
