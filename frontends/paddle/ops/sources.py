"""Ops that make a tensor from attributes and shapes."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ....dialects.dims import Dim, product
from ....dialects.nn import build
from ...lowering import movement
from ...lowering.arithmetic import dtype_of
from ...lowering.importer import Results
from ...lowering.sizes import tensor_of
from ..call import Call, converts, register


def _filled(call: Call, shape: list[Dim], index: int, dtype: DTypeLike) -> Results:
    """With the value of argument `index`, or else of the attribute."""
    if (tensor := call.optional(index)) is not None:
        return build.broadcast_to(build.cast(build.reshape(tensor, []), dtype), shape)
    value: Any = call.get("str_value") or call.get("value", 0)
    if isinstance(value, str):
        value = int(value) if value.lstrip("-").isdigit() else float(value)
    return movement.full(shape, value, dtype)


def _shape(dtype: DTypeLike, call: Call) -> Results:
    return tensor_of(build.shape_of(call[0]), dtype)


register("shape", "shape(Input)", partial(_shape, np.int32))
register("shape64", "shape64(Input)", partial(_shape, np.int64))
register("numel", "size(Input)", lambda call: tensor_of(product(build.shape_of(call[0]))))
register("full", "", lambda call: _filled(call, call.get("shape"), 0, call.dtype()))
register("full_int_array", "", lambda call: tensor_of(call.get("value"), call.dtype()))


@converts("full_with_tensor", "fill_constant(ValueTensor, ShapeTensor|ShapeTensorList|shape)")
def _full(call: Call) -> Results:
    return _filled(call, call.dims(1, "shape"), 0, call.dtype())


@converts("full_like", "fill_any_like fill_zeros_like")
def _full_like(call: Call) -> Results:
    return _filled(call, list(build.shape_of(call[0])), 1, call.dtype(dtype_of(call[0])))


@converts("full_batch_size_like", "fill_constant_batch_size_like(Input)")
def _full_for_batch(call: Call) -> Results:
    shape = list(call.get("shape"))
    shape[call.get("output_dim_idx", 0)] = build.shape_of(call[0])[call.get("input_dim_idx", 0)]
    return _filled(call, shape, 1, call.dtype())


@converts("assign_value", "assign_value")
def _literal(call: Call) -> Results:
    lists = (call.get(f"{kind}values") for kind in ("", "fp32_", "fp64_", "int32_", "int64_", "bool_"))
    return np.array(next(filter(None, lists), []), call.dtype()).reshape(call.get("shape"))


@converts("arange", "range(Start, End, Step)")
def _range(call: Call) -> Results:
    start, stop, step = (call.elements(index, "range")[0] for index in range(3))
    return movement.arange(start, stop, step, call.dtype(dtype_of(call[0])))


@converts("one_hot", "one_hot_v2(X, depth_tensor|depth)")
def _one_hot(call: Call) -> Results:
    return movement.one_hot(call[0], call.dims(1, "depth")[0], -1, np.float32(1), 0)


@converts("meshgrid", "meshgrid")
def _meshgrid(call: Call) -> Results:
    shape = [product(build.shape_of(vector)) for vector in call.tensors(0)]
    return [build.broadcast_to(build.along(x, axis, len(shape)), shape) for axis, x in enumerate(call.tensors(0))]
