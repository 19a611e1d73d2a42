"""Compute only the rows that are read.

    slice(layer_norm(x + matmul(y, w)))  ->  layer_norm(slice(x) + matmul(slice(y), w))

A slice, or a take at constant places, moves up for as long as it is all that is read of a tensor. In a classifier
that reads one token it stops at the keys and values of the last attention. A narrowed tensor keeps its names.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ..dialects import graph, nn
from ..dialects.base import TensorOp
from ..dialects.dims import at_least
from ..dialects.names import add_names, read_location
from ..dialects.nn import build
from ..dialects.nn.build import array_of, shape_of
from . import fold_views
from .fold_constants import FoldConstant
from .rewriting import replace, rewrite
from .simplifying.views import source_axis

type Selection = nn.SliceOp | nn.TakeOp
type Axes = list[int | None]
"""For each operand, its axis that runs along a given axis of the result; None where the operand is shared."""


def _aligned(operand: SSAValue, from_end: int) -> int | None:
    shape = shape_of(operand)
    return len(shape) + from_end if -from_end <= len(shape) and shape[from_end] != 1 else None


def _operand_axes(op: TensorOp, axis: int) -> Axes | None:
    """None if the op mixes the elements along `axis`."""
    from_end, shared = axis - len(shape_of(op)), [None] * len(op.operands)
    match op:
        case nn.ElementwiseOp():
            return [_aligned(operand, from_end) for operand in op.operands]
        case nn.LayerNormOp() if from_end != -1:
            return [axis, *shared[1:]]
        case nn.MatmulOp() if from_end != -1:
            return [_aligned(op.lhs, from_end), None if from_end == -2 else _aligned(op.rhs, from_end), *shared[2:]]
        case nn.AttentionOp() if axis == 1:
            return [1, None, None, *(_aligned(mask, -2) for mask in op.operands[3:])]
        case nn.ReshapeOp() | nn.TransposeOp() if (source := source_axis(op, axis)) is not None:
            return [source]
    return None


def _selected_axes(op: Selection) -> list[int]:
    full = shape_of(op.input)
    if isinstance(op, nn.TakeOp):
        indices = array_of(op.indices)
        return (
            [op.axis] if indices is not None and indices.ndim == 1 and at_least(full[op.axis] - 1, indices.size) else []
        )
    return op.changed_axes


def _select(op: Selection, value: SSAValue, axis: int, own_axis: int) -> SSAValue:
    """Select on `own_axis` of `value` what `op` selects on `axis`."""
    if isinstance(op, nn.TakeOp):
        return op.rebuilt(value, build.constant(array_of(op.indices)), axis=own_axis).result
    return build.narrow(value, own_axis, op.starts[axis], op.shape[axis], op.all_steps[axis])


def _are_equal_constants(left: SSAValue, right: SSAValue) -> bool:
    mine, theirs = left.owner, right.owner
    return isinstance(mine, nn.ConstantOp) and isinstance(theirs, nn.ConstantOp) and mine.data == theirs.data


def _selects_alike(op: Selection, other: Operation) -> bool:
    if type(other) is not type(op) or other.properties != op.properties or other.operands[0] is not op.input:
        return False
    pairs = zip(op.operands[1:], other.operands[1:], strict=True)
    return all(_are_equal_constants(*pair) for pair in pairs)


class HoistSelection(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.SliceOp | nn.TakeOp, rewriter: PatternRewriter) -> None:
        producer, full = op.input.owner, shape_of(op.input)
        if not isinstance(producer, TensorOp) or not all(_selects_alike(op, use.operation) for use in op.input.uses):
            return
        routes = {axis: _operand_axes(producer, axis) for axis in _selected_axes(op)}
        if not routes or None in routes.values() or any(full[axis] == 1 for axis in routes) or 0 in shape_of(op):
            return
        operands = list(producer.operands)
        for axis, route in routes.items():
            for index, own_axis in enumerate(route or ()):
                if own_axis is not None:
                    operands[index] = _select(op, operands[index], axis, own_axis)
        changes = {"shape": shape_of(op)} if isinstance(producer, nn.ReshapeOp) else {}
        narrowed = producer.rebuilt(*operands, **changes).result
        add_names(narrowed, *read_location(producer))
        rewriter.insert(graph.detached_ops([narrowed]), InsertPoint.before(producer))
        for reader in graph.users(op.input):
            replace(rewriter, reader, narrowed)


@dataclass(frozen=True)
class NarrowToUsedRows(ModulePass):
    """Move slices up through ops that work row by row."""

    name = "narrow-to-used-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldConstant(), *fold_views.PATTERNS, HoistSelection())
