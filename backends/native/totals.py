"""Reductions under way."""

import functools
import operator

from ...dialects.tensors import DType
from ..reference.reductions import extremes
from .code import Cell, Value, constant, maximum, minimum

_COMBINE = {"sum": operator.add, "prod": operator.mul, "max": maximum, "min": minimum}


class Total:
    """A sum, product, max or min: lane by lane for whole vectors, and as scalars for shorter ones."""

    def __init__(self, kind: str, dtype: DType, lanes: int) -> None:
        lowest, highest = extremes(dtype)
        self.combine = _COMBINE[kind]
        self.lanewise = Cell(constant({"sum": 0, "prod": 1, "max": lowest, "min": highest}[kind], dtype, lanes))
        self.rest: list[Value] = []

    def add(self, value: Value) -> None:
        """A shorter vector must be added outside any loop."""
        if value.lanes == self.lanewise.lanes:
            self.lanewise.value = self.combine(value, self.lanewise.value)
        else:
            self.rest.append(value.fold(self.combine))

    def result(self) -> Value:
        return functools.reduce(self.combine, self.rest, self.lanewise.value.fold(self.combine))
