"""Which inputs of a model have a batch axis, and whether their samples may be run apart."""

from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, nn
from ...dialects.base import TensorOp
from ...dialects.dims import Dim, Expr, substitute, symbols
from ...dialects.names import input_names
from ...dialects.nn.products import AttentionLikeOp
from ...dialects.nn.windows import WindowOp
from ...dialects.tensors import info, is_typed


class BatchAxis(NamedTuple):
    inputs: list[str]
    size: int | None
    """None if it is dynamic."""
    is_separable: bool
    """False for a dynamic axis 0 that is really something else, such as the tokens of one sentence."""


def batch_axis(function: FuncOp) -> BatchAxis:
    shapes = dict(zip(input_names(function), (info(argument).shape for argument in function.args), strict=True))
    firsts = {name: shape[0] for name, shape in shapes.items() if shape}
    results = [info(value).shape[0] for value in graph.outputs(function) if is_typed(value) and info(value).rank]
    dims: list[Dim] = [dim for dim in results if dim in firsts.values()] + list(firsts.values()) + [1]
    if isinstance(dims[0], int):
        return BatchAxis([name for name, dim in firsts.items() if dim == dims[0]], dims[0], True)
    dynamic = {name: dim for name, dim in firsts.items() if isinstance(dim, Expr)}
    sizes = set().union(*map(symbols, dynamic.values()))
    is_named_so = all("batch" in size.lower() for size in sizes)
    ops = (op for op in function.body.block.ops if op.results)
    return BatchAxis(list(dynamic), None, is_named_so or not any(_mixes(op, sizes) for op in ops))


def _mixes(op: Operation, sizes: set[str]) -> bool:
    """Whether one sample's result may depend on another sample, or on its place in the batch."""

    def axes(value: SSAValue) -> set[int]:
        shape = info(value).shape if is_typed(value) else ()
        return {axis for axis, dim in enumerate(shape) if symbols(dim) & sizes}

    read, written = set().union(*map(axes, op.operands)), axes(op.results[0])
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
    return bool(acted_on & axes(op.operands[0])) and not isinstance(op, nn.TransposeOp)
