"""Ops that quantize or normalize each row by its own statistics."""

import numpy as np

from ...dialects import quant
from ...dialects.tensors import Array
from .interpreter import define


def integer_root(x: Array) -> Array:
    """floor(sqrt(x)) of int64. The float root is off by one at most."""
    root = np.sqrt(x).astype(np.int64)
    return root - (root * root > x) + ((root + 1) * (root + 1) <= x)


@define(quant.QNormalizeOp)
def _normalize(op: quant.QNormalizeOp, x: Array) -> Array:
    x, length = x.astype(np.int64), x.shape[-1]
    total, squares = x.sum(-1, keepdims=True), (x * x).sum(-1, keepdims=True)
    root = np.maximum(integer_root(length * squares - total * total + op.epsilon), 1)
    return ((length * x - total) * (2**46 // root) + 2**29) >> 30


@define(quant.SimulatedTokenQuantizeOp)
def _simulate_tokens(op: quant.SimulatedTokenQuantizeOp, x: Array, spread: Array) -> Array:
    x = x * (1 / spread)
    low, high = x.min(-1, keepdims=True, initial=0), x.max(-1, keepdims=True, initial=0)
    scale = np.maximum((high - low) / np.float32(255), quant.RangeScaleOp.SMALLEST)
    zero = np.rint(-low / scale)
    return np.clip(np.rint(x * (1 / scale)), -zero, 255 - zero) * scale * spread
