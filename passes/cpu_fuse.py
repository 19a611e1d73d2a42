"""Group ops into kernels, so that only each group's results reach memory.

    saturate(cast(qconv(x)) * s + cast(y) * t)  ->  cpu.kernel(x, y, ...) { ... }

A kernel is a convolution, matmul, pool or attention with the elementwise ops after it, or elementwise ops and
reductions along rows. Kernels run in the order in which they are opened, so an op may join the latest one that it
reads from, or any later one.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import ClassVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects import cpu, graph, nn
from ..dialects.base import TensorOp
from ..dialects.dims import Shape
from ..dialects.names import add_names, names_of
from ..dialects.tensors import info

MOST_OPS = 96
MOST_REPEATED = 4
VIEWS = (nn.ConstantOp, nn.ReshapeOp, nn.TransposeOp, nn.SliceOp, nn.BroadcastOp)


@dataclass(eq=False)
class Group:
    position: int
    shape: Shape | None
    """What its loops cover; None if nothing may join it."""
    is_anchored: bool = False
    is_kernel: bool = True
    has_reduction: bool = False
    ops: dict[Operation, None] = field(default_factory=dict)

    def takes(self, op: TensorOp, reduces: bool) -> bool:
        if self.shape is None or len(self.ops) >= MOST_OPS:
            return False
        if reduces:
            return not self.is_anchored and info(op.operands[0]).shape == self.shape
        shape = info(op.result).shape
        return shape == self.shape or (self.has_reduction and shape == (*self.shape[:-1], 1))


class Grouping:
    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.home: dict[SSAValue, Group] = {}
        """The group that computes a value for others, or that a view must follow."""
        self.repeated: dict[SSAValue, list[TensorOp]] = {}
        """Cheap ops that widen a narrow tensor. Each reader repeats them, so that the wide one is never stored."""

    def add(self, op: TensorOp) -> None:
        if isinstance(op, VIEWS):
            if latest := self.stored(*op.operands):
                self.home[op.result] = latest
            return
        from ..backends.native import elementwise, kernels

        tensors = [info(value) for value in (*op.operands, op.result)]
        is_native = all(tensor.is_static and math.prod(tensor.sizes) for tensor in tensors)
        reduces = is_native and kernels.is_row_reduction(op)
        if reduces or (is_native and elementwise.is_elementwise(op)):
            if chain := self._widening(op):
                self.repeated[op.result] = chain
            else:
                self._join(op, reduces)
            return
        self.stored(*op.operands)
        is_anchor = is_native and kernels.is_anchor(op)
        has_epilogue = is_anchor and kernels.ANCHORS[type(op)].has_epilogue
        group = self._open(info(op.result).shape if has_epilogue else None)
        group.is_anchored, group.is_kernel = True, is_anchor
        group.ops[op], self.home[op.result] = None, group

    def stored(self, *values: SSAValue) -> Group | None:
        """See that the values are in memory, and return the last group that they wait for."""
        for value in values:
            if value in self.repeated and value not in self.home:
                self._join(self.repeated[value][-1], False)
        return self._latest(values)

    def _widening(self, op: TensorOp) -> list[TensorOp] | None:
        source, *others = op.operands
        if isinstance(op, nn.CastOp) and source not in self.repeated:
            is_narrow = info(source).dtype.itemsize < min(op.dtype.itemsize, 4)
            return [op] if is_narrow else None
        chain = self.repeated.get(source, [])
        is_cheap = isinstance(op, nn.CastOp | nn.AddOp | nn.SubOp | nn.MulOp) and info(op.result).dtype.itemsize >= 4
        fits = is_cheap and 0 < len(chain) < MOST_REPEATED
        return [*chain, op] if fits and all(isinstance(other.owner, nn.ConstantOp) for other in others) else None

    def _join(self, op: TensorOp, reduces: bool) -> None:
        tables = op.operands[:1] if isinstance(op, cpu.GatherOp) else ()
        self.stored(*tables)
        ops = [*(step for value in op.operands[len(tables) :] for step in self.repeated.get(value, ())), op]
        results = {step.result for step in ops}
        read = [*tables, *(value for step in ops for value in step.operands if value not in results)]
        latest = self._latest(read)

        def fits(group: Group) -> bool:
            # What is read through a view, or as a table, must be whole before the kernel starts.
            inside = (
                value.owner in group.ops and value not in tables for value in read if self.home.get(value) is group
            )
            return group.takes(op, reduces) and all(inside)

        # Rows that were swept for one reduction are swept for the next as well.
        siblings = [group for group in self.groups[-1:] if group.has_reduction or (reduces and not group.is_anchored)]
        group = next(filter(fits, [*filter(None, [latest]), *siblings]), None)
        group = group or self._open(info(op.operands[0] if reduces else op.result).shape)
        group.ops.update(dict.fromkeys(ops))
        group.has_reduction |= reduces
        self.home[op.result] = group

    def _latest(self, values: Sequence[SSAValue]) -> Group | None:
        return max(
            (self.home[value] for value in values if value in self.home), key=attrgetter("position"), default=None
        )

    def _open(self, shape: Shape | None) -> Group:
        self.groups.append(Group(len(self.groups), shape))
        return self.groups[-1]


def fuse(function: FuncOp) -> None:
    graph.remove_dead_ops(function)
    block, grouping = function.body.block, Grouping()
    *body, end = block.ops
    if not all(isinstance(op, TensorOp) and not isinstance(op, nn.OpaqueOp) for op in body):
        return
    for op in body:
        grouping.add(cast(TensorOp, op))
    grouping.stored(*end.operands)
    views = [op for op in body if isinstance(op, VIEWS)]
    inputs = {
        group: list(dict.fromkeys(value for op in group.ops for value in op.operands if value.owner not in group.ops))
        for group in grouping.groups
    }
    shared = {*end.operands, *(value for op in views for value in op.operands), *itertools.chain(*inputs.values())}
    following: dict[Group | None, list[Operation]] = defaultdict(list)
    for op in views:
        following[grouping.home.get(op.results[0])].append(op)
    renamed: dict[SSAValue, SSAValue] = {}

    def keep(op: Operation) -> None:
        op.set_operands([renamed.get(value, value) for value in op.operands])
        op.detach()
        block.add_op(op)

    for op in following[None]:
        keep(op)
    for group in grouping.groups:
        if group.is_kernel:
            results = [r for op in group.ops for r in op.results if r in shared and grouping.home.get(r) is group]
            inner = Block(arg_types=[value.type for value in inputs[group]])
            mapping: dict[SSAValue, SSAValue] = dict(zip(inputs[group], inner.args, strict=True))
            inner.add_ops([op.clone_without_regions(mapping) for op in group.ops])
            _name_after_weight(next(iter(group.ops)), mapping)
            inner.add_op(cpu.YieldOp(*(mapping[result] for result in results)))
            kernel = cpu.KernelOp([renamed.get(value, value) for value in inputs[group]], inner)
            block.add_op(kernel)
            renamed.update(zip(results, kernel.results, strict=True))
        else:
            keep(next(iter(group.ops)))
        for op in following[group]:
            keep(op)
    keep(end)
    graph.remove_dead_ops(function)


def _name_after_weight(op: Operation, mapping: dict[SSAValue, SSAValue]) -> None:
    """Users know a layer by its weight, which inside a kernel is a nameless argument."""
    if isinstance(op, nn.ConvLikeOp | nn.MatmulLikeOp) and isinstance(op.operands[1].owner, nn.ConstantOp):
        add_names(mapping[op.result], names_of(op.operands[1]))


@dataclass(frozen=True)
class CpuFuse(ModulePass):
    """Group each anchor with the elementwise ops after it, and elementwise ops with reductions along rows."""

    name = "cpu-fuse"
    PROMISE: ClassVar[str] = "exact"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in graph.functions(op):
            fuse(function)
