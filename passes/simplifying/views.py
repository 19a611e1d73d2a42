"""Reshapes and transposes, seen as the order in which they read their source's elements."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.dims import Dim, Shape, product
from ...dialects.nn import build
from ...dialects.nn.build import shape_of

View = nn.ReshapeOp | nn.TransposeOp

LONGEST_CHAIN = 8
"""Chains are shortened from the top down, so one that is longer than this does not compose."""


class Run(NamedTuple):
    """`size` elements of the flattened source, `stride` apart."""

    size: Dim
    stride: Dim


class Plan(NamedTuple):
    """A reshape to `split`, a transpose by `axes` and a reshape to `shape`. Steps that do nothing are left out."""

    split: Shape
    axes: tuple[int, ...]
    shape: Shape

    def cost(self, source: Shape) -> int:
        permuted = tuple(self.split[axis] for axis in self.axes)
        return (self.split != source) + (list(self.axes) != sorted(self.axes)) + (permuted != self.shape)

    def apply(self, source: SSAValue) -> SSAValue:
        return build.reshape(build.transpose(build.reshape(source, self.split), self.axes), self.shape)


def views_above(value: SSAValue) -> tuple[SSAValue, list[View]]:
    """The source of `value`, and the views that lead from there to it."""
    chain: list[View] = []
    while isinstance(op := value.owner, View) and len(chain) < LONGEST_CHAIN:
        chain.append(op)
        value = op.input
    return value, chain[::-1]


def replay(source: SSAValue, chain: Iterable[View]) -> SSAValue:
    for view in chain:
        source = view.rebuilt(source).result
    return source


def source_axis(view: View, axis: int) -> int | None:
    """The input's axis that becomes `axis` of the result, whole and alone."""
    if isinstance(view, nn.TransposeOp):
        return view.axes[axis]
    return reshaped_axis(shape_of(view.input), view.shape, axis)


def reshaped_axis(before: Shape, after: Shape, axis: int) -> int | None:
    """The axis of `before` whose rows are those of `axis` after a reshape: as long, and as far apart."""
    wanted = after[axis], product(after[axis + 1 :])
    found = (index for index in reversed(range(len(before))) if (before[index], product(before[index + 1 :])) == wanted)
    return next(found, None)


def shortest_plan(chain: Sequence[View]) -> Plan | None:
    """The fewest views that do what `chain` does, if three are enough."""
    source, shape = shape_of(chain[0].input), shape_of(chain[-1])
    if (runs := _reading_order(chain)) is None:
        return None
    if len(runs) < 2:
        return Plan(shape, tuple(range(len(shape))), shape)
    plans = [_ending_in_transpose(runs, source, shape), _starting_with_transpose(runs, source, shape)]
    plans.append(_plan(runs, shape))
    return min(filter(None, plans), key=lambda plan: plan.cost(source), default=None)


def _reading_order(chain: Sequence[View]) -> list[Run] | None:
    """Nested loops over the source, outermost first, that visit it in the order of the chain's result."""
    runs: list[Run] = []
    for view in chain:
        if isinstance(view, nn.TransposeOp):
            shape = shape_of(view.input)
            if 0 in shape or (groups := _cut(runs or _merged([Run(product(shape), 1)]), shape)) is None:
                return None
            runs = _merged(run for axis in view.axes for run in groups[axis])
    return runs


def _merged(runs: Iterable[Run]) -> list[Run]:
    merged: list[Run] = []
    for run in runs:
        if merged and merged[-1].stride == run.size * run.stride:
            merged[-1] = Run(merged[-1].size * run.size, run.stride)
        elif run.size != 1:
            merged.append(run)
    return merged


def _cut(runs: Sequence[Run], shape: Shape) -> list[list[Run]] | None:
    """The runs that make up each axis of `shape`, if their borders agree."""
    pending, groups = list(reversed(runs)), []
    for needed in shape:
        groups.append([])
        while needed != 1:
            if not pending:
                return None
            run = pending.pop()
            if needed % run.size != 0:
                if run.size % needed != 0:
                    return None
                pending.append(rest := Run(run.size // needed, run.stride))
                run = Run(needed, rest.size * rest.stride)
            groups[-1].append(run)
            needed //= run.size
    return None if pending else groups


def _plan(runs: Sequence[Run], shape: Shape, unit_axes: Sequence[int] | None = None) -> Plan | None:
    """A transpose whose result has one axis for each run. Those of size 1 come from `unit_axes`, or stay in place."""
    wide = {run.stride: index for index, run in enumerate(runs) if run.size != 1}
    units = [index for index, run in enumerate(runs) if run.size == 1]
    order: list[int] = []
    stride: Dim = 1
    while wide:
        if stride not in wide:
            return None
        order.insert(0, wide.pop(stride))
        stride *= runs[order[0]].size
    for axis, index in zip(units if unit_axes is None else unit_axes, units, strict=True):
        order.insert(axis, index)
    return Plan(tuple(runs[index].size for index in order), tuple(map(order.index, range(len(runs)))), shape)


def _ending_in_transpose(runs: Sequence[Run], source: Shape, shape: Shape) -> Plan | None:
    groups = _cut(runs, shape)
    if groups is None or any(len(group) > 1 for group in groups):
        return None
    is_alike = len(source) == len(shape) and source.count(1) == shape.count(1)
    unit_axes = [axis for axis, size in enumerate(source) if size == 1] if is_alike else None
    return _plan([group[0] if group else Run(1, 0) for group in groups], shape, unit_axes)


def _starting_with_transpose(runs: Sequence[Run], source: Shape, shape: Shape) -> Plan | None:
    by_stride = {product(source[axis + 1 :]): axis for axis, size in enumerate(source) if size != 1}
    axes: list[int] = []
    for run in reversed(runs):
        stride = run.stride
        while stride != run.size * run.stride:
            if stride not in by_stride:
                return None
            axes.insert(0, by_stride.pop(stride))
            stride *= source[axes[0]]
    for axis in (axis for axis, size in enumerate(source) if size == 1):
        axes.insert(axis, axis)
    return None if by_stride else Plan(source, tuple(axes), shape)
