"""Which operands the rules want as integers, once the options have had their say."""

from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import nn, quant
from ...dialects.base import TensorOp
from ...dialects.dims import product
from ...dialects.tensors import info, is_typed
from .config import QConfig
from .grids import Format, format_of
from .marks import MARKS, Simulation, is_float, tensor_ops
from .naming import config_of, note, require_known_layers
from .rules import rule_for
from .weights import LAYERS

_RELAY_NAMES = {
    "nn.conv": ("nn.conv1d", "nn.conv2d", "nn.conv3d"),
    "nn.conv_transpose": ("nn.conv2d_transpose",),
    "nn.matmul": ("nn.dense", "nn.batch_matmul"),
    "nn.avg_pool": ("nn.avg_pool2d",),
    "nn.adaptive_pool": ("nn.adaptive_avg_pool2d", "nn.global_avg_pool2d"),
    "nn.reduce": ("mean", "nn.adaptive_avg_pool2d", "nn.global_avg_pool2d"),
    "nn.add": ("add",),
    "nn.mul": ("multiply",),
}


class Plan:
    """`configs` has the options of each op that may be quantized, and `wanted` the formats of its operands."""

    def __init__(self, function: FuncOp, config: QConfig) -> None:
        require_known_layers(function, config)
        ops = [op for op in tensor_ops(function) if _computes_floats(op)]
        convs = [op for op in ops if isinstance(op, nn.FloatConvOp)]
        skipped = {op for index, op in enumerate(convs) if index in config.skip_conv_layers}
        masks = _mask_tensors(ops)
        self.configs: dict[Operation, QConfig] = {}
        self.wanted: dict[Operation, dict[int, Format]] = {}
        self.kept: set[Operation] = set()
        for op in ops:
            own = config_of(op, config)
            if reason := _reason_for_float(op, own, op in skipped):
                note(op, reason)
                self.kept.add(op)
            elif op.result not in masks:
                self.configs[op], self.wanted[op] = own, rule_for(op).wants(op, own)
                if own.precision == "int16" and isinstance(op, LAYERS):
                    note(op, "precision = 'int16' was asked for")

    def format(self, op: Operation, index: int) -> Format | None:
        return self.wanted.get(op, {}).get(index)


def _computes_floats(op: TensorOp) -> bool:
    if isinstance(op, (nn.ConstantOp, *MARKS)) or not all(map(is_typed, (op.result, *op.operands))):
        return False
    return is_float(op.result) and all(product(info(value).shape) != 0 for value in (op.result, *op.operands))


def _reason_for_float(op: Operation, config: QConfig, is_skipped: bool) -> str | None:
    if config.precision == "float":
        return "precision = 'float' was asked for"
    if is_skipped or (config.skip_dense_layer and isinstance(op, nn.MatmulOp)):
        return f"skip_{'conv_layers' if is_skipped else 'dense_layer'} names it"
    enabled = config.debug_enabled_ops
    if enabled is not None and {op.name, *_RELAY_NAMES.get(op.name, ())}.isdisjoint(enabled):
        return "debug_enabled_ops leaves it out"
    return None


def _mask_tensors(ops: list[TensorOp]) -> set[SSAValue]:
    """The tensors that serve only to mask attention. They have no range to speak of."""
    masks: set[SSAValue] = set()
    for op in reversed(ops):
        if not isinstance(op, LAYERS) and all(
            (isinstance(use.operation, nn.AttentionOp) and use.index == 3) or masks.intersection(use.operation.results)
            for use in op.result.uses
        ):
            masks.add(op.result)
    return masks


def stored_format(value: SSAValue) -> Format | None:
    """The format that `value` already has: it is simulated, dequantized, or moved from a tensor that is."""
    while True:
        op: Any = value.owner
        if isinstance(op, Simulation):
            return format_of(op)
        if isinstance(op, quant.DequantizeOp) and info(op.input).dtype.itemsize <= 2:
            return Format(0, 256 ** info(op.input).dtype.itemsize - 1, loose=True)
        if not isinstance(op, quant.MarkOp) and not rule_for(op).carries(op):
            return None
        value = op.operands[0]


def serves(stored: Format | None, wanted: Format) -> bool:
    if stored is None or stored.loose:
        return stored is not None
    if wanted.private:
        return stored[:3] == wanted[:3]
    # A symmetric range has one step less than an asymmetric one of as many bits.
    return wanted.loose or (stored.steps | 1 == wanted.steps | 1 and wanted.kind == "input") or stored[:2] == wanted[:2]


def ties_of(config: QConfig) -> str:
    return "away" if config.target == "relay" or (config.preset == "relay" and config.target == "cpu") else "even"
