"""Marks that the quantizer's early passes leave for its later ones."""

from xdsl.irdl import operand_def, var_operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..nn.elementwise import ElementwiseOp
from ..tensors import Tensor, require, require_broadcasts_to, require_kind
from .conversions import FLOAT32, require_mapping


@tensor_op
class SimulatedQuantizeOp(ElementwiseOp):
    """A float tensor as quantization would leave it: (clip(round(x / scale) + zero, min, max) - zero) * scale.

    The scale and zero point follow the input once it is calibrated; until then the op changes nothing.
    """

    name = "quant.simulated_quantize"
    input = operand_def()
    mapping = var_operand_def()
    kind = params.choice("input", "weight", "activation", required=True)
    min = params.integer()
    max = params.integer()
    ties = params.choice("even", "away", required=True)

    def infer(self, input: Tensor, *mapping: Tensor) -> Tensor:
        require_kind("the input", input, "f")
        require(len(mapping) in (0, 2), "takes both a scale and a zero point, or neither")
        require(self.min <= self.max, f"the range [{self.min}, {self.max}] is empty")
        if mapping:
            require_mapping(input.shape, *mapping)
        return input


@tensor_op
class SimulatedTokenQuantizeOp(TensorOp):
    """A float tensor as 8 bits would leave it, if each row of x / spread took its scale from its own range."""

    name = "quant.simulated_token_quantize"
    input = operand_def()
    spread = operand_def()

    def infer(self, input: Tensor, spread: Tensor) -> Tensor:
        require(input.rank and input.dtype == spread.dtype == FLOAT32, "takes rows of float32 and a float32 spread")
        require_broadcasts_to("the spread", spread, input.shape[-1:])
        return input


class MarkOp(ElementwiseOp):
    input = operand_def()

    def infer(self, input: Tensor) -> Tensor:
        return input


@tensor_op
class CastHintOp(MarkOp):
    """The input, unchanged. Asks that it be stored as `dtype` once it is realized."""

    name = "quant.cast_hint"
    dtype = params.dtype()


@tensor_op
class StopFusionOp(MarkOp):
    """The input, unchanged. Marks the end of a partition."""

    name = "quant.stop_fusion"
