"""Turn the simulation into integer ops.

    simulated_quantize(relu(conv(simulated_quantize(x), simulated_quantize(w))))
      ->  dequantize(requantize(qconv(quantize(x), constant)))

Each simulation becomes integers and a `quant.dequantize`. An op's rule looks through that to the integers, so the
dequantize remains only for ops that stay float. Models that come with quantize and dequantize ops are realized alike.
"""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from ..dialects import graph, nn, quant
from ..dialects.base import Operand, TensorOp
from ..dialects.names import error_at
from ..dialects.nn.build import array_of
from ..dialects.tensors import is_typed
from .quantizer.base import QuantizerPass
from .quantizer.config import QConfig
from .quantizer.grids import Grid, Integer, collapsed
from .quantizer.marks import Simulation, bypass, is_float, tensor_ops
from .quantizer.naming import KEPT, config_of, note
from .quantizer.rules import rule_for, store
from .quantizer.rules.layers import token_operands
from .quantizer.weights import LAYERS


def _simulated(op: Simulation, config: QConfig) -> Operand:
    if not op.mapping or any(array_of(operand) is None for operand in op.mapping):
        raise error_at(op, "has no constant scale yet; run quant-calibrate first")
    grid = Grid.of(op, config)
    return Integer(store(op.input, grid, config), grid.scale, grid.zero).real(op.result)


def _given(op: quant.QuantizeOp, config: QConfig) -> Operand | None:
    """A quantize that came with the model stays as it is, unless it can be computed without floats."""
    scale, zero = array_of(op.scale), array_of(op.zero_point)
    if scale is None or zero is None or not (scale > 0).all():
        return None
    stored = store(op.input, Grid(collapsed(scale), collapsed(zero), *op.bounds, op.dtype, op.ties), config)
    new_ops = graph.detached_ops([stored])
    if not any(isinstance(new, quant.QuantizeOp) for new in new_ops):
        return stored
    for new in new_ops:
        new.set_operands([])
    return None


def _realized(op: TensorOp, config: QConfig) -> Operand | None:
    if isinstance(op, Simulation):
        return _simulated(op, config)
    if isinstance(op, quant.QuantizeOp):
        return _given(op, config)
    if not is_typed(op.result) or not is_float(op.result) or config_of(op, config).precision == "float":
        return None
    return rule_for(op).realize(op, config)


def _require_integers(function: FuncOp) -> None:
    for op in tensor_ops(function):
        if isinstance(op, nn.ConstantOp | quant.DequantizeOp | nn.CastOp) or not is_float(op.result):
            continue
        if not isinstance(op, nn.SoftmaxOp) and KEPT not in op.attributes:
            raise error_at(
                op, "has no integer form, which integer_only needs; use the preset 'default', or give it a rule"
            )


@dataclass(frozen=True)
class QuantRealize(QuantizerPass):
    name = "quant-realize"

    def run(self, function: FuncOp, config: QConfig) -> None:
        for op in tensor_ops(function):
            if isinstance(op, quant.MarkOp):
                bypass(op)
        for op in tensor_ops(function):
            if (value := _realized(op, config)) is not None:
                graph.replace(op, value)
        graph.remove_dead_ops(function)
        for op in tensor_ops(function):
            if isinstance(op, quant.SimulatedTokenQuantizeOp):
                graph.replace(op, nn.MulOp(quant.DequantizeOp(*token_operands(op)), op.spread))
            elif isinstance(op, (*LAYERS, nn.AttentionOp)) and KEPT not in op.attributes and not config.integer_only:
                note(op, "its operands are not integers with scales that it can take")
        if config.integer_only:
            _require_integers(function)
