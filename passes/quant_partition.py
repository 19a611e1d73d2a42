"""Choose the tensors that are stored as integers for all their readers, and mark each.

    relu(conv(x))  ->  stop_fusion(cast_hint(relu(conv(x))))

What lies between two marks runs as one kernel. Feature maps are stored. A token tensor stays float for the
residual stream, and only the layers that read it get a quantized copy, from `quant-annotate`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from ..dialects import graph, nn, quant
from ..dialects.nn.build import array_of
from ..dialects.tensors import is_typed
from .quantizer.base import QuantizerPass
from .quantizer.config import QConfig
from .quantizer.grids import Format, storage_type
from .quantizer.marks import MARKS, after, is_float, sole_user, tensor_ops, unmarked
from .quantizer.planning import Plan, serves, stored_format
from .quantizer.rules import rule_for
from .quantizer.rules.storing import clip_bounds
from .quantizer.weights import LAYERS

_SAME_KIND = nn.ElementwiseOp, nn.SpatialOp, nn.ConcatOp, nn.PadOp, nn.ResizeOp, nn.ReduceOp, nn.ReshapeOp, nn.SliceOp


def _feature_maps(function: FuncOp, config: QConfig) -> set[SSAValue]:
    """What convolutions give, and what follows from that alone. Without per-token scales, matmuls count too."""
    maps: set[SSAValue] = set()
    for op in tensor_ops(function):
        variables = [operand for operand in op.operands if array_of(operand) is None]
        is_source = isinstance(op, nn.FloatConvOp if config.token_scales else LAYERS)
        is_last_axis = isinstance(op, nn.ReduceOp) and len(op.axes) == 1
        follows = isinstance(op, _SAME_KIND) and not is_last_axis and variables and maps.issuperset(variables)
        if is_source or follows:
            maps.add(op.result)
    return maps


def _storage(value: SSAValue, plan: Plan, is_map: bool, config: QConfig) -> Format | None:
    op: Any = value.owner
    uses = list(value.uses)
    if op in plan.configs and (own := rule_for(op).stores(op, plan.configs[op])):
        return own
    if any(use.operation in plan.kept for use in uses):
        return None
    wanted = [format for use in uses if (format := plan.format(use.operation, use.index)) and not format.private]
    inputs = [format for format in wanted if format.kind == "input"]
    is_output = any(isinstance(use.operation, ReturnOp) for use in uses)
    if inputs and not is_output and (len(inputs) == len(uses) or is_map) and (is_map or config.integer_only):
        return max(inputs, key=lambda format: format.steps)
    if config.integer_only and (op in plan.configs or any(use.operation in plan.configs for use in uses)):
        is_mask = all(isinstance(use.operation, nn.AttentionOp) and use.index == 3 for use in uses)
        is_shared = len(uses) > 1 and not is_mask and not isinstance(op, nn.ConstantOp)
        return Format.wide(loose=True) if is_shared or (is_output and not isinstance(op, LAYERS)) else None
    if config.target == "onnx" and not is_output and _ends_convolution(value):
        return Format.activation(config)
    return None


def _ends_convolution(value: SSAValue) -> bool:
    """ONNX Runtime runs a convolution or a residual add on integers only if its result is quantized at once."""
    op: Any = value.owner
    op = op.input.owner if clip_bounds(op) else op
    is_residual = isinstance(op, nn.AddOp) and any(isinstance(unmarked(x).owner, nn.ConvOp) for x in op.operands)
    is_last = not clip_bounds(sole_user(value))
    return is_last and (isinstance(op, nn.ConvOp) or (is_residual and op is not value.owner))


@dataclass(frozen=True)
class QuantPartition(QuantizerPass):
    name = "quant-partition"
    PROMISE: ClassVar[str] = "exact"

    def run(self, function: FuncOp, config: QConfig) -> None:
        plan, maps = Plan(function, config), _feature_maps(function, config)
        stored: set[SSAValue] = set()
        for value in [*function.args, *(op.result for op in tensor_ops(function))]:
            op: Any = value.owner
            if not is_typed(value) or not is_float(value) or isinstance(op, (nn.ConstantOp, *MARKS)):
                continue
            if any(isinstance(user, MARKS) for user in graph.users(value)):
                continue
            if rule_for(op).carries(op) and (op.operands[0] in stored or stored_format(value)):
                stored.add(value)
            elif (format := _storage(value, plan, value in maps, config)) and not serves(stored_format(value), format):
                hint = quant.CastHintOp(value, dtype=storage_type(format.low, format.high))
                end = graph.insert(quant.StopFusionOp(hint), after(value))
                value.replace_uses_with_if(end, lambda use, hint=hint: use.operation is not hint)
                stored.add(end)
