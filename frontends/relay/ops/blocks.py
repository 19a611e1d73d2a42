"""Padding, and the ops that trade space for depth or for batch."""

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import Dim, product
from ....dialects.nn import build
from ....dialects.tensors import info, replace_dim
from ...lowering import movement
from ...lowering.unsupported import choose
from ..converters import Ints, Pairs, Value, converts
from .layouts import Layout


def _widths(pairs: Pairs, first_axis: int, rank: int) -> list[Dim]:
    pairs = [*[(0, 0)] * first_axis, *pairs, *[(0, 0)] * (rank - first_axis - len(pairs))]
    return [pair[side] for side in (0, 1) for pair in pairs]


@converts("nn.pad")
def _pad(
    data: Value, value: Value | None = None, *, pad_width: Pairs, pad_mode: str = "constant", pad_value: float = 0
) -> Operand:
    """Before TVM 0.8, the value was an attribute."""
    fill = pad_value if value is None else build.cast(value, info(data).dtype)
    return movement.pad(data, _widths(pad_width, 0, 0), fill, pad_mode)


@converts("nn.mirror_pad")
def _mirror_pad(data: Value, *, pad_width: Pairs, mode: str = "SYMMETRIC") -> Operand:
    return movement.pad(data, _widths(pad_width, 0, 0), mode=mode.lower())


@converts("nn.dilate")
def _dilate(data: Value, *, strides: Ints = (1, 1), dilation_value: float = 0) -> Operand:
    for axis, stride in enumerate(strides):
        shape = info(data).shape
        after = replace_dim((0,) * (len(shape) + 1), axis + 1, stride - 1)
        spaced = movement.pad(build.unsqueeze(data, [axis + 1]), [0] * len(after) + [*after], dilation_value)
        data = build.narrow(movement.flatten(spaced, axis, axis + 1), axis, 0, (shape[axis] - 1) * stride + 1)
    return data


@converts("nn.depth_to_space")
def _depth_to_space(data: Value, *, block_size: int = 1, layout: str = "", mode: str = "DCR") -> Operand:
    layouts, blocks_first = Layout(2, layout), choose({"DCR": True, "CDR": False, "CRD": False}, mode, "mode")
    return layouts.leave(movement.depth_to_space(layouts.enter(data), block_size, blocks_first))


@converts("nn.space_to_depth")
def _space_to_depth(data: Value, *, block_size: int = 1, layout: str = "", mode: str = "") -> Operand:
    """TVM ignores the mode."""
    layouts = Layout(2, layout)
    return layouts.leave(movement.space_to_depth(layouts.enter(data), block_size, True))


@converts("vision.yolo_reorg")
def _yolo_reorg(data: Value, *, stride: int = 1) -> Operand:
    """Darknet's own order, which reads the input as if it had fewer and larger planes."""
    batch, channels, height, width = info(data).shape
    planes = build.reshape(data, [batch, channels // stride**2, height * stride, width * stride])
    shape = [batch, channels * stride**2, height // stride, width // stride]
    return build.reshape(movement.space_to_depth(planes, stride, True), shape)


@converts("nn.space_to_batch_nd")
def _space_to_batch(data: Value, *, paddings: Pairs, block_shape: Ints = (1, 1), pad_value: float = 0) -> Operand:
    data, count = movement.pad(data, _widths(paddings, 1, info(data).rank), pad_value), len(block_shape)
    batch, *sizes = info(data).shape
    cells, rest = [size // block for size, block in zip(sizes, block_shape, strict=False)], sizes[count:]
    parts = build.reshape(data, [batch, *(n for pair in zip(cells, block_shape, strict=True) for n in pair), -1])
    moved = build.transpose(parts, [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), -1])
    return build.reshape(moved, [batch * product(block_shape), *cells, *rest])


@converts("nn.batch_to_space_nd")
def _batch_to_space(data: Value, *, crops: Pairs, block_shape: Ints = (1, 1)) -> Operand:
    (batch, *sizes), count = info(data).shape, len(block_shape)
    batch //= product(block_shape)
    parts = build.reshape(data, [*block_shape, batch, *sizes[:count], -1])
    moved = build.transpose(parts, [count, *(a for i in range(count) for a in (count + 1 + i, i)), -1])
    whole = [size * block for size, block in zip(sizes, block_shape, strict=False)]
    merged = nn.ReshapeOp(moved, shape=[batch, *whole, *sizes[count:]]).result
    return movement.pad(merged, [-width for width in _widths(crops, 1, info(data).rank)])
