"""Add the three parts of a quantized model beside `@main`, as Relay's `partition_conversions` does.

`@quantize_inputs` gives what `@quantized_main` takes, and that gives what `@dequantize_outputs` takes. The middle
part is what a device without floats would run; `fully_integral` makes a float tensor in it an error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ..dialects import graph, nn, quant
from ..dialects.names import error_at, input_names, output_names
from .quantizer.base import QuantizerPass
from .quantizer.marks import is_float, tensor_ops


def _extract(name: str, inputs: dict[SSAValue, str], ops: Sequence[Operation], outputs: dict[SSAValue, str]) -> FuncOp:
    builder = graph.ModelBuilder()
    copies = {value: builder.input(port, value.type) for value, port in inputs.items()}
    for op in ops:
        builder.block.add_op(op.clone(copies))
    function = graph.main(builder.finish([copies[value] for value in outputs], list(outputs.values())))
    function.detach()
    function.sym_name = StringAttr(name)
    graph.remove_dead_ops(function)
    return function


def _crossing(made: Sequence[SSAValue], later: Sequence[Operation]) -> dict[SSAValue, str]:
    read = {operand for op in later for operand in op.operands}
    return {value: f"tensor{index}" for index, value in enumerate(filter(read.__contains__, made))}


@dataclass(frozen=True)
class QuantPartitionConversions(QuantizerPass):
    name = "quant-partition-conversions"
    PROMISE: ClassVar[str] = "exact"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        main = graph.main(op)
        constants = [step for step in tensor_ops(main) if isinstance(step, nn.ConstantOp)]
        steps = [step for step in tensor_ops(main) if not isinstance(step, nn.ConstantOp)]
        inputs: dict[SSAValue, str] = dict(zip(main.args, input_names(main), strict=True))
        first = [step for step in steps if isinstance(step, quant.QuantizeOp) and step.input in inputs]
        last = [step for step in steps if isinstance(step, quant.DequantizeOp) and step.result in graph.outputs(main)]
        last = [step for step in last if all(user is main.body.block.last_op for user in graph.users(step.result))]
        middle = [step for step in steps if step not in first and step not in last]
        if self.options().partition_conversions == "fully_integral":
            for step in middle:
                if any(map(is_float, (step.result, step.operands[0]))):
                    raise error_at(step, "is float, which partition_conversions = 'fully_integral' forbids")
        end = [*last, *list(main.body.block.ops)[-1:]]
        into = _crossing([*inputs, *(step.result for step in first)], [*middle, *end])
        out_of = _crossing([*into, *(step.result for step in middle)], end)
        parts = (
            _extract("quantize_inputs", inputs, [*constants, *first], into),
            _extract("quantized_main", into, [*constants, *middle], out_of),
            _extract(
                "dequantize_outputs",
                out_of,
                [*constants, *last],
                dict(zip(graph.outputs(main), output_names(main), strict=True)),
            ),
        )
        op.body.block.add_ops(parts)
