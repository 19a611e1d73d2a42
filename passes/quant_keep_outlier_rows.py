"""Keep exact the few rows of an embedding table that 8 bits serve worst.

    take(simulated_quantize(table), ids)  ->  take(simulated_quantize(table), ids) + take(errors, take(places, ids))

A row with one large entry has a coarse scale for all the others. Special tokens have such rows, and are in every input.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import graph, nn
from ..dialects.nn.build import array_of
from .quantizer.base import QuantizerPass
from .quantizer.config import QConfig
from .quantizer.grids import Grid
from .quantizer.marks import bound_scale, tensor_ops
from .quantizer.weights import weight_simulation

MOST_ROWS = 255
LARGEST_SHARE = 1 / 100


def _correct(op: nn.TakeOp, config: QConfig) -> None:
    simulation = weight_simulation(op.input)
    scale, table = bound_scale(simulation), array_of(simulation.input) if simulation else None
    if not simulation or scale is None or table is None or op.axis or scale.shape != (len(table), 1):
        return
    power = np.einsum("ij,ij->i", table, table, dtype=np.float32)
    coarseness = np.divide(np.square(scale[:, 0]), power, out=np.zeros_like(power), where=power > 0)
    rows = np.argsort(-coarseness, stable=True)[: min(MOST_ROWS, int(len(table) * LARGEST_SHARE))]
    if rows.size:
        grid = Grid.of(simulation, config)._replace(scale=scale[rows])
        errors = np.pad(table[rows] - grid.rounded(table[rows]) * grid.scale, [(1, 0), (0, 0)]).astype(table.dtype)
        places = np.zeros(len(table), np.int32)
        places[rows] = np.arange(1, rows.size + 1)
        correction = nn.TakeOp(errors, op.rebuilt(places, op.indices), axis=0, mode="clip")
        graph.replace(op, nn.AddOp(op.rebuilt(*op.operands), correction))


@dataclass(frozen=True)
class QuantKeepOutlierRows(QuantizerPass):
    name = "quant-keep-outlier-rows"

    def run(self, function: FuncOp, config: QConfig) -> None:
        for op in tensor_ops(function):
            if isinstance(op, nn.TakeOp):
                _correct(op, config)
