"""The `cpu` dialect: groups of ops that the native backend runs as one kernel."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from .base import parse_operands
from .tensors import require


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends a kernel with the tensors that it writes to memory."""

    name = "cpu.yield"
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class KernelOp(IRDLOperation):
    """Runs its body on its operands. Only what the body yields reaches memory; its constants are packed."""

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


CPU = Dialect("cpu", [KernelOp, YieldOp])
