"""How Relay and Relax both spell an op. A function here gives None for a form that neither has."""

from typing import Any

from ..dialects import nn
from ..dialects.dims import Expr, Shape
from ..dialects.tensors import info
from .expansion.layers import sums_safely

NAMES: dict[type[nn.TensorOp], str] = {
    nn.AbsOp: "abs",
    nn.NegOp: "negative",
    nn.SignOp: "sign",
    nn.ReluOp: "nn.relu",
    nn.FloorOp: "floor",
    nn.CeilOp: "ceil",
    nn.SqrtOp: "sqrt",
    nn.RsqrtOp: "rsqrt",
    nn.ExpOp: "exp",
    nn.LogOp: "log",
    nn.ErfOp: "erf",
    nn.TanhOp: "tanh",
    nn.SigmoidOp: "sigmoid",
    nn.AddOp: "add",
    nn.SubOp: "subtract",
    nn.MulOp: "multiply",
    nn.DivOp: "divide",
    nn.FloorDivOp: "floor_divide",
    nn.ModOp: "floor_mod",
    nn.RemOp: "mod",
    nn.PowOp: "power",
    nn.MaxOp: "maximum",
    nn.MinOp: "minimum",
    nn.ShiftLeftOp: "left_shift",
    nn.ShiftRightOp: "right_shift",
    nn.EqualOp: "equal",
    nn.NotEqualOp: "not_equal",
    nn.LessOp: "less",
    nn.LessEqualOp: "less_equal",
    nn.GreaterOp: "greater",
    nn.GreaterEqualOp: "greater_equal",
    nn.WhereOp: "where",
    nn.CastOp: "cast",
    nn.LeakyReluOp: "nn.leaky_relu",
    nn.SoftmaxOp: "nn.softmax",
    nn.LogSoftmaxOp: "nn.log_softmax",
    nn.LayerNormOp: "nn.layer_norm",
    nn.TransposeOp: "transpose",
}
"""Ops whose operands and parameters are TVM's own."""


def is_static(dims: Shape) -> bool:
    return not any(isinstance(dim, Expr) for dim in dims)


def bitwise_name(op: nn.TensorOp) -> str:
    return f"{'logical' if info(op.result).dtype.kind == 'b' else 'bitwise'}_{op.name.removeprefix('nn.')}"


def window(op: nn.WindowOp) -> dict[str, Any] | None:
    """The attributes that convolutions and pools share, if TVM has the op in this form."""
    rank = info(op.input).rank - 2
    if op.channels_last or rank > 3 or not is_static(op.padding):
        return None
    attributes = {"strides": op.strides, "padding": op.padding or (0,) * 2 * rank, "dilation": op.dilations}
    return {name: value for name, value in attributes.items() if value}


def pool_attributes(op: nn.PoolOp) -> dict[str, Any] | None:
    if (attributes := window(op)) is None or op.overhang or not sums_safely(op):
        return None
    counting = {"count_include_pad": True} if getattr(op, "count_padding", False) else {}
    return {"pool_size": op.kernel} | attributes | counting


def adaptive_pool_name(op: nn.AdaptivePoolOp) -> str | None:
    if op.channels_last or len(op.size) > 3 or not is_static(op.size) or not sums_safely(op):
        return None
    return f"nn.adaptive_{op.kind}_pool{len(op.size)}d"


def static_bounds(op: nn.SliceOp) -> dict[str, Any] | None:
    """The axes that a slice changes, with their bounds as Python takes them. None if any is dynamic."""
    bounds: dict[str, list[int]] = {"begin": [], "end": [], "strides": [], "axes": op.changed_axes}
    for axis in bounds["axes"]:
        start, size, step = op.starts[axis], op.shape[axis], op.all_steps[axis]
        if not isinstance(start, int) or not isinstance(size, int):
            return None
        end = start + size * step
        for key, value in (("begin", start), ("end", end if end >= 0 else 1 - 2**31), ("strides", step)):
            bounds[key].append(value)
    return bounds if bounds["axes"] else None


def resize_attributes(op: nn.ResizeOp) -> dict[str, Any] | None:
    """The attributes of TVM's `resize2d`, where it takes the same pixels with the same weights."""
    (old, dtype), new = info(op.input), op.shape
    if len(old) != 4 or old[:2] != new[:2] or op.coordinates == "half_pixel_symmetric":
        return None
    for before, after, scale in zip(old, new, op.scales, strict=False):
        above, below = scale.as_integer_ratio()
        if before * above != after * below:
            return None
    # TVM finds coordinates in float32, which may land on either side of a tie. Only its floor allows for that.
    if (op.nearest != "floor" if op.mode == "nearest" else dtype.kind != "f") or 1 in new[2:]:
        return None
    return {
        "method": "nearest_neighbor" if op.mode == "nearest" else op.mode,
        "coordinate_transformation_mode": op.coordinates,
        "rounding_method": "floor",
        "cubic_alpha": op.cubic_alpha,
        "cubic_exclude": int(op.exclude_outside),
    }


def inputs_first(op: nn.TransposedOp) -> tuple[list[int], list[int], list[int]]:
    """The reshape, transpose and reshape that give a weight as TVM takes it: [inputs, outputs / groups, kernel...]."""
    outputs, inputs, *kernel = info(op.weight).sizes
    grouped, axes = [op.groups, outputs // op.groups, inputs, *kernel], [0, 2, 1, *range(3, 3 + len(kernel))]
    return grouped, axes, [op.groups * inputs, outputs // op.groups, *kernel]
