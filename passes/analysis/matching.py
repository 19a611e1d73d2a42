"""Which tensors of a quantized model stand for which tensors of the float model, found by their source names."""

from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ...dialects import graph, nn, quant
from ...dialects.names import names_of
from ...dialects.nn.build import array_of
from ...dialects.tensors import Array, info, may_match

VIEWS = (nn.ConstantOp, nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp)


class Grid(NamedTuple):
    """How integers stand for reals."""

    scale: Array
    zero_point: Array
    low: int
    high: int

    def real(self, integers: Array | int) -> Array:
        return np.subtract(integers, self.zero_point, dtype="float32") * self.scale

    def nearest(self, reals: Array) -> Array:
        return np.clip(np.rint(reals / self.scale) + self.zero_point, self.low, self.high)


class Match(NamedTuple):
    exact: SSAValue
    quantized: SSAValue
    grid: Grid | None
    """None if the quantized model holds the tensor in floats."""

    def real(self, stored: Array) -> Array:
        return (self.grid.real(stored) if self.grid else stored).astype(info(self.exact).dtype, copy=False)

    def stored(self, reals: Array) -> Array:
        return (self.grid.nearest(reals) if self.grid else reals).astype(info(self.quantized).dtype, copy=False)


def match_tensors(exact: FuncOp, quantized: FuncOp) -> list[Match]:
    """In the float model's order."""
    computed = [op.results[0] for op in exact.body.block.ops if op.results and not isinstance(op, nn.ConstantOp)]
    order = {value: index for index, value in enumerate(computed)}
    named = {name: value for value in computed for name in names_of(value)}
    found: dict[SSAValue, Match] = {}
    for value in (result for op in quantized.body.block.ops for result in op.results):
        # An op that absorbed a ReLU has the names from before and after it, and holds the last of those tensors.
        source = max((named[name] for name in names_of(value) if name in named), key=order.__getitem__, default=None)
        if source is None or isinstance(value.op, VIEWS) or not _is_like(value, source):
            continue
        grid, earlier = _grid_of(value), found.get(source)
        if not grid and info(value).dtype.kind != "f":
            continue
        # A later form of the tensor takes over, unless some op reads the earlier one, or it only undoes that one.
        if earlier is None or (len(graph.users(earlier.quantized)) == 1 and not _widens(value.op, earlier)):
            found[source] = Match(source, value, grid)
    return [found[value] for value in computed if value in found]


def _is_like(value: SSAValue, source: SSAValue) -> bool:
    return info(source).dtype.kind == "f" and may_match(info(value).shape, info(source).shape)


def _widens(op: Operation, earlier: Match) -> bool:
    return isinstance(op, quant.DequantizeOp) and op.input is earlier.quantized and earlier.grid is not None


def _grid_of(value: OpResult) -> Grid | None:
    """By the op that makes the integers, or else by one that reads them. Accumulators have none."""
    dtype, op = info(value).dtype, value.op
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        return None
    bounds = op.bounds if isinstance(op, quant.SaturatingOp) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    readings = [(op, ""), *((use.operation, _prefix(use.operation, use.index)) for use in value.uses)]
    for holder, prefix in readings:
        scale, zero_point = (_constant(getattr(holder, f"{prefix}{name}", None)) for name in ("scale", "zero_point"))
        if prefix is not None and scale is not None and zero_point is not None:
            return Grid(scale, zero_point, *bounds)
    return None


def _constant(given: Any) -> Array | None:
    """From an operand or a parameter."""
    array = array_of(given) if isinstance(given, SSAValue) else given
    return None if array is None else np.asarray(array, "float32")


def _prefix(user: Operation, operand: int) -> str | None:
    """How the names start of the scale and zero point with which an op reads an operand."""
    if isinstance(user, quant.QAddOp):
        return {0: "lhs_", 3: "rhs_"}.get(operand)
    return None if operand else "" if isinstance(user, quant.DequantizeOp) else "input_"
