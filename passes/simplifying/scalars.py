"""Arithmetic with scalar constants, read as algebra so that the order of its steps does not matter."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numpy.polynomial import Polynomial
from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.nn.build import array_of, shape_of
from ...dialects.tensors import info

TOLERANCE = 2e-5
"""Relay prints six digits, and a formula may multiply a few such constants."""
LONGEST_FORMULA = 8


class Affine(NamedTuple):
    """factor * input + offset"""

    input: SSAValue
    factor: float
    offset: float


def is_float(value: SSAValue) -> bool:
    return info(value).dtype.kind == "f"


def number(value: SSAValue) -> float | None:
    """The value of a constant that has one element."""
    array = array_of(value)
    return array.item() if array is not None and array.size == 1 else None


def fills(operand: SSAValue, result: SSAValue) -> bool:
    """Whether an elementwise op reads `operand` without repeating any of it."""
    own, full = shape_of(operand), shape_of(result)
    return len(own) == len(full) and all((mine == 1) == (theirs == 1) for mine, theirs in zip(own, full, strict=True))


def affine_step(op: Operation | object) -> Affine | None:
    """What one float op with a finite scalar operand does to its other operand."""
    if isinstance(op, nn.NegOp) and is_float(op.result):
        return Affine(op.input, -1, 0)
    if not isinstance(op, nn.AddOp | nn.SubOp | nn.MulOp | nn.DivOp) or not is_float(op.result):
        return None
    is_first = number(op.rhs) is not None
    input, scalar = (op.lhs, number(op.rhs)) if is_first else (op.rhs, number(op.lhs))
    if scalar is None or not math.isfinite(scalar) or not fills(input, op.result):
        return None
    match op:
        case nn.AddOp():
            return Affine(input, 1, scalar)
        case nn.SubOp():
            return Affine(input, 1, -scalar) if is_first else Affine(input, -1, scalar)
        case nn.MulOp():
            return Affine(input, scalar, 0)
    return Affine(input, 1 / scalar, 0) if is_first and scalar else None


def affine_forms(value: SSAValue) -> Iterator[Affine]:
    """`value` in terms of itself, and then of each tensor that scalar arithmetic leads up to."""
    form = Affine(value, 1, 0)
    for _ in range(LONGEST_FORMULA):
        yield form
        if (step := affine_step(form.input.owner)) is None:
            return
        form = Affine(step.input, form.factor * step.factor, form.factor * step.offset + form.offset)


def multiples(value: SSAValue) -> Iterator[Affine]:
    return (form for form in affine_forms(value) if not form.offset)


def polynomial(value: SSAValue, x: SSAValue, depth: int = LONGEST_FORMULA) -> Polynomial | None:
    """`value` as a polynomial in `x`."""
    op = value.owner
    if value is x:
        return Polynomial([0, 1])
    if not depth:
        return None
    if step := affine_step(op):
        inner = polynomial(step.input, x, depth - 1)
        return None if inner is None else inner * step.factor + step.offset
    if isinstance(op, nn.PowOp) and (power := number(op.rhs)) in (2, 3) and fills(op.lhs, value):
        base = polynomial(op.lhs, x, depth - 1)
        return None if base is None else base ** int(power)
    if isinstance(op, nn.AddOp | nn.MulOp):
        if (lhs := polynomial(op.lhs, x, depth - 1)) is None or (rhs := polynomial(op.rhs, x, depth - 1)) is None:
            return None
        return lhs + rhs if isinstance(op, nn.AddOp) else lhs * rhs
    return None


def are_close(found: Sequence[float], wanted: Sequence[float]) -> bool:
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(math.isclose(*pair, rel_tol=TOLERANCE) for pair in pairs)


def is_rounded(value: SSAValue) -> bool:
    """Whether `value` is the scaled input of a quantization that is spelled out, as Relay realizes one."""
    return any(isinstance(use.operation, nn.RoundOp) for use in value.uses)
