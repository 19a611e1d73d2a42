"""Ops that combine or normalize the elements along some axes."""

import numpy as np
from xdsl.irdl import operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..dims import Shape
from ..tensors import Tensor, common_dtype, may_match, require, require_axes, require_kind


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    require_axes(axes, len(shape))
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape) if keepdims or axis not in axes)


@tensor_op
class ReduceOp(TensorOp):
    """The sum, mean, max, min or product over `axes`, in the input's type.

    An integer mean is truncated toward zero. For booleans, sum and max are OR; product and min are AND.
    """

    name = "nn.reduce"
    input = operand_def()
    kind = params.choice("sum", "mean", "max", "min", "prod", required=True)
    axes = params.integers()
    keepdims = params.flag()

    def infer(self, input: Tensor) -> Tensor:
        return Tensor(reduced_shape(input.shape, self.axes, self.keepdims), input.dtype)


@tensor_op
class ArgReduceOp(TensorOp):
    """The index of the first max or min along `axis`, or of the `last`."""

    name = "nn.arg_reduce"
    input = operand_def()
    kind = params.choice("max", "min", required=True)
    axis = params.integer()
    keepdims = params.flag()
    last = params.flag()

    def infer(self, input: Tensor) -> Tensor:
        return Tensor(reduced_shape(input.shape, (self.axis,), self.keepdims), np.dtype("int64"))


class AlongAxisOp(TensorOp):
    input = operand_def()
    axis = params.integer()

    def infer(self, input: Tensor) -> Tensor:
        require_axes([self.axis], input.rank)
        return input


@tensor_op
class CumsumOp(AlongAxisOp):
    """The sum of each element and those before it along `axis`."""

    name = "nn.cumsum"


@tensor_op
class ArgsortOp(AlongAxisOp):
    """The indices that sort `axis`. Equal elements keep their order."""

    name = "nn.argsort"
    descending = params.flag()

    def infer(self, input: Tensor) -> Tensor:
        return Tensor(super().infer(input).shape, np.dtype("int64"))


class ExponentialOp(AlongAxisOp):
    def infer(self, input: Tensor) -> Tensor:
        require_kind("the input", input, "f")
        return super().infer(input)


@tensor_op
class SoftmaxOp(ExponentialOp):
    """e^x / sum(e^x) along `axis`."""

    name = "nn.softmax"


@tensor_op
class LogSoftmaxOp(ExponentialOp):
    """x - log(sum(e^x)) along `axis`."""

    name = "nn.log_softmax"


def _normalized(input: Tensor, axis: int, *vectors: Tensor) -> Tensor:
    require_kind("the input", input, "f")
    require_axes([axis], input.rank)
    for vector in vectors:
        fits = may_match(vector.shape, (input.shape[axis],))
        require(fits, f"a parameter has shape {list(vector.shape)}, but there are {input.shape[axis]} channels")
    return Tensor(input.shape, common_dtype(input, *vectors))


@tensor_op
class LayerNormOp(TensorOp):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with the moments of each row of the last axis."""

    name = "nn.layer_norm"
    input = operand_def()
    scale = operand_def()
    bias = operand_def()
    epsilon = params.real(1e-5)

    def infer(self, input: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        return _normalized(input, input.rank - 1, scale, bias)


@tensor_op
class BatchNormOp(TensorOp):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with given moments for each channel of `axis`."""

    name = "nn.batch_norm"
    input = operand_def()
    scale = operand_def()
    bias = operand_def()
    mean = operand_def()
    variance = operand_def()
    axis = params.integer(1)
    epsilon = params.real(1e-5)

    def infer(self, input: Tensor, *vectors: Tensor) -> Tensor:
        return _normalized(input, self.axis, *vectors)
