"""What a model's layers cost, how wide each is, and why."""

from collections.abc import Collection
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph, nn
from ...dialects.dims import product, substitute, symbols
from ...dialects.tensors import info, is_typed
from .marks import tensor_ops
from .naming import KEPT, layer_name

TYPICAL_SIZE = 64
"""What a dynamic dimension other than the batch counts as."""


class Layer(NamedTuple):
    name: str
    op: str
    precision: str
    macs: int
    note: str


class Report(NamedTuple):
    layers: list[Layer]
    weight_bytes: int

    @property
    def int8_share(self) -> float:
        """The share of multiply-adds that are 8 bits by 8 bits."""
        total = sum(layer.macs for layer in self.layers)
        return sum(layer.macs for layer in self.layers if layer.precision == "int8") / total if total else 0


def report(module: ModuleOp) -> Report:
    function = graph.main(module)
    ops = tensor_ops(function)
    batch = {name for x in function.args if is_typed(x) for dim in info(x).shape[:1] for name in symbols(dim)}
    layers = [layer for op in ops if (layer := layer_of(op, batch))]
    return Report(layers, sum(op.array.nbytes for op in ops if isinstance(op, nn.ConstantOp)))


def layer_of(op: Any, batch: Collection[str] = ()) -> Layer | None:
    """None unless `op` is a convolution, matmul or attention. The dimensions named in `batch` count as 1."""
    if not isinstance(op, nn.ConvLikeOp | nn.MatmulLikeOp | nn.AttentionLikeOp):
        return None
    macs = _macs(op)
    macs = substitute(macs, {name: 1 if name in batch else TYPICAL_SIZE for name in symbols(macs)})
    return Layer(layer_name(op), op.name, _precision(op), cast(int, macs), getattr(op.attributes.get(KEPT), "data", ""))


def _precision(op: Any) -> str:
    types = [info(operand).dtype for operand in op.operands[:2]]
    return "float" if any(dtype.kind == "f" for dtype in types) else f"int{8 * max(dtype.itemsize for dtype in types)}"


def _macs(op: Any) -> Any:
    first, second, result = info(op.operands[0]).shape, info(op.operands[1]).shape, info(op.result).shape
    if isinstance(op, nn.AttentionLikeOp):
        return (product(first) + product(result)) * second[1]
    if isinstance(op, nn.TransposedOp):
        return product(first) * (second[0] // op.groups) * product(second[2:])
    return product(result) * (product(second[1:]) if isinstance(op, nn.ConvLikeOp) else first[-1])
