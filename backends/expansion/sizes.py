"""Dimension expressions, in another format's arithmetic."""

from collections.abc import Callable
from functools import partial, reduce

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ...dialects.dims import Call, Dim, Expr
from ...dialects.tensors import info


def input_axes(function: FuncOp) -> dict[str, tuple[SSAValue, int]]:
    """For each named size, an input and an axis that has it."""
    return {
        str(dim): (argument, axis)
        for argument in reversed(function.args)
        for axis, dim in enumerate(info(argument).shape)
        if str(dim).isidentifier()
    }


def evaluate[T](
    dim: Dim, number: Callable[[int], T], named: Callable[[str], T], combine: Callable[[str, T, T], T]
) -> T:
    """`combine` is given one of `+`, `*`, `//`, `min` and `max`."""

    def factor(part: str | Call) -> T:
        if isinstance(part, str):
            return named(part)
        return combine(part.function, *(evaluate(side, number, named, combine) for side in part[1:]))

    if not isinstance(dim, Expr):
        return number(dim)
    terms = (
        reduce(partial(combine, "*"), [*map(factor, monomial), *[number(weight)] * (weight != 1 or not monomial)])
        for monomial, weight in dim.terms
    )
    return reduce(partial(combine, "+"), terms)
