"""Ops that rearrange or pick elements."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.dims import Dim, ceil_div
from ...dialects.nn import build
from ...dialects.tensors import broadcast, require
from ..lowering import movement
from ..lowering.arithmetic import greater, sub, where
from ..lowering.importer import Results
from ..lowering.sizes import dims_of, known
from ..lowering.unsupported import choose
from .node import Converter, Node


def _dims(node: Node, name: str, index: int) -> list[Dim]:
    """A list of sizes that is an attribute in older opsets and an input in newer ones."""
    return list(node.get(name, ()) if node.optional(index) is None else dims_of(node[index], name))


def _reshape(node: Node) -> Results:
    reshape = build.reshape if node.get("allowzero") else movement.reshape_keeping_zeros
    return reshape(node[0], dims_of(node[1], "shape"))


def _slice(node: Node) -> Results:
    x, starts, ends = node[0], _dims(node, "starts", 1), _dims(node, "ends", 2)
    axes, steps = node.numbers("axes", 3, range(len(starts))), node.numbers("steps", 4, [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = build.slice_axis(x, axis, start, end, step)
    return x


def _split(node: Node) -> Results:
    axis, count = node.axis(0), node.get("num_outputs", len(node.outputs))
    size = build.shape_of(node[0])[axis]
    part = ceil_div(size, count)
    return build.split(node[0], axis, _dims(node, "split", 1) or [*[part] * (count - 1), size - part * (count - 1)])


def _pad(node: Node) -> Results:
    widths, axes = _dims(node, "pads", 1), node.numbers("axes", 3, range(node.rank))
    require(len(widths) == 2 * len(axes), "needs two widths for each axis")
    given = {build.positive_axis(axis, node.rank): widths[index :: len(axes)] for index, axis in enumerate(axes)}
    padding = [given.get(axis, (0, 0))[side] for side in (0, 1) for axis in range(node.rank)]
    value = node.get("value", 0) if node.optional(2) is None else node[2]
    return movement.pad(node[0], padding, value, node.get("mode", "constant"))


def _gather(node: Node) -> Results:
    axis, index = node.axis(0), known(node[1])
    if index is not None and index.ndim == 0 and known(node[0]) is None:
        return movement.select(node[0], axis, index.item())
    return nn.TakeOp(node[0], node[1], axis=axis)


def _combination(node: Node) -> str:
    combinations = {"none": "replace"} | {name: name for name in ("add", "mul", "max", "min")}
    return choose(combinations, node.get("reduction", "none"), "reduction")


def _scatter(node: Node) -> Results:
    return movement.scatter(node[0], node[1], node[2], node.axis(0), _combination(node))


def _blocks(rearrange: Callable[[SSAValue, int, bool], SSAValue]) -> Converter:
    def convert(node: Node) -> Results:
        blocks_first = choose({"DCR": True, "CRD": False}, node.get("mode", "DCR"), "mode")
        return rearrange(node[0], node.required("blocksize"), blocks_first)

    return convert


def _reverse_sequence(node: Node) -> Results:
    shape, axis = build.shape_of(node[0]), node.get("time_axis", 0)
    steps, lengths = movement.positions(shape, axis), build.along(node[1], node.get("batch_axis", 1), node.rank)
    indices = where(greater(lengths, steps), sub(sub(lengths, 1), steps), steps)
    return nn.GatherOp(node[0], build.broadcast_to(indices, shape), axis=axis)


def _expand(node: Node) -> Results:
    return build.broadcast_to(node[0], broadcast(build.shape_of(node[0]), dims_of(node[1], "shape")))


OPS: dict[str, Converter] = {
    "Reshape": _reshape,
    "Flatten": lambda node: movement.as_matrix(node[0], node.get("axis", 1)),
    "Squeeze": lambda node: build.squeeze(node[0], node.numbers("axes", 1) or None),
    "Unsqueeze": lambda node: build.unsqueeze(node[0], node.numbers("axes", 1)),
    "Transpose": lambda node: build.transpose(node[0], node.get("perm", range(node.rank)[::-1])),
    "Concat": lambda node: build.concat(node.operands, node.required("axis")),
    "Expand": _expand,
    "Tile": lambda node: movement.tile(node[0], dims_of(node[1], "repeats")),
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Gather": _gather,
    "GatherElements": lambda node: nn.GatherOp(node[0], node[1], axis=node.axis(0)),
    "GatherND": lambda node: nn.GatherNdOp(node[0], node[1], batch_axes=node.get("batch_dims", 0)),
    "Scatter": _scatter,
    "ScatterElements": _scatter,
    "ScatterND": lambda node: nn.ScatterNdOp(*node.operands, combine=_combination(node)),
    "DepthToSpace": _blocks(movement.depth_to_space),
    "SpaceToDepth": _blocks(movement.space_to_depth),
    "Trilu": lambda node: movement.triangle(node[0], node.get("upper", 1), node.optional(1) or 0),
    "ReverseSequence": _reverse_sequence,
}
