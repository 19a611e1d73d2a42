"""A `cpu.kernel`'s body, read as a formula over the views that its operands and results have."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import cpu, nn
from ...dialects.base import TensorOp
from ...dialects.tensors import Array, info
from .formula import Accumulator, Apply, Formula, Literal, Load, Node, Store, Table
from .isa import Isa
from .kernel import Call, Kernel
from .views import Access, View


class Group:
    """What a kernel is planned from. `densify` gives a view with no gaps, through a copy if need be."""

    def __init__(
        self,
        isa: Isa,
        threads: int,
        ops: Sequence[TensorOp],
        operands: dict[SSAValue, View],
        constants: dict[SSAValue, Array],
        results: dict[SSAValue, View],
        densify: Callable[[View], View],
    ) -> None:
        self.isa, self.threads, self.ops, self.densify = isa, threads, ops, densify
        self.operands, self.constants, self.results = operands, constants, results
        self.arguments: dict[str, View | Array] = {}

    def view(self, value: SSAValue) -> View:
        return self.operands[value] if value in self.operands else View.of(self.constants[value])

    def call(self, kernel: Kernel, **arguments: View | Array) -> Call:
        return Call(kernel, self.arguments | arguments)

    def formula(self, anchored: bool = True) -> Formula:
        """Of all ops but an anchor, whose result is then the accumulator. Its operands join `arguments`."""
        ops = self.ops[anchored:]
        shape = np.broadcast_shapes(*(info(op.result).sizes for op in self.ops)) or (1,)
        for op in ops:
            if isinstance(op, nn.ReduceOp):
                shape = info(op.input).sizes
        nodes: list[Node] = [Accumulator()] if anchored else []
        numbers: dict[SSAValue, int] = {self.ops[0].result: 0} if anchored else {}
        views: dict[str, View] = {}

        def number(value: SSAValue, is_table: bool) -> int:
            if value in numbers and not is_table:
                return numbers[value]
            name, array = f"operand{len(nodes)}", self.constants.get(value)
            if is_table:
                table = self.view(value)
                views[name] = View(table.buffer, table.dtype, table.shape[:-1], table.strides[:-1], table.offset)
                nodes.append(Table(name, Access((), 0), table.shape[-1], table.strides[-1]))
                return len(nodes) - 1
            if array is not None and array.size == 1 and array.dtype.kind != "f" and not array.item():
                nodes.append(Literal(array.dtype))
            else:
                views[name] = self.view(value)
                nodes.append(Load(name, Access((), 0)))
            return numbers.setdefault(value, len(nodes) - 1)

        for op in ops:
            is_gather = isinstance(op, cpu.GatherOp)
            operands = tuple(number(value, is_gather and not index) for index, value in enumerate(op.operands))
            params = {name: getattr(op, name) for name in (*op.parameters(), "bounds") if hasattr(op, name)}
            numbers[op.result] = len(nodes)
            nodes.append(Apply(type(op), tuple(params.items()), operands, info(op.result).dtype))
        stored = [(number(value, False), view) for value, view in self.results.items()]
        views |= {f"result{index}": view for index, (_, view) in enumerate(stored)}
        self.arguments |= views
        strides = {name: view.broadcast(shape).strides for name, view in views.items()}
        if not anchored and not any(isinstance(op, nn.ReduceOp) for op in ops):
            shape, strides = _merge_columns(shape, strides)
        accesses = {name: Access.of(shape, own) for name, own in strides.items()}
        return Formula(
            math.prod(shape[:-1]),
            shape[-1],
            tuple(n._replace(access=accesses[n.argument]) if isinstance(n, Load | Table) else n for n in nodes),
            tuple(Store(node, f"result{i}", accesses[f"result{i}"]) for i, (node, _) in enumerate(stored)),
        )


def copy_formula(source: View, destination: View) -> Formula:
    views = {"source": source.strides or (0,), "destination": destination.strides or (0,)}
    shape, strides = _merge_columns(source.shape or (1,), views)
    load, store = (Access.of(shape, own) for own in strides.values())
    return Formula(math.prod(shape[:-1]), shape[-1], (Load("source", load),), (Store(0, "destination", store),))


def _merge_columns(
    shape: tuple[int, ...], strides: dict[str, tuple[int, ...]]
) -> tuple[tuple[int, ...], dict[str, tuple[int, ...]]]:
    """Make the rows as long as every view allows."""
    while len(shape) > 1:
        if shape[-1] == 1:
            shape, strides = shape[:-1], {name: own[:-1] for name, own in strides.items()}
        elif shape[-2] == 1 or all(own[-2] == own[-1] * shape[-1] for own in strides.values()):
            shape = (*shape[:-2], shape[-2] * shape[-1])
            strides = {name: (*own[:-2], own[-1]) for name, own in strides.items()}
        else:
            break
    return shape, strides
