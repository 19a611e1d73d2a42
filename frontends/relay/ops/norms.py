"""Softmax and the normalizations."""

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import product
from ....dialects.nn import build
from ....dialects.tensors import info
from ...lowering import norms
from ...lowering.arithmetic import div, greatest, square
from ...lowering.movement import full
from ..converters import Ints, Value, converts


@converts("nn.softmax", "nn.fast_softmax", op=nn.SoftmaxOp)
@converts("nn.log_softmax", op=nn.LogSoftmaxOp)
def _softmax(data: Value, *, op: type[nn.TensorOp], axis: int = -1) -> Operand:
    return op(data, axis=build.positive_axis(axis, info(data).rank))


def _affine(gamma: Value, beta: Value, scale: bool, center: bool) -> tuple[Value, Value]:
    """TVM takes both operands even where it is told to ignore one."""
    shape, dtype = info(gamma)
    return gamma if scale else full(shape, 1, dtype), beta if center else full(shape, 0, dtype)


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


@converts("nn.group_norm")
@converts("nn.instance_norm", num_groups=None)
def _group_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    *,
    num_groups: int | None,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Operand:
    """A group spans the axes from `axis` on, but an instance all axes besides the first."""
    shape, affine = info(data).shape, (gamma if scale else None, beta if center else None)
    if num_groups is None:
        return build.move_axis(norms.instance_norm(build.move_axis(data, axis, 1), *affine, epsilon), 1, axis)
    axis = build.positive_axis(axis, len(shape))
    rows = build.reshape(data, [product(shape[:axis]), *shape[axis:]])
    return build.reshape(norms.group_norm(rows, *affine, num_groups, epsilon), shape)


@converts("nn.lrn")
def _lrn(
    data: Value, *, size: int = 5, axis: int = 1, bias: float = 2, alpha: float = 1e-4, beta: float = 0.75
) -> Operand:
    return norms.local_response_norm(data, size, alpha, beta, bias, axis, before=size // 2)


@converts("nn.l2_normalize")
def _l2_normalize(data: Value, *, eps: float, axis: Ints = ()) -> Operand:
    return div(data, nn.SqrtOp(greatest(build.reduce(square(data), "sum", axis or None, True), eps)))
