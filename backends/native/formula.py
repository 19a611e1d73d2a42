"""The elementwise part of a kernel: from operands in memory, and perhaps an accumulator, to results in memory."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from xdsl.ir import Operation

from ...dialects import cpu
from ...dialects.tensors import DType
from . import elementwise
from .code import Index, Value, concat, constant, maximum, minimum, select, vectors_of, when
from .isa import INT64
from .kernel import Frame
from .views import Access


class Accumulator(NamedTuple):
    """What the kernel's own loop nest computes."""


class Literal(NamedTuple):
    """A scalar zero, which LLVM can then fold away."""

    dtype: DType


class Load(NamedTuple):
    argument: str
    access: Access


class Table(NamedTuple):
    """The first operand of a gather."""

    argument: str
    access: Access
    size: int
    stride: int


class Apply(NamedTuple):
    op: type[Operation]
    params: tuple[tuple[str, Any], ...]
    operands: tuple[int, ...]
    dtype: DType


class Store(NamedTuple):
    node: int
    argument: str
    access: Access


Node = Accumulator | Literal | Load | Table | Apply


@dataclass(frozen=True)
class Formula:
    """Nodes refer to earlier ones by index. Every tensor is seen as a matrix of the kernel's `rows` and `columns`."""

    rows: int
    columns: int
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]


class Evaluator:
    """Writes a formula's code. Make it at the top of a kernel, where it loads the scalars."""

    def __init__(self, formula: Formula, frame: Frame) -> None:
        self.formula, self.frame = formula, frame
        self.scalars = {
            index: frame[node.argument].load()
            for index, node in enumerate(formula.nodes)
            if isinstance(node, Load) and node.access.is_scalar
        }

    def finish(self, accumulator: Value, row: Index, column: Index) -> None:
        """Compute and store all results for the columns that `accumulator` holds."""
        # LLVM would narrow 24 or 48 lanes one by one.
        most = accumulator.lanes if accumulator.lanes % 8 else 1 << accumulator.lanes.bit_length() - 1
        for first, lanes in vectors_of(accumulator.lanes, most):
            known, own = self.scalars | {0: accumulator[first : first + lanes]}, column + first
            for store in self.formula.stores:
                self.store(store, self.value(store.node, known, row, own, lanes), row, own, lanes)

    def prefetch(self, row: Index, column: Index, lanes: int) -> None:
        """Ask early for these columns of every operand and result: another core's cache may hold them."""
        for part in (*self.formula.nodes, *self.formula.stores):
            if isinstance(part, Load | Store) and part.access.column == 1 and part.access.varies_by_row:
                self.frame[part.argument].prefetch(part.access.offset(row, column), lanes, isinstance(part, Store))

    def store(self, store: Store, value: Value, row: Index, column: Index, lanes: int) -> None:
        self.frame[store.argument].store(store.access.offset(row, column), value.splat(lanes), store.access.column)

    def value(self, index: int, known: dict[int, Value], row: Index, column: Index, lanes: int) -> Value:
        """Node `index`, as a scalar if it is the same in all columns. Adds what it computes to `known`."""
        if index not in known:
            node = self.formula.nodes[index]
            if isinstance(node, Literal):
                known[index] = constant(0, node.dtype)
            elif isinstance(node, Load):
                known[index] = self.frame[node.argument].load(
                    node.access.offset(row, column), lanes, node.access.column
                )
            elif isinstance(node, Apply):
                is_gather, params = node.op is cpu.GatherOp, SimpleNamespace(isa=self.frame.isa, **dict(node.params))
                operands = [self.value(operand, known, row, column, lanes) for operand in node.operands[is_gather:]]
                if is_gather:
                    table = self.formula.nodes[node.operands[0]]
                    known[index] = self._gather(table, operands[0].cast(INT64), params.checked, row, column, lanes)
                else:
                    known[index] = elementwise.apply(node.op, params, operands)
        return known[index]

    def _gather(self, table: Any, indices: Value, checked: bool, row: Index, column: Index, lanes: int) -> Value:
        memory, stride = self.frame[table.argument].at(table.access.offset(row, column)), table.access.column
        given = select(indices < 0, indices + table.size, indices) if checked else indices
        inside = minimum(maximum(given, 0), table.size - 1)
        if checked:
            self._report(indices, ~inside.equals(given), table.size)
        if indices.lanes == 1:
            return memory.load(inside * table.stride, lanes, stride)
        return concat([memory.load(inside[lane] * table.stride + lane * stride) for lane in range(lanes)])

    def _report(self, indices: Value, outside: Value, size: int) -> None:
        """Leave the step's number, a bad index and the axis' size where the caller looks for them."""
        flags = outside.cast(INT64)
        with when(flags.fold(maximum) > 0):
            worst = select(outside, indices, -(2**63)).fold(maximum)
            self.frame["fault"].store(0, concat([self.frame["step"].load(), worst, constant(size)]))
