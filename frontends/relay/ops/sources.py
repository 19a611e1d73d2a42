"""Ops that make a tensor from numbers and shapes."""

from typing import Any

from ....dialects.base import Operand
from ....dialects.dims import product
from ....dialects.nn import build
from ....dialects.tensors import DType, info
from ...lowering import movement
from ...lowering.sizes import elements_of, tensor_of
from ..converters import INT32, Dims, Value, converts

SHAPE_OPS = ("shape_of", "ndarray_size")


@converts("shape_of")
def _shape_of(data: Value, *, dtype: DType = INT32) -> Operand:
    return tensor_of(info(data).shape, dtype)


@converts("ndarray_size")
def _size(data: Value, *, dtype: DType = INT32) -> Operand:
    return tensor_of(product(info(data).shape), dtype)


@converts("zeros", value=0)
@converts("ones", value=1)
def _filled(*, value: int, shape: Dims, dtype: DType) -> Operand:
    return movement.full(shape, value, dtype)


@converts("zeros_like", value=0)
@converts("ones_like", value=1)
def _filled_like(data: Value, *, value: int) -> Operand:
    return movement.full(info(data).shape, value, info(data).dtype)


@converts("full")
def _full(value: Value, *, shape: Dims, dtype: DType | None = None) -> Operand:
    return build.broadcast_to(build.cast(value, dtype or info(value).dtype), shape)


@converts("full_like")
def _full_like(data: Value, value: Value) -> Operand:
    return _full(value, shape=info(data).shape, dtype=info(data).dtype)


@converts("arange")
def _arange(
    first: Value,
    end: Value,
    stride: Value,
    *,
    dtype: DType | None = None,
    start: Any = None,
    stop: Any = None,
    step: Any = None,
) -> Operand:
    """The attributes only repeat the operands."""
    bounds = (elements_of(bound, "range")[0] for bound in (first, end, stride))
    return movement.arange(*bounds, dtype=dtype or info(first).dtype)


@converts("one_hot")
def _one_hot(
    indices: Value, on: Value, off: Value, *, depth: int = 1, axis: int = -1, dtype: DType | None = None
) -> Operand:
    return movement.one_hot(indices, depth, axis, *(build.cast(x, dtype or info(on).dtype) for x in (on, off)))
