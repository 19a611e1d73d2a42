"""Elementwise arithmetic in which a Python number takes the element type of the tensor beside it."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand, as_value
from ...dialects.dims import Expr
from ...dialects.nn import build
from ...dialects.tensors import DType, info
from .sizes import tensor_of

type Term = Operand | float | Expr


def dtype_of(x: Operand) -> DType:
    return x.dtype if isinstance(x, np.ndarray | np.generic) else info(as_value(x)).dtype


def alike(*terms: Term) -> list[SSAValue]:
    """The terms as tensors. At least one must be a tensor already."""
    tensors = {index: as_value(x) for index, x in enumerate(terms) if not isinstance(x, int | float | Expr)}
    dtype = dtype_of(next(iter(tensors.values())))
    return [tensors[index] if index in tensors else tensor_of(x, dtype) for index, x in enumerate(terms)]


def _binary(op: type[nn.BinaryOp], neutral: int | None = None) -> Callable[[Term, Term], SSAValue]:
    def apply(lhs: Term, rhs: Term) -> SSAValue:
        operands = alike(lhs, rhs)
        return operands[0] if isinstance(rhs, int | float) and rhs == neutral else op(*operands).result

    return apply


add, sub, mul, div = _binary(nn.AddOp, 0), _binary(nn.SubOp, 0), _binary(nn.MulOp, 1), _binary(nn.DivOp, 1)
power, greatest, least = _binary(nn.PowOp, 1), _binary(nn.MaxOp), _binary(nn.MinOp)
equal, less, greater = _binary(nn.EqualOp), _binary(nn.LessOp), _binary(nn.GreaterOp)


def where(condition: Operand, lhs: Term, rhs: Term) -> SSAValue:
    return nn.WhereOp(condition, *alike(lhs, rhs)).result


def widened(x: SSAValue) -> SSAValue:
    """Half floats as float32, for sums that would overflow them."""
    return build.cast(x, np.float32) if dtype_of(x) == np.float16 else x


def square(x: SSAValue) -> SSAValue:
    return mul(x, x)


def is_nan(x: SSAValue) -> SSAValue:
    return nn.NotEqualOp(x, x).result


def is_inf(x: SSAValue) -> SSAValue:
    return equal(nn.AbsOp(x), np.inf)
