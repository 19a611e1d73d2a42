"""Constants that are made from weights, and keep their names."""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.names import add_names, names_of
from ...dialects.nn import build
from ...dialects.tensors import Array

_STRIP = 64


def derived(array: Array, source: SSAValue | None) -> SSAValue:
    """A constant that stands for `source` from now on. Users pick layers by these names."""
    value = build.constant(array)
    add_names(value, names_of(source) if source is not None else ())
    return value


def is_weight(value: SSAValue) -> bool:
    """Whether `value` is a constant, in float or quantized form."""
    op = value.owner
    source = op.input if isinstance(op, quant.DequantizeOp | quant.SimulatedQuantizeOp) else value
    return isinstance(source.owner, nn.ConstantOp)


def compact(array: Array) -> Array:
    """A broadcast view without its repeats."""
    return array[(..., *(slice(None) if stride else slice(1) for stride in array.strides))]


def contiguous(matrix: Array) -> Array:
    """A matrix in row-major order, copied only if it must be."""
    if matrix.flags.c_contiguous:
        return matrix
    # In strips, a transposing copy stays in the cache and is several times faster.
    result = np.empty(matrix.shape, matrix.dtype)
    for start in range(0, matrix.shape[1], _STRIP):
        result[:, start : start + _STRIP] = matrix[:, start : start + _STRIP]
    return result
