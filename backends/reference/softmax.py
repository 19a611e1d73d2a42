"""`quant.qsoftmax`."""

import numpy as np

from ...dialects import quant
from ...dialects.tensors import Array
from .interpreter import define
from .quantized import saturate


@define(quant.QSoftmaxOp)
def _qsoftmax(op: quant.QSoftmaxOp, x: Array, mask: Array | None = None) -> Array:
    kept = np.broadcast_to(True if mask is None else mask, x.shape)
    below = x.astype(np.int64).max(op.axis, keepdims=True, initial=-128, where=kept) - x
    table = np.rint(np.exp(-op.input_scale * np.arange(256)) * 2**36).astype(np.int64)
    weights = np.where(kept, table[np.clip(below, 0, 255)], 0)
    divisor = np.maximum(weights.sum(op.axis, keepdims=True) >> 12, 1)
    steps = (weights * min(round(2**4 / op.scale), 2**26) // divisor + 2**15) >> 16
    return saturate(op, steps, op.zero_point)
