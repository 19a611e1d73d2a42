"""The product of two tensors that are both computed, with batch axes."""

import math
from dataclasses import dataclass

import numpy as np

from ....dialects import nn
from ....dialects.tensors import info
from ..code import loop, minimum
from ..formula import Evaluator, Formula
from ..group import Group
from ..kernel import Call, Frame, Kernel
from ..operands import Packer
from ..schedule import Schedule, widths
from ..staging import copy
from ..tiles import Tile, choose_dot, shift
from ..views import Access


def plan(group: Group, op: nn.MatmulLikeOp) -> Call:
    lhs, rhs, result = group.view(op.lhs), group.view(op.rhs), info(op.result)
    *batch, rows, columns = result.sizes
    depth = lhs.shape[-1]
    if depth > 1 and lhs.strides[-1] != 1:
        lhs = group.densify(lhs)
    lhs, rhs = (view.broadcast((*batch, *view.shape[-2:])) for view in (lhs, rhs))
    whole = np.iinfo(rhs.dtype if rhs.dtype.kind != "f" else np.int8)
    dot = choose_dot(group.isa, lhs.dtype, (whole.min, whole.max), result.dtype, exact=True)
    tile = Tile.choose(group.isa, dot, rows, columns)
    strides = (rhs.strides[-1], rhs.strides[-2]) if op.transpose_rhs else (rhs.strides[-2], rhs.strides[-1])
    packer = Packer(tile, depth, columns, strides, shift(lhs.dtype, dot.activation))
    schedule = Schedule.choose(
        tile, group.threads, math.prod(batch), rows, depth * dot.activation.itemsize, packer.panels, 0
    )
    left, right = (Access.of(view.shape[:-1], view.strides[:-1]) for view in (lhs, rhs))
    return group.call(Matmul(packer, schedule, left, right, group.formula()), lhs=lhs, rhs=rhs)


@dataclass(frozen=True)
class Matmul(Kernel):
    packer: Packer
    schedule: Schedule
    lhs: Access
    """Where each row of each matrix starts."""
    rhs: Access
    formula: Formula

    def emit(self, frame: Frame) -> None:
        packer, tile, schedule, evaluator = self.packer, self.packer.tile, self.schedule, Evaluator(self.formula, frame)
        staged = frame.scratch(tile.dot.activation, schedule.band * packer.depth)
        packed = frame.scratch(tile.dot.weight, packer.panel_size)
        with schedule.tasks(frame) as (matrix, first, stop, first_panel, stop_panel):
            with loop(stop - first) as row:
                copy(frame["lhs"].at(self.lhs.offset(matrix, first + row)), staged.at(row * packer.depth), packer.depth)
            with loop(first_panel, stop_panel) as panel:
                packer.pack(frame["rhs"].at(self.rhs.offset(matrix)), panel, packed)
                with loop((stop - first + (tile.rows - 1)) // tile.rows) as index:
                    rows = [minimum(index * tile.rows + row, stop - first - 1) for row in range(tile.rows)]
                    totals = packer.multiply([staged.at(row * packer.depth) for row in rows], packed)
                    for lanes in widths(panel, packer.panels, tile.width, packer.columns):
                        for place, row in enumerate(rows):
                            evaluator.finish(
                                totals.row(place)[:lanes], matrix * schedule.rows + first + row, panel * tile.width
                            )
