"""Matrix products."""

import numpy as np

from ...dialects import nn
from ...dialects.tensors import Array
from .interpreter import define
from .reductions import softmax, widened


def matmul(lhs: Array, rhs: Array) -> Array:
    """lhs @ rhs. Integers give the exact int64 product."""
    if lhs.dtype.kind == "f":
        return widened(lhs) @ widened(rhs)
    peaks = [max(-int(x.min(initial=0)), int(x.max(initial=0))) for x in (lhs, rhs)]
    # NumPy's integer matmul is slow, and float64 is exact while every sum stays below 2^53.
    exact = np.float64 if peaks[0] * peaks[1] * lhs.shape[-1] < 2**53 else np.int64
    return (lhs.astype(exact) @ rhs.astype(exact)).astype(np.int64)


def multiply(op: nn.MatmulLikeOp, lhs: Array, rhs: Array, bias: Array | None) -> Array:
    result = matmul(lhs, rhs.mT if op.transpose_rhs else rhs)
    return result if bias is None else result + bias.astype(result.dtype)


@define(nn.MatmulOp)
def _matmul(op: nn.MatmulOp, lhs: Array, rhs: Array, bias: Array | None = None) -> Array:
    return multiply(op, lhs, rhs, bias)


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    batch, heads, tokens, width = x.shape
    return x.swapaxes(1, 2).reshape(batch, tokens, heads * width)


@define(nn.AttentionOp)
def _attention(op: nn.AttentionOp, query: Array, key: Array, value: Array, mask: Array | None = None) -> Array:
    query, key, value = (split_heads(x, op.heads) for x in (query, key, value))
    scores = matmul(query, key.mT) * op.scale
    if mask is not None:
        scores = scores + mask
    weights = np.where(np.isneginf(scores).all(-1, keepdims=True), 0, softmax(scores, -1))
    return merge_heads(matmul(weights, value))
