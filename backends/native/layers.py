"""A convolution or a matmul with constant weights, in the one form that their kernels are planned from."""

import math
from dataclasses import dataclass

import numpy as np

from ...dialects import nn
from ...dialects.tensors import Array, DType, info
from .group import Group
from .staging import Stage, stageable
from .tiles import shift
from .views import View

POINT = nn.WindowAxis(1, 1, 1, 0, 0)


def _reshaped(group: Group, source: View, shape: tuple[int, ...]) -> View:
    return source.reshape(shape) or group.densify(source).as_dense(shape)


@dataclass(frozen=True)
class Layer:
    source: View
    """[images, height, width, channels]"""
    weights: Array
    """[outputs, kernel height, kernel width, channels / groups]"""
    bias: Array | None
    zero_point: Array
    window: tuple[nn.WindowAxis, nn.WindowAxis]
    groups: int
    accumulator: DType

    @staticmethod
    def of(group: Group, op: nn.ConvLikeOp | nn.MatmulLikeOp) -> Layer:
        source, weights = group.view(op.operands[0]), group.constants[op.operands[1]]
        bias, zero_point = (group.constants.get(getattr(op, name, None)) for name in ("bias", "zero_point"))  # pyright: ignore
        window, groups = (POINT, POINT), 1
        if isinstance(op, nn.ConvLikeOp):
            if weights.ndim == 3:  # as a column, since bands are made of whole rows
                source, weights = _reshaped(group, source, (*source.shape[:2], 1, source.shape[2])), weights[..., None]
            weights, groups = weights.transpose(0, 2, 3, 1), op.groups
            vertical, horizontal, *_ = *op.window(info(op.operands[1]).shape[2:]), POINT
            window = vertical, horizontal
        else:
            weights = (weights if op.transpose_rhs else weights.T)[:, None, None]
        if window == (POINT, POINT):
            source = _reshaped(group, source, (1, math.prod(source.shape[:-1]), 1, source.shape[-1]))
        zero_point = np.zeros((), np.int64) if zero_point is None else zero_point.squeeze()
        return Layer(stageable(group, source), weights, bias, zero_point, window, groups, info(op.result).dtype)

    @property
    def output_size(self) -> tuple[int, int]:
        height, width = (axis.positions(size) for axis, size in zip(self.window, self.source.shape[1:3], strict=True))
        return height, width  # pyright: ignore[reportReturnType]

    @property
    def weight_range(self) -> tuple[int, int]:
        if self.weights.dtype.kind == "f":
            return 0, 0
        return (-128, 127) if self.weights.dtype == np.int8 else (int(self.weights.min()), int(self.weights.max()))

    def stage(self, dtype: DType, width: int = 0) -> Stage:
        """In rows of at least `width` pixels."""
        vertical, horizontal = self.window
        padded = max(width, horizontal.before + self.source.shape[2] + horizontal.after)
        return Stage(dtype, self.source.shape, self.source.strides, vertical.before, horizontal.before, padded)

    def initial(self, staged: DType) -> Array:
        """The bias, less what the zero point adds once the activations are stored as `staged`."""
        outputs = len(self.weights)
        bias = np.zeros(outputs, self.accumulator) if self.bias is None else self.bias
        zero = self.zero_point.astype(np.int64) + shift(self.source.dtype, staged)
        if not zero.any():
            return bias
        if zero.ndim:
            by_channel = self.weights.sum((1, 2), dtype=np.int64).reshape(self.groups, outputs // self.groups, -1)
            added = (by_channel * zero.reshape(self.groups, 1, -1)).sum(-1).ravel()
        else:
            added = self.weights.sum((1, 2, 3), dtype=self.accumulator) * zero
        return (bias - added).astype(self.accumulator)
