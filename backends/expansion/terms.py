"""Values with operators, so that a rule reads like the formula that it spells."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand, as_value
from ...dialects.dims import Expr
from ...dialects.nn import build
from ...dialects.tensors import Array, info


def _operator(op: type[nn.TensorOp]) -> Callable[[Term, Any], Term]:
    return lambda term, other: term.apply(op, term.like(other))


class Term:
    """A number, dimension or array beside a term takes the term's element type."""

    def __init__(self, value: Operand) -> None:
        self.value: SSAValue = as_value(value)
        self.shape, self.dtype = info(self.value)

    @property
    def array(self) -> Array | None:
        return build.array_of(self.value)

    @property
    def is_zero(self) -> bool:
        return self.array is not None and not self.array.any()

    def like(self, other: Any) -> Term:
        if isinstance(other, Expr):
            return Term(nn.SizesOp(values=[other], shape=[])).cast(self.dtype)
        return other if isinstance(other, Term) else Term(np.asarray(other).astype(self.dtype))

    def apply(self, function: Callable[..., Operand], /, *arguments: Any, **options: Any) -> Term:
        """`function`, an op or one of `nn.build`, on this term and the arguments."""
        return Term(function(self.value, *(a.value if isinstance(a, Term) else a for a in arguments), **options))

    def cast(self, dtype: DTypeLike) -> Term:
        return self.apply(build.cast, dtype)

    def where(self, condition: Term, otherwise: Any) -> Term:
        return condition.apply(nn.WhereOp, self, self.like(otherwise))

    def reduce(self, kind: str, *axes: int, keepdims: bool = True) -> Term:
        return self.apply(build.reduce, kind, axes, keepdims)

    __add__, __sub__, __mul__ = _operator(nn.AddOp), _operator(nn.SubOp), _operator(nn.MulOp)
    __truediv__, __floordiv__, __mod__ = _operator(nn.DivOp), _operator(nn.FloorDivOp), _operator(nn.ModOp)
    __rshift__, __and__ = _operator(nn.ShiftRightOp), _operator(nn.AndOp)
    __lt__, __gt__, __ge__ = _operator(nn.LessOp), _operator(nn.GreaterOp), _operator(nn.GreaterEqualOp)
    equals, maximum, minimum = _operator(nn.EqualOp), _operator(nn.MaxOp), _operator(nn.MinOp)
