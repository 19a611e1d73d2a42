"""Elementwise ops."""

from typing import Any

import numpy as np

from ...dialects import nn
from ...dialects.nn import build
from ...dialects.tensors import DType, info
from .builder import Builder, Emitter, Input


def working_type(dtype: DType) -> DType:
    """Runtimes do little arithmetic on narrow or unsigned integers. A cast back wraps as those would have."""
    if dtype.kind == "f" or dtype.itemsize == 8:
        return dtype
    return np.dtype(np.int64 if dtype == np.uint32 else np.int32)


def widened(b: Builder, op: nn.TensorOp, compute: Any, operands: Any = None) -> str:
    """`compute` of the op's operands in their working type."""
    operands = op.operands if operands is None else operands
    dtype = working_type(info(operands[0]).dtype)
    result = compute(*(b.cast(operand, dtype) for operand in operands))
    is_ready = dtype == info(op.result).dtype or isinstance(op, nn.CompareOp | nn.ArgReduceOp | nn.ArgsortOp)
    return result if is_ready else b.cast(result, info(op.result).dtype)


def _plain(type: str, **attributes: Any) -> Emitter:
    return lambda b, op: widened(b, op, lambda *inputs: b.node(type, *inputs, **attributes))


def _bitwise(type: str) -> Emitter:
    return lambda b, op: b.node(type if info(op.result).dtype.kind == "b" else f"Bitwise{type}", *op.operands)


def _number(op: nn.TensorOp, value: float) -> Input:
    return np.asarray(value, working_type(info(op.result).dtype))


def _is_float(op: nn.TensorOp) -> bool:
    return info(op.result).dtype.kind == "f"


def _relu(b: Builder, op: nn.ReluOp) -> str:
    return b.node("Relu", op.input) if _is_float(op) else widened(b, op, lambda x: b.node("Max", x, _number(op, 0)))


def _clip(b: Builder, op: nn.ClipOp) -> str:
    # ONNX takes a missing bound for the greatest finite number.
    return widened(b, op, lambda x: b.node("Clip", x, *(_number(op, bound) for bound in op.bounds)))


def _math(b: Builder, op: nn.MathOp) -> str | None:
    if op.function == "trunc":
        return b.node("Mul", b.node("Sign", op.input), b.node("Floor", b.node("Abs", op.input)))
    return None if op.function.startswith(("log", "exp")) else b.node(op.function.title(), op.input)


def _floor_divide(b: Builder, op: nn.FloorDivOp) -> str:
    return b.node("Floor", b.node("Div", *op.operands)) if _is_float(op) else widened(b, op, b.floor_divide)


def _modulo(b: Builder, op: nn.ModOp) -> str | None:
    if not _is_float(op):
        return _plain("Mod")(b, op)
    rest = b.node("Mod", *op.operands, fmod=1)
    is_opposed = b.node("Less", b.node("Mul", b.node("Sign", rest), op.rhs), _number(op, 0))
    return b.node("Where", is_opposed, b.node("Add", rest, op.rhs), rest)


def _remainder(b: Builder, op: nn.RemOp) -> str:
    if _is_float(op):
        return b.node("Mod", *op.operands, fmod=1)
    return widened(b, op, lambda lhs, rhs: b.node("Sub", lhs, b.node("Mul", b.node("Div", lhs, rhs), rhs)))


def _shift(b: Builder, op: nn.BinaryOp) -> str:
    """BitShift takes only unsigned integers, so the bits of a negative number are flipped around a shift right."""
    dtype = info(op.result).dtype
    mask, counts = 8 * dtype.itemsize - 1, build.array_of(op.rhs)
    if counts is None:
        count = b.node("BitwiseAnd", b.cast(op.rhs, np.uint64), np.uint64(mask))
    else:
        count = counts.astype(np.uint64) & np.uint64(mask)
    x, direction = b.cast(op.lhs, np.uint64), "LEFT" if isinstance(op, nn.ShiftLeftOp) else "RIGHT"
    if direction == "LEFT" or dtype.kind == "u":
        return b.cast(b.node("BitShift", x, count, direction=direction), dtype)
    sign = b.cast(b.node("Neg", b.cast(b.node("BitShift", x, np.uint64(63), direction="RIGHT"), np.int64)), np.uint64)
    shifted = b.node("BitShift", b.node("BitwiseXor", x, sign), count, direction="RIGHT")
    return b.cast(b.node("BitwiseXor", shifted, sign), dtype)


def _cast(b: Builder, op: nn.CastOp) -> str:
    x: Input = op.input
    if info(op.input).dtype.kind == "f" and op.dtype.kind in "iu":
        # ONNX leaves open what NaN and numbers past the range become.
        wide = working_type(op.dtype if op.dtype != np.uint64 else np.dtype(np.int64))
        x, low = b.cast(op.input, np.float64), np.float64(np.iinfo(wide).min)
        x = b.node("Clip", b.node("Where", b.node("IsNaN", x), np.float64(0), x), low, np.nextafter(-low, 0))
        x = b.cast(x, wide) if wide != op.dtype else x
    return b.cast(x, op.dtype)


_SAME = {
    nn.AbsOp: "Abs",
    nn.NegOp: "Neg",
    nn.SignOp: "Sign",
    nn.FloorOp: "Floor",
    nn.CeilOp: "Ceil",
    nn.SqrtOp: "Sqrt",
    nn.ExpOp: "Exp",
    nn.LogOp: "Log",
    nn.ErfOp: "Erf",
    nn.TanhOp: "Tanh",
    nn.SigmoidOp: "Sigmoid",
    nn.HardSwishOp: "HardSwish",
    nn.SoftplusOp: "Softplus",
    nn.PowOp: "Pow",
    nn.MaxOp: "Max",
    nn.MinOp: "Min",
    nn.AddOp: "Add",
    nn.SubOp: "Sub",
    nn.MulOp: "Mul",
    nn.DivOp: "Div",
    nn.EqualOp: "Equal",
    nn.LessOp: "Less",
    nn.LessEqualOp: "LessOrEqual",
    nn.GreaterOp: "Greater",
    nn.GreaterEqualOp: "GreaterOrEqual",
}
EMITTERS: dict[type, Emitter] = {
    **{op: _plain(type) for op, type in _SAME.items()},
    **{op: _bitwise(op.name.removeprefix("nn.").title()) for op in (nn.AndOp, nn.OrOp, nn.XorOp, nn.NotOp)},
    nn.NotEqualOp: lambda b, op: b.node("Not", _plain("Equal")(b, op)),
    nn.RsqrtOp: lambda b, op: b.node("Reciprocal", b.node("Sqrt", op.input)),
    nn.RoundOp: lambda b, op: b.node("Round", op.input) if op.ties == "even" else None,
    nn.GeluOp: lambda b, op: b.node("Gelu", op.input, approximate="tanh" if op.approximate else None),
    nn.LeakyReluOp: lambda b, op: b.node("LeakyRelu", op.input, alpha=op.alpha),
    nn.WhereOp: lambda b, op: widened(b, op, lambda *sides: b.node("Where", op.condition, *sides), op.operands[1:]),
    nn.ReluOp: _relu,
    nn.ClipOp: _clip,
    nn.MathOp: _math,
    nn.FloorDivOp: _floor_divide,
    nn.ModOp: _modulo,
    nn.RemOp: _remainder,
    nn.ShiftLeftOp: _shift,
    nn.ShiftRightOp: _shift,
    nn.CastOp: _cast,
}
