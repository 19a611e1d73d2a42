"""Rules for averages."""

from typing import Any

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.tensors import info
from ..config import QConfig
from ..grids import Format, Grid, integer_of, rescaling
from ..marks import sole_user, unmarked
from .movement import Passthrough
from .registry import register


class Average(Passthrough):
    """An exact sum of integers, rescaled once. The same ops pass integers through where they take a max or min."""

    def carries(self, op: Any) -> bool:
        return getattr(op, "kind", None) in ("max", "min")

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        if not (form := _integer_form(op)):
            return {}
        # Quantizing a tensor that is also read as floats would only add noise, and a pass over it.
        is_pool = not isinstance(op, nn.ReduceOp) or (len(op.axes) > 1 and 1 not in op.axes)
        is_alone = sole_user(op.input) is op or unmarked(op.input) is not op.input
        if is_pool and (is_alone or config.integer_only):
            # A global pool reads a small map with a long tail, so 16 bits cost little and gain much.
            is_wide = form[0] is quant.QMeanOp and config.target == "cpu" and not config.symmetric
            return {0: Format.wide(loose=True) if is_wide else Format.activation(config, loose=True)}
        return {0: Format.wide(loose=True)} if config.integer_only else {}

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        source, form = integer_of(op.input), _integer_form(op)
        if not (form and source and source.is_stored and source.is_scalar and grid.is_scalar):
            return None
        return form[0](*source, grid.scale, grid.zero, **form[1], **rescaling(grid, config))


def _integer_form(op: Any) -> tuple[type[quant.AveragingOp], dict[str, Any]] | None:
    if isinstance(op, nn.AvgPoolOp):
        return quant.QAvgPoolOp, op.param_values()
    if op.kind == "mean":
        return quant.QMeanOp, {"axes": op.axes, "keepdims": op.keepdims}
    if op.kind != "avg":
        return None
    first, sizes = 1 if op.channels_last else 2, op.split(info(op.input).shape)[2]
    if set(op.size) == {1}:
        return quant.QMeanOp, {"axes": range(first, first + len(sizes)), "keepdims": True}
    if not all(
        isinstance(size // parts, int) and size % parts == 0 for size, parts in zip(sizes, op.size, strict=True)
    ):
        return None
    kernel = [size // parts for size, parts in zip(sizes, op.size, strict=True)]
    return quant.QAvgPoolOp, {"kernel": kernel, "strides": kernel, "channels_last": op.channels_last}


for _op in (nn.AvgPoolOp, nn.AdaptivePoolOp, nn.ReduceOp):
    register(_op, Average())
