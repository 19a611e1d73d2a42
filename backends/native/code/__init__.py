"""A small layer over TVM's TIR, in which kernels read as array code. Importing it imports TVM."""

from .flow import Cell, Function, loop, otherwise, pieces, vectors_of, when
from .memory import Memory
from .values import Index, Value, concat, constant, fma, hidden, interleave, intrinsic, maximum, minimum, select

__all__ = [
    "Cell",
    "Function",
    "Index",
    "Memory",
    "Value",
    "concat",
    "constant",
    "fma",
    "hidden",
    "interleave",
    "intrinsic",
    "loop",
    "maximum",
    "minimum",
    "otherwise",
    "pieces",
    "select",
    "vectors_of",
    "when",
]
