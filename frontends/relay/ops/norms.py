"""Softmax and the normalizations."""

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import info
from ..converters import Value, converts


@converts("nn.softmax", "nn.fast_softmax", op=nn.SoftmaxOp)
@converts("nn.log_softmax", op=nn.LogSoftmaxOp)
def _softmax(data: Value, *, op: type[nn.TensorOp], axis: int = -1) -> Operand:
    return op(data, axis=build.positive_axis(axis, info(data).rank))


def _affine(gamma: Value, beta: Value, scale: bool, center: bool) -> tuple[Value, Value]:
    """TVM takes both operands even where it is told to ignore one."""

    def filled(value: int, like: Value) -> Value:
        return build.broadcast_to(build.like(value, like), info(like).shape)

    return gamma if scale else filled(1, gamma), beta if center else filled(0, beta)


@converts("nn.batch_norm")
def _batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    mean: Value,
    variance: Value,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> tuple[Operand, ...]:
    axis, affine = build.positive_axis(axis, info(data).rank), _affine(gamma, beta, scale, center)
    return nn.BatchNormOp(data, *affine, mean, variance, axis=axis, epsilon=epsilon), mean, variance


@converts("nn.layer_norm")
def _layer_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Operand:
    result = nn.LayerNormOp(build.move_axis(data, axis, -1), *_affine(gamma, beta, scale, center), epsilon=epsilon)
    return build.move_axis(result, -1, axis)
