"""Shape arithmetic, evaluated while a model is read, so that dynamic dimensions stay expressions.

A shape is an ordinary value: `tensor_of(shape)`. Converters apply ordinary `nn` ops to it, `folded` evaluates
those on object arrays of dimensions, and `dims_of` reads the outcome where an op needs it as a parameter.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.dims import Expr, Shape, product
from ...dialects.nn import build
from ...dialects.tensors import Array, as_shape, info, is_typed
from .symbolic import RULES, Ratio, evaluate
from .unsupported import Unsupported, static

MOST_ELEMENTS = 64
"""Larger tensors are data rather than shapes, and are left to constant folding."""
MOST_STEPS = 12
"""How far back from a value the evaluation looks. Each op is folded as it is read, so this is seldom more than 3."""


def tensor_of(values: Any, dtype: DTypeLike = np.int64) -> SSAValue:
    """A dimension, or a nested list or array of them, as a tensor."""
    array = np.array(values, object)
    if any(isinstance(value, Expr) for value in array.flat):
        return nn.SizesOp(values=list(array.flat), shape=array.shape, dtype=dtype).result
    return build.constant(array.astype(dtype))


def known(value: SSAValue | None) -> Array | None:
    """The elements of a value that needs no input: numbers, or an object array with expressions among them."""
    array = None if value is None else _elements(value, MOST_STEPS, {})
    is_inexact = array is not None and array.dtype == object and any(isinstance(x, Ratio) for x in array.flat)
    return None if is_inexact else array


def elements_of(value: SSAValue | None, role: str) -> list[Any]:
    if (array := known(value)) is None:
        raise Unsupported(f"its {role} is computed at run time")
    return array.ravel().tolist()


def dims_of(value: SSAValue | None, role: str) -> Shape:
    return as_shape(elements_of(value, role))


def numbers_of(value: SSAValue | None, role: str) -> list[Any]:
    return [static(element, role) for element in elements_of(value, role)]


def folded(value: SSAValue) -> SSAValue:
    """`value` as one constant or `nn.sizes`, if it is shape arithmetic; else `value` itself."""
    if type(value.owner) not in RULES or (array := known(value)) is None:
        return value
    return tensor_of(array, info(value).dtype) if array.dtype == object else build.constant(array)


def _elements(value: SSAValue, steps: int, seen: dict[SSAValue, Array | None]) -> Array | None:
    op = value.owner
    if isinstance(op, nn.ConstantOp):
        return op.array
    if isinstance(op, nn.SizesOp):
        return np.array(op.values, object).reshape(info(value).sizes)
    if not steps or not isinstance(op, Operation) or type(op) not in RULES:
        return None
    if value not in seen:
        seen[value] = None
        if all(map(_is_small, (value, *op.operands))):
            operands: list[Array] = []
            for operand in op.operands:
                if (array := _elements(operand, steps - 1, seen)) is None:
                    return None
                operands.append(array)
            seen[value] = evaluate(op, operands)
    return seen[value]


def _is_small(value: SSAValue) -> bool:
    return is_typed(value) and isinstance(count := product(info(value).shape), int) and count <= MOST_ELEMENTS
