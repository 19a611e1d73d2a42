"""Reductions, softmax and normalizations."""

import math

import numpy as np

from ...dialects import nn
from ...dialects.tensors import Array, DType
from .elementwise import divide
from .interpreter import define


def widened(x: Array) -> Array:
    """Half floats are summed as float32."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def extremes(dtype: DType) -> tuple[float, float]:
    """The values that lose every max, and every min."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


@define(nn.ReduceOp)
def _reduce(op: nn.ReduceOp, x: Array) -> Array:
    lowest, highest = extremes(x.dtype)
    ufunc, initial = {
        "max": (np.maximum, lowest),
        "min": (np.minimum, highest),
        "prod": (np.multiply, 1),
    }.get(op.kind, (np.add, 0))
    is_float_sum = x.dtype.kind == "f" and ufunc is np.add
    result = ufunc.reduce(x, op.axes, np.float64 if is_float_sum else None, keepdims=op.keepdims, initial=initial)
    return divide(np.asarray(result), math.prod(x.shape[axis] for axis in op.axes)) if op.kind == "mean" else result


@define(nn.ArgReduceOp)
def _arg_reduce(op: nn.ArgReduceOp, x: Array) -> Array:
    find = np.argmax if op.kind == "max" else np.argmin
    if op.last:
        return x.shape[op.axis] - 1 - find(np.flip(x, op.axis), op.axis, keepdims=op.keepdims)
    return find(x, op.axis, keepdims=op.keepdims)


@define(nn.CumsumOp)
def _cumsum(op: nn.CumsumOp, x: Array) -> Array:
    return np.cumsum(widened(x), op.axis)


@define(nn.ArgsortOp)
def _argsort(op: nn.ArgsortOp, x: Array) -> Array:
    if not op.descending:
        return np.argsort(x, op.axis, stable=True)
    return x.shape[op.axis] - 1 - np.flip(np.argsort(np.flip(x, op.axis), op.axis, stable=True), op.axis)


def _below_max(x: Array, axis: int) -> Array:
    return widened(x) - x.max(axis, keepdims=True, initial=-np.inf)


def softmax(x: Array, axis: int) -> Array:
    weights = np.exp(_below_max(x, axis))
    return weights / weights.sum(axis, keepdims=True)


@define(nn.SoftmaxOp)
def _softmax(op: nn.SoftmaxOp, x: Array) -> Array:
    return softmax(x, op.axis)


@define(nn.LogSoftmaxOp)
def _log_softmax(op: nn.LogSoftmaxOp, x: Array) -> Array:
    shifted = _below_max(x, op.axis)
    return shifted - np.log(np.exp(shifted).sum(op.axis, keepdims=True))


@define(nn.LayerNormOp)
def _layer_norm(op: nn.LayerNormOp, x: Array, scale: Array, bias: Array) -> Array:
    centred = widened(x) - widened(x).mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + op.epsilon) * scale + bias


@define(nn.BatchNormOp)
def _batch_norm(op: nn.BatchNormOp, x: Array, *vectors: Array) -> Array:
    scale, bias, mean, variance = (widened(v).reshape(-1, *[1] * (x.ndim - 1 - op.axis)) for v in vectors)
    return (x - mean) / np.sqrt(variance + op.epsilon) * scale + bias
