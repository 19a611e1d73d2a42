"""Which inputs of a model have a batch axis, and whether their samples may be run apart."""

from typing import NamedTuple, cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, nn
from ...dialects.base import TensorOp
from ...dialects.dims import Expr, Shape, product, substitute, symbols
from ...dialects.names import input_names
from ...dialects.nn.products import AttentionLikeOp
from ...dialects.nn.windows import WindowOp
from ...dialects.tensors import info, is_typed

_SMALL_TENSOR = 2**18
_MOST_SAMPLES = 256


class BatchAxis(NamedTuple):
    inputs: list[str]
    size: int | None
    """None if it is dynamic."""
    is_separable: bool
    """False for a dynamic axis 0 that is really something else, such as the tokens of one sentence."""
    outputs: list[int | None]
    """The axis on which each output has its samples, if any."""


def batch_axis(function: FuncOp) -> BatchAxis:
    shapes = dict(zip(input_names(function), map(_shape, function.args), strict=True))
    firsts = {name: shape[0] for name, shape in shapes.items() if shape}
    results = list(map(_shape, graph.outputs(function)))
    batch, *_ = *(shape[0] for shape in results if shape and shape[0] in firsts.values()), *firsts.values(), 1
    if isinstance(batch, int):
        inputs = [name for name, dim in firsts.items() if dim == batch]
        return BatchAxis(inputs, batch, True, [0 if shape[:1] == (batch,) else None for shape in results])
    dynamic = {name: dim for name, dim in firsts.items() if isinstance(dim, Expr)}
    sizes = set().union(*map(symbols, dynamic.values()))
    is_named_so = all("batch" in size.lower() for size in sizes)
    is_separable = is_named_so or not any(_mixes(op, sizes) for op in function.body.block.ops if op.results)
    outputs = [min(_axes(value, sizes), default=None) for value in graph.outputs(function)]
    return BatchAxis(list(dynamic), None, is_separable, outputs)


def economical_batch_size(function: FuncOp) -> int:
    """For a dynamic batch: enough samples to hide the cost of a call, while the largest tensor stays small."""
    values = [*function.args, *(result for op in function.body.block.ops for result in op.results)]
    counts = [count for value in values if isinstance(count := product(_shape(value)), Expr)]
    sizes = set().union(*map(symbols, counts))
    if len(sizes) != 1:
        return 1
    largest = max(cast(int, substitute(count, dict.fromkeys(sizes, 1))) for count in counts)
    return min(max(_SMALL_TENSOR // max(largest, 1), 1), _MOST_SAMPLES)


def _shape(value: SSAValue) -> Shape:
    return info(value).shape if is_typed(value) else ()


def _axes(value: SSAValue, sizes: set[str]) -> set[int]:
    return {axis for axis, dim in enumerate(_shape(value)) if symbols(dim) & sizes}


def _mixes(op: Operation, sizes: set[str]) -> bool:
    """Whether one sample's result may depend on another sample, or on its place in the batch."""
    read, written = set().union(*(_axes(operand, sizes) for operand in op.operands)), _axes(op.results[0], sizes)
    if isinstance(op, nn.SizesOp):
        return any(symbols(dim) & sizes for dim in op.values)
    if not read:
        return bool(written) and isinstance(op, nn.IotaOp)
    if len(written) != 1 or (isinstance(op, WindowOp | AttentionLikeOp) and read != {0}):
        return True
    if substitute(info(op.results[0]).shape[written.pop()], dict.fromkeys(sizes, 0)) != 0:
        return True  # padded or shortened
    values = op.param_values() if isinstance(op, TensorOp) else {}
    acted_on = {values.get("axis"), *values.get("axes", ())}
    return bool(acted_on & _axes(op.operands[0], sizes)) and not isinstance(op, nn.TransposeOp)
