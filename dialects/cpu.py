"""The `cpu` dialect: the few ops that quantized arithmetic comes down to, and groups that run as one kernel."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from . import nn, params, quant
from .base import TensorOp, parse_operands, tensor_op
from .tensors import Tensor, broadcast, require, require_broadcasts_to, require_kind


@tensor_op
class SaturateOp(quant.SaturatingOp, nn.ElementwiseOp):
    """clip(round(x) + zero_point, min, max), for a float32 or an integer x. NaN gives min."""

    name = "cpu.saturate"
    input = operand_def()
    zero_point = operand_def()
    ties = params.choice("even", "away", "up", required=True)

    def infer(self, input: Tensor, zero_point: Tensor) -> Tensor:
        require_kind("a zero point", zero_point, "iu")
        require_broadcasts_to("a zero point", zero_point, input.shape)
        return self.saturated(input.shape)


@tensor_op
class RescaleOp(nn.ElementwiseOp):
    """round(x * multiplier * 2^(shift - 31)) as int64, with a multiplier and a shift for each element."""

    name = "cpu.rescale"
    input = operand_def()
    multiplier = operand_def()
    shift = operand_def()
    ties = params.choice("even", "away", "up", required=True)

    def infer(self, *operands: Tensor) -> Tensor:
        for operand in operands:
            require_kind("each operand", operand, "iu")
        return Tensor(broadcast(*(operand.shape for operand in operands)), np.dtype(np.int64))


@tensor_op
class IsqrtOp(nn.UnaryOp):
    """The greatest integer whose square is at most x, for x from 0 to 2^62."""

    name = "cpu.isqrt"
    KINDS: ClassVar[str] = "iu"


@tensor_op
class GatherOp(TensorOp):
    """table[..., index], where the table's other axes broadcast against the indices.

    An index is clipped to the axis. If `checked`, -1 is the last, and an index further outside is an error.
    """

    name = "cpu.gather"
    table = operand_def()
    indices = operand_def()
    checked = params.flag()

    def infer(self, table: Tensor, indices: Tensor) -> Tensor:
        require_kind("the indices", indices, "iu")
        require(table.rank and table.shape[-1] != 0, "the table needs a last axis that is not empty")
        return Tensor(broadcast(table.shape[:-1], indices.shape), table.dtype)


@tensor_op
class PoolOp(nn.PoolOp):
    """The sum, max or min, in `dtype`, of the elements of each window that are not padding."""

    name = "cpu.pool"
    kind = params.choice("sum", "max", "min", required=True)
    dtype = params.dtype()

    def infer(self, input: Tensor) -> Tensor:
        return Tensor(super().infer(input).shape, self.dtype)


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends a kernel with the tensors that it writes to memory."""

    name = "cpu.yield"
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class KernelOp(IRDLOperation):
    """Runs its body on its operands. Only what the body yields reaches memory."""

    name = "cpu.kernel"
    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(Pure())

    def __init__(self, inputs: Sequence[SSAValue], body: Block) -> None:
        types = body.last_op.operand_types if body.last_op else ()
        super().__init__(operands=[inputs], result_types=[types], regions=[Region(body)])

    def verify_(self) -> None:
        block = self.body.block
        require(block.arg_types == self.operand_types, "the body's arguments must have the operands' types")
        ends = isinstance(block.last_op, YieldOp) and block.last_op.operand_types == self.result_types
        require(ends, "the body must end by yielding the results")

    def print(self, printer: Printer) -> None:
        printer.print_string("(")
        printer.print_list(self.inputs, printer.print_ssa_value)
        printer.print_string(") ")
        printer.print_region(self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            inputs = parse_operands(parser)
        region = parser.parse_region()
        if len(region.blocks) != 1:
            parser.raise_error("a kernel's body is one block")
        return cls(inputs, region.detach_block(0))


CPU = Dialect("cpu", [GatherOp, IsqrtOp, KernelOp, PoolOp, RescaleOp, SaturateOp, YieldOp])
