"""Ops that rearrange or pick elements."""

from functools import partial

from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import replace_dim
from ...lowering import movement
from ...lowering.arithmetic import equal, where
from ...lowering.importer import Results
from ...lowering.unsupported import choose
from ..call import Call, converts, register

_SHAPE = "ShapeTensor|Shape|shape"
_BOUNDS = ", ".join(f"{word}Tensor|{word}TensorList|{word.lower()}" for word in ("Starts", "Ends", "Strides"))
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "edge": "edge", "circular": "wrap"}

register(
    "reshape",
    f"reshape reshape2(X, {_SHAPE})",
    lambda call: movement.reshape_keeping_zeros(call[0], call.dims(1, "shape")),
)
register(
    "flatten",
    "flatten_contiguous_range",
    lambda call: movement.flatten(call[0], call.get("start_axis"), call.get("stop_axis")),
)
register("", "flatten flatten2", lambda call: movement.as_matrix(call[0], call.get("axis", 1)))
register("transpose", "transpose transpose2", lambda call: build.transpose(call[0], call.get("perm|axis")))
register("concat", "concat(X, AxisTensor|axis)", lambda call: build.concat(call.tensors(0), call.axis(1)))
register("stack", "stack -> Y", lambda call: movement.stack(call.tensors(0), call.get("axis", 0)))
register(
    "tile",
    "tile(X, RepeatTimes|repeat_times_tensor|repeat_times)",
    lambda call: movement.tile(call[0], call.dims(1, "repeats")),
)
register("flip", "flip", lambda call: movement.flip(call[0], call.get("axis")))
register("gather_nd", "gather_nd(X, Index)", lambda call: nn.GatherNdOp(call[0], call[1]))
register("tril", "", lambda call: movement.triangle(call[0], False, call.get("diagonal", 0)))
register("triu", "tril_triu", lambda call: movement.triangle(call[0], not call.get("lower"), call.get("diagonal", 0)))


@converts("squeeze", "squeeze squeeze2(X, axes)")
def _squeeze(call: Call) -> Results:
    axes = call.integers(1, "axes") or range(call.rank)
    return build.squeeze(call[0], [axis for axis in axes if call.rank and build.shape_of(call[0])[axis] == 1])


@converts("unsqueeze", "unsqueeze unsqueeze2(X, AxesTensor|AxesTensorList|axes)")
def _unsqueeze(call: Call) -> Results:
    shape = list(build.shape_of(call[0]))
    for axis in call.integers(1, "axes"):
        shape.insert(build.positive_axis(axis, len(shape) + 1), 1)
    return build.reshape(call[0], shape)


@converts("split", "split(X, SectionsTensorList|sections, AxisTensor|axis)")
def _split(call: Call) -> Results:
    axis, sizes = call.axis(2), call.dims(1, "sizes")
    whole = build.shape_of(call[0])[axis]
    sizes = [whole - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return build.split(call[0], axis, sizes or [whole // call.result_count] * call.result_count)


@converts("split_with_num", "")
def _split_evenly(call: Call) -> Results:
    return _split(Call([call.arguments[0], [], call.arguments[1]], call.attributes, call.result_count))


def _unstack(call: Call) -> Results:
    return [movement.select(call[0], call.get("axis", 0), index) for index in range(call.result_count)]


register("unstack", "unstack -> Y", _unstack)
register("unbind", "unbind", _unstack)


@converts("slice strided_slice", f"slice strided_slice(Input, {_BOUNDS})")
def _slice(call: Call) -> Results:
    x, axes = call[0], call.get("axes")
    steps = call.integers(3, "steps") or [1] * len(axes)
    for axis, start, end, step in zip(axes, call.dims(1, "start"), call.dims(2, "end"), steps, strict=True):
        is_last = start == -1 and end == 0 and step > 0 and axis in call.get("decrease_axis", ())
        x = build.slice_axis(x, axis, start, None if is_last else end, step)
    return build.squeeze(x, call.get("decrease_axis", []))


@converts("expand", "expand_v2(X, Shape|expand_shapes_tensor|shape)")
def _expand(call: Call) -> Results:
    shape = call.dims(1, "shape")
    own = [1] * (len(shape) - call.rank) + list(build.shape_of(call[0]))
    return build.broadcast_to(call[0], [old if new in (-1, 1) else new for old, new in zip(own, shape, strict=True)])


@converts("expand_as", "expand_as_v2(X, Y)")
def _expand_as(call: Call) -> Results:
    return build.broadcast_to(
        call[0], call.get("target_shape") if call.optional(1) is None else build.shape_of(call[1])
    )


@converts("gather index_select", "gather index_select(X, Index, Axis|axis|dim)")
def _gather(call: Call) -> Results:
    indices = movement.flatten(call[1], 0) if build.shape_of(call[1]) else call[1]
    return nn.TakeOp(call[0], indices, axis=call.axis(2, call.get("axis", 0)))


@converts("take_along_axis", "take_along_axis(Input, Index) -> Result")
def _take_along_axis(call: Call) -> Results:
    return nn.GatherOp(call[0], call[1], axis=build.positive_axis(call.get("axis|Axis"), call.rank))


@converts("embedding", "lookup_table_v2(Ids, W)")
def _embedding(call: Call) -> Results:
    rows, blank = nn.TakeOp(call[1], call[0], axis=0), call.get("padding_idx", -1)
    return rows if blank < 0 else where(build.unsqueeze(equal(call[0], blank), [-1]), 0, rows)


@converts("roll", "roll(X, ShiftsTensor|shifts)")
def _roll(call: Call) -> Results:
    x = call[0] if call.get("axis") else movement.flatten(call[0], 0)
    for shift, axis in zip(call.dims(1, "shift"), call.get("axis") or [0], strict=True):
        x = movement.roll(x, shift, axis)
    return build.reshape(x, build.shape_of(call[0]))


@converts("pad", "pad(X, pad_value)")
def _pad(call: Call) -> Results:
    widths = call.get("paddings")
    return movement.pad(call[0], widths[::2] + widths[1::2], *call.elements(1, "value"))


def _pad_image(last_first: bool, call: Call) -> Results:
    widths = call.dims(1, "padding")
    sides = [widths[side::2][:: -1 if last_first else 1] for side in (0, 1)]
    padding = [width for side in sides for width in ([0, 0, *side] if call.channel_axis == 1 else [0, *side, 0])]
    mode = choose(_PAD_MODES, call.get("mode", "constant"), "mode")
    return movement.pad(call[0], padding, call.get("pad_value|value", 0), mode)


register("pad3d", "pad3d(X, Paddings|paddings)", partial(_pad_image, True))
register("", "pad2d(X, Paddings|paddings)", partial(_pad_image, False))


def channels_first(call: Call) -> SSAValue:
    return build.move_axis(call[0], call.channel_axis, 1)


def in_layout(call: Call, x: Operand) -> SSAValue:
    return build.move_axis(x, 1, call.channel_axis)


@converts("pixel_shuffle", "pixel_shuffle")
def _pixel_shuffle(call: Call) -> Results:
    return in_layout(call, movement.depth_to_space(channels_first(call), call.get("upscale_factor"), False))


@converts("channel_shuffle shuffle_channel", "channel_shuffle shuffle_channel")
def _channel_shuffle(call: Call) -> Results:
    shape, groups = build.shape_of(x := channels_first(call)), call.get("groups|group")
    grouped = build.reshape(x, replace_dim(shape, 1, groups, shape[1] // groups))
    return in_layout(call, build.reshape(build.move_axis(grouped, 1, 2), shape))
