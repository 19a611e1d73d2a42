"""Rules for softmax and layer norm."""

from typing import Any

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.nn.build import array_of
from ....dialects.tensors import info
from ..config import QConfig
from ..grids import Format, Grid, integer_of, rescaling
from .registry import Rule, register
from .storing import exact, integer_or_constant


class Softmax(Rule):
    """Between 8-bit tensors, which `quant-fuse-softmax` turns into a `quant.qsoftmax`."""

    def stores(self, op: Any, config: QConfig) -> Format | None:
        return Format.activation(config, min(config.nbit_input, 8)) if config.quantize_softmax else None

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        format = self.stores(op, config)
        return {0: format} if format else {}


class LayerNorm(Rule):
    """Without floats: `quant.qnormalize`, then the scale and bias as one `quant.qadd`."""

    def wants(self, op: nn.LayerNormOp, config: QConfig) -> dict[int, Format]:
        return {0: Format.wide()} if config.integer_only else {}

    def produce(self, op: nn.LayerNormOp, grid: Grid, config: QConfig) -> Operand | None:
        source, scale, bias = integer_of(op.input), array_of(op.scale), integer_or_constant(op.bias)
        length, normalize = info(op.input).shape[-1], quant.QNormalizeOp
        if not (config.integer_only and source and source.is_scalar and source.dtype == np.int16):
            return None
        if scale is None or not bias or not isinstance(length, int) or length > normalize.LONGEST_ROW:
            return None
        epsilon = min(round(op.epsilon * (length / float(source.scale)) ** 2), normalize.LARGEST_EPSILON)
        rows = exact(normalize(source.value, epsilon=epsilon), scale / 2**normalize.FRACTION_BITS)
        return quant.QAddOp(*rows, *bias, grid.scale, grid.zero, **rescaling(grid, config))


register(nn.SoftmaxOp, Softmax())
register(nn.LayerNormOp, LayerNorm())
