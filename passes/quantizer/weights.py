"""A conv or matmul with a constant weight, as the accuracy passes see it.

An input with a scale for each channel is multiplied as integers only if the weight makes up for those scales:

    layer(simulated_quantize(x, scale * spread), simulated_quantize(weight * spread) / spread)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import nn, quant
from ...dialects.names import add_names, names_of
from ...dialects.nn.build import array_of, constant
from ...dialects.tensors import Array, info
from .config import QConfig
from .grids import SMALLEST_SCALE, Grid
from .marks import Simulation, bind, bound_scale, set_operand, simulation_of, tensor_ops
from .overflow import least_weight_scales

LAYERS = (nn.FloatConvOp, nn.MatmulOp)


def weight_simulation(value: SSAValue) -> Simulation | None:
    op = value.owner.lhs.owner if isinstance(value.owner, nn.DivOp) else value.owner
    return op if isinstance(op, Simulation) and op.kind == "weight" else None


def channel_axis(op: Operation) -> int:
    """Where the channels of an op's first operand lie."""
    return 1 if isinstance(op, nn.SpatialOp) and not op.channels_last else info(op.operands[0]).rank - 1


def output_axis(op: Operation) -> int:
    """The axis of a layer's weight that its output channels lie on."""
    return 0 if isinstance(op, nn.ConvLikeOp) else info(op.operands[1]).rank - 1 - getattr(op, "transpose_rhs", 0)


def as_filters(op: Operation, weight: Array) -> Array:
    """A view of a weight as [groups, outputs, inputs, taps], where the counts are those of one group."""
    if isinstance(op, nn.ConvLikeOp):
        return weight.reshape(op.groups, len(weight) // op.groups, weight.shape[1], -1)
    return (weight.T if output_axis(op) else weight)[None, :, :, None]


def peaks(array: Array, axes: Any = None) -> Array:
    return np.maximum(array.max(axes, initial=0), -array.min(axes, initial=0))


def weight_scale(peak: Array, high: int, config: QConfig) -> Array:
    """The scale of each channel, given its greatest magnitude."""
    peak = np.where(peak > 0, peak, peak.max(initial=0) or 1).astype(np.float64)
    if config.weight_scale != "channel":
        peak = 2 ** np.ceil(np.log2(peak.max())) if config.weight_scale == "power2" else peak.max()
    return np.maximum(peak / (high + (config.weight_scale != "channel")), SMALLEST_SCALE)


@dataclass
class Layer:
    op: nn.FloatConvOp | nn.MatmulOp
    simulation: Simulation

    @classmethod
    def of(cls, op: Operation) -> Layer | None:
        if not isinstance(op, LAYERS) or not (simulation := weight_simulation(op.operands[1])):
            return None
        weight = array_of(simulation.input)
        is_batched = isinstance(op, nn.MatmulOp) and info(op.rhs).rank > 2
        return None if weight is None or is_batched else cls(op, simulation)

    @property
    def weight(self) -> Array:
        """With the spread folded in."""
        return np.asarray(array_of(self.simulation.input))

    @property
    def filters(self) -> Array:
        return as_filters(self.op, self.weight)

    @property
    def bias(self) -> Array | None:
        """None if it is not constant."""
        return array_of(self.op.bias) if self.op.bias else np.zeros(self.weight.shape[output_axis(self.op)], np.float32)

    @property
    def spread(self) -> Array:
        """[groups, inputs]"""
        groups, _, inputs, _ = self.filters.shape
        divide = self.op.operands[1].owner
        if not isinstance(divide, nn.DivOp):
            return np.ones((groups, inputs), np.float32)
        return as_filters(self.op, np.broadcast_to(np.asarray(array_of(divide.rhs)), self.weight.shape))[:, 0, :, 0]

    @property
    def input_scale(self) -> float | None:
        """The input's scale apart from its spread. None if it is found at run time."""
        source = self.op.operands[0]
        while not (simulation := simulation_of(source)):
            if isinstance(source.owner, quant.SimulatedTokenQuantizeOp) or not getattr(source.owner, "operands", ()):
                return None
            source = source.owner.operands[0]  # pyright: ignore[reportAttributeAccessIssue]
        scale = bound_scale(simulation)
        return None if scale is None else float(scale.max() / self.spread.max())

    def grid(self, config: QConfig) -> Grid:
        return Grid.of(self.simulation, config)

    @property
    def scales(self) -> Array:
        """[groups, outputs]"""
        groups, outputs = self.filters.shape[:2]
        return np.broadcast_to(np.ravel(bound_scale(self.simulation)), groups * outputs).reshape(groups, outputs)  # pyright: ignore

    def set_scales(self, scales: Array) -> None:
        shape = [-1 if axis == output_axis(self.op) else 1 for axis in range(self.weight.ndim)]
        bind(self.simulation, scales.reshape(shape) if scales.ndim else scales)

    def choose_scales(self, config: QConfig) -> None:
        scales = weight_scale(peaks(self.filters, (2, 3)).ravel(), self.simulation.max, config)
        least = least_weight_scales(self.filters, self.bias, self.input_scale, config)
        self.set_scales(np.maximum(scales, least if scales.ndim else least.max()))

    def set_filters(self, filters: Array) -> None:
        is_transposed = output_axis(self.op) == 1
        weight = filters[0, :, :, 0].T if is_transposed else filters.reshape(self.weight.shape)
        value = constant(np.ascontiguousarray(weight, self.weight.dtype))
        add_names(value, names_of(self.simulation.input))
        old: Any = self.simulation.input.owner
        set_operand(self.simulation, 0, value)
        if old.result.first_use is None:
            Rewriter.erase_op(old)
            old.properties.clear()  # ops are cyclic, so its array would wait for the collector

    def spread_inputs(self, spread: Array, config: QConfig) -> None:
        """Make up for an input whose channels have scales in the ratios of `spread`."""
        groups, outputs, inputs, _ = self.filters.shape
        factor = spread.reshape(groups, 1, inputs, 1).astype(self.weight.dtype)
        self.set_filters(self.filters * factor)
        if isinstance(self.op, nn.MatmulOp):
            divisor = factor.reshape((-1,) if self.op.transpose_rhs else (-1, 1))
        else:
            divisor = np.repeat(factor, outputs if groups > 1 else 1, 1).reshape(
                -1, inputs, *[1] * (self.weight.ndim - 2)
            )
        set_operand(self.op, 1, nn.DivOp(self.simulation, divisor))
        self.choose_scales(config)

    def commit(self, rounded: Array, mean: Array | None) -> None:
        """Take `rounded` as the filters. The bias makes up for that at the `mean` input, [groups, inputs, taps]."""
        if mean is not None and self.bias is not None:
            balanced = (mean / self.spread[:, :, None]).astype(np.float32).reshape(len(mean), -1, 1)
            shift = (self.filters - rounded).reshape(*rounded.shape[:2], -1) @ balanced
            set_operand(self.op, 2, (self.bias + shift.ravel()).astype(self.weight.dtype))
        self.set_filters(rounded)


def layers(function: FuncOp) -> list[Layer]:
    return [layer for op in tensor_ops(function) if (layer := Layer.of(op))]
