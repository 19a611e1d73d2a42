"""Elementwise ops and reductions. TOSA does integer arithmetic in 32 bits or more, so narrower types are widened."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph, nn
from ...dialects.tensors import DType, info, replace_dim
from ..expansion import Inexpressible
from .writer import REMEDY, Emitters, Source, Value, Writer, carrier

_ARITHMETIC: dict[type, str] = {
    nn.AddOp: "add",
    nn.SubOp: "sub",
    nn.MulOp: "mul",
    nn.MaxOp: "maximum",
    nn.MinOp: "minimum",
}
_BITWISE: dict[type, str] = {nn.AndOp: "and", nn.OrOp: "or", nn.XorOp: "xor", nn.NotOp: "not"}
_COMPARISONS: dict[type, tuple[str, bool, bool]] = {
    nn.EqualOp: ("equal", False, False),
    nn.NotEqualOp: ("equal", False, True),
    nn.GreaterOp: ("greater", False, False),
    nn.GreaterEqualOp: ("greater_equal", False, False),
    nn.LessOp: ("greater", True, False),
    nn.LessEqualOp: ("greater_equal", True, False),
}
"""TOSA's op, whether its operands are swapped, and whether its result is negated."""


def _widened(writer: Writer, x: Source) -> Source:
    if x.dtype == np.float64:
        raise Inexpressible(f"it has no float64; {REMEDY}")
    return writer.cast(x, np.int32) if x.dtype.kind != "f" and x.dtype.itemsize < 4 else x


def _wrapped(writer: Writer, x: Source, dtype: DType) -> Source:
    x = writer.cast(x, carrier(dtype))
    return writer.binary("bitwise_and", x, np.iinfo(dtype).max) if dtype.kind == "u" else x


def _in_wide_type(compute: Callable[..., Source | None]) -> Callable[..., Source | None]:
    def emit(writer: Writer, op: nn.TensorOp, *operands: Source) -> Source | None:
        result = compute(writer, op, *(_widened(writer, x) for x in operands))
        return None if result is None else _wrapped(writer, result, info(op.result).dtype)

    return emit


def _compare(writer: Writer, op: nn.CompareOp, *operands: Source) -> Source:
    name, swaps, negates = _COMPARISONS[type(op)]
    result = writer.elementwise(name, [_widened(writer, x) for x in (operands[::-1] if swaps else operands)], bool)
    return writer.elementwise("logical_not", [result]) if negates else result


def _bitwise(writer: Writer, op: nn.TensorOp, *operands: Source) -> Source:
    family = "logical" if operands[0].dtype.kind == "b" else "bitwise"
    return _wrapped(writer, writer.elementwise(f"{family}_{_BITWISE[type(op)]}", operands), info(op.result).dtype)


def _shift(writer: Writer, op: nn.BinaryOp, x: Source, amount: Source) -> Source:
    most = 8 * info(op.result).dtype.itemsize - 1
    amount = writer.binary("bitwise_and", amount, most) if isinstance(amount, Value) else amount & most
    if isinstance(op, nn.ShiftLeftOp):
        return writer.binary("logical_left_shift", x, amount)
    return writer.binary("arithmetic_right_shift", x, amount, round="false")


def _divide(writer: Writer, op: nn.BinaryOp, lhs: Source, rhs: Source) -> Source:
    if lhs.dtype.kind == "f":
        raise Inexpressible(f"it divides floats; {REMEDY}")
    is_zero, zero = writer.binary("equal", rhs, 0, dtype=bool), np.zeros((), lhs.dtype)
    divisor = writer.elementwise("select", [is_zero, np.ones((), lhs.dtype), rhs])
    quotient = writer.binary("intdiv", lhs, divisor)
    if isinstance(op, nn.FloorDivOp):
        rest = writer.binary("sub", lhs, writer.binary("mul", quotient, divisor))
        is_above = writer.elementwise(
            "greater", [zero, writer.binary("mul", rest, writer.clipped(divisor, -1, 1))], bool
        )
        quotient = writer.binary("sub", quotient, writer.cast(writer.cast(is_above, np.int32), lhs.dtype))
    return writer.elementwise("select", [is_zero, zero, quotient])


def _is_integer_root(value: SSAValue) -> bool:
    """Whether `value` is the middle of int64(sqrt(float64(int64)))."""
    root, readers = value.owner, graph.users(value)
    if not isinstance(root, nn.SqrtOp) or not isinstance(widen := root.input.owner, nn.CastOp):
        return False
    casts_back = all(isinstance(reader, nn.CastOp) and reader.dtype == np.int64 for reader in readers)
    return casts_back and widen.dtype == np.float64 and info(widen.input).dtype == np.int64


def _root(writer: Writer, op: nn.SqrtOp, x: Source) -> Source:
    """floor(sqrt(x)), bit by bit, which is how an integer layer norm stays free of floats."""
    if not _is_integer_root(op.result):
        raise Inexpressible(f"it computes in floats; {REMEDY}")
    root: Source = np.zeros((), np.int64)
    for bit in reversed(range(31)):
        tried = writer.binary("bitwise_or", root, 1 << bit)
        fits = writer.elementwise("greater_equal", [x, writer.binary("mul", tried, tried)], bool)
        root = writer.elementwise("select", [fits, tried, root])
    return root


def _cast(writer: Writer, op: nn.CastOp, x: Source) -> Source:
    if op.dtype == np.float64 and all(
        _is_integer_root(result) for user in graph.users(op.result) for result in user.results
    ):
        return x
    if op.dtype == np.float64 or (x.dtype.kind == "f" and op.dtype.kind in "iu"):
        raise Inexpressible(f"it lacks this cast; {REMEDY}")
    if op.dtype.kind == "b":
        return writer.elementwise("logical_not", [writer.binary("equal", _widened(writer, x), 0, dtype=bool)])
    return _wrapped(writer, _widened(writer, x) if x.dtype.kind == "b" else x, op.dtype)


def _reduce(writer: Writer, op: nn.ReduceOp, x: Value) -> Source:
    if op.kind not in ("sum", "max", "min") or x.dtype.kind == "f":
        raise Inexpressible(f"it lacks this reduction; {REMEDY}")
    stored = x.stored
    for axis in map(x.order.index, op.axes):
        shape: Any = replace_dim(stored.shape, axis, 1)
        stored = writer.op(f"reduce_{op.kind}", [stored], shape, x.dtype, axis=f"{axis} : i32")
    return writer.reshaped(stored.viewed(x.order), info(op.result).sizes)


EMITTERS: Emitters = {
    **dict.fromkeys(
        _ARITHMETIC, _in_wide_type(lambda writer, op, *pair: writer.elementwise(_ARITHMETIC[type(op)], pair))
    ),
    **dict.fromkeys(_BITWISE, _bitwise),
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys((nn.ShiftLeftOp, nn.ShiftRightOp), _in_wide_type(_shift)),
    **dict.fromkeys((nn.DivOp, nn.FloorDivOp), _in_wide_type(_divide)),
    nn.NegOp: _in_wide_type(lambda writer, op, x: writer.binary("mul", x, -1)),
    nn.AbsOp: _in_wide_type(lambda writer, op, x: writer.elementwise("abs", [x])),
    nn.ReluOp: _in_wide_type(lambda writer, op, x: writer.binary("maximum", x, 0)),
    nn.ReduceOp: _in_wide_type(_reduce),
    nn.ClipOp: lambda writer, op, x: writer.clipped(x, *op.bounds),
    nn.WhereOp: lambda writer, op, *operands: writer.elementwise("select", operands),
    nn.SqrtOp: _root,
    nn.CastOp: _cast,
}
