"""Kernels that are a formula alone: elementwise ops, copies, and reductions along each row."""

from dataclasses import dataclass

from ....dialects import nn
from ..code import loop, minimum, vectors_of
from ..formula import Apply, Evaluator, Formula, Load, Store, Table
from ..group import Group
from ..isa import FLOAT32
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..totals import Total

VECTORS_A_TASK = 64


def plan(group: Group) -> Call:
    formula = group.formula(anchored=False)
    reduces = any(isinstance(op, nn.ReduceOp) for op in group.ops)
    return group.call(Rows(formula) if reduces else Map(formula))


def _width(frame: Frame, formula: Formula) -> int:
    """Several vectors at once hide latency and fill a vector of bytes, but strided lanes are each their own code."""
    accesses = [part.access for part in (*formula.nodes, *formula.stores) if isinstance(part, Load | Table | Store)]
    by_lane = any(access.column not in (0, 1) for access in accesses) or any(
        isinstance(node, Table) and not node.access.column for node in formula.nodes
    )
    return frame.isa.lanes(FLOAT32) * (1 if by_lane else 2 if len(formula.nodes) > 24 else 4)


@dataclass(frozen=True)
class Map(Kernel):
    formula: Formula

    def emit(self, frame: Frame) -> None:
        formula, evaluator = self.formula, Evaluator(self.formula, frame)
        lanes = min(_width(frame, formula), 1 << formula.columns.bit_length() - 1)
        vectors = ceil_div(formula.columns, lanes)
        chunks = ceil_div(vectors, VECTORS_A_TASK)
        each = ceil_div(vectors, chunks)
        with frame.share(formula.rows * chunks) as task:
            row, chunk = divide(task, chunks)
            with loop(chunk * each, minimum(chunk * each + each, vectors)) as vector:
                # The last vector overlaps the one before it, so that it needs no code of its own.
                column = minimum(vector * lanes, formula.columns - lanes) if formula.columns % lanes else vector * lanes
                known = dict(evaluator.scalars)
                for store in formula.stores:
                    evaluator.store(store, evaluator.value(store.node, known, row, column, lanes), row, column, lanes)


@dataclass(frozen=True)
class Rows(Kernel):
    """Sweeps a row once for each depth of reductions, and keeps in scratch what a later sweep reads."""

    formula: Formula

    def emit(self, frame: Frame) -> None:
        formula, evaluator = self.formula, Evaluator(self.formula, frame)
        sweep, varies = self._sweeps()
        applies = {index: node for index, node in enumerate(formula.nodes) if isinstance(node, Apply)}
        reductions = {index: node for index, node in applies.items() if node.op is nn.ReduceOp}
        kept = {
            operand
            for index, node in applies.items()
            for operand in node.operands
            if operand in applies and varies[operand] and sweep[operand] < sweep[index] - (index in reductions)
        }
        scratch = {index: frame.scratch(applies[index].dtype, formula.columns) for index in sorted(kept)}
        lanes = min(_width(frame, formula), 1 << formula.columns.bit_length() - 1)
        with frame.share(formula.rows) as row:
            uniform = dict(evaluator.scalars)
            for current in range(max(sweep) + 1):
                for index, node in enumerate(formula.nodes):
                    if sweep[index] == current and not varies[index] and not isinstance(node, Table):
                        evaluator.value(index, uniform, row, 0, 1)
                stores = [store for store in formula.stores if sweep[store.node] == current]
                for store in stores:
                    if not store.access.column:
                        evaluator.store(store, evaluator.value(store.node, dict(uniform), row, 0, 1), row, 0, 1)
                ending = {index: node for index, node in reductions.items() if sweep[index] == current + 1}
                totals = {index: Total(dict(node.params)["kind"], node.dtype, lanes) for index, node in ending.items()}
                earlier = {index: memory for index, memory in scratch.items() if sweep[index] < current}
                for column, count in vectors_of(formula.columns, lanes):
                    if current == 1:  # the first sweep is busy loading this row
                        evaluator.prefetch(row + 1, column, count)
                    known = uniform | {index: memory.load(column, count) for index, memory in earlier.items()}
                    for store in stores:
                        if store.access.column:
                            value = evaluator.value(store.node, known, row, column, count)
                            evaluator.store(store, value, row, column, count)
                    for index, memory in scratch.items():
                        if sweep[index] == current:
                            memory.store(column, evaluator.value(index, known, row, column, count).splat(count))
                    for index, node in ending.items():
                        totals[index].add(evaluator.value(node.operands[0], known, row, column, count).splat(count))
                uniform |= {index: total.result() for index, total in totals.items()}

    def _sweeps(self) -> tuple[list[int], list[bool]]:
        """For each node: the first sweep that can know it, and whether it varies along a row."""
        sweep: list[int] = []
        varies: list[bool] = []
        for node in self.formula.nodes:
            operands = node.operands if isinstance(node, Apply) else ()
            reduces = isinstance(node, Apply) and node.op is nn.ReduceOp
            strided = isinstance(node, Load | Table) and bool(node.access.column)
            sweep.append(max((sweep[operand] for operand in operands), default=0) + reduces)
            varies.append(strided or (not reduces and any(varies[operand] for operand in operands)))
        return sweep, varies
