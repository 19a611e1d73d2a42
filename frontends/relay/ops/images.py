"""Resizing, and sampling images at coordinates that are computed."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import Dim, Expr
from ....dialects.nn import build
from ....dialects.tensors import DType, info, replace_dim
from ...lowering import movement
from ...lowering.arithmetic import add, div, greatest, mul, sub, where
from ...lowering.interpolation import between, interpolate
from ...lowering.unsupported import choose, static, support
from ..converters import Dims, Ints, Value, converts
from .layouts import Layout, per_axis

_METHODS = {
    **dict.fromkeys(("nearest_neighbor", "nearest"), "nearest"),
    **dict.fromkeys(("linear", "bilinear", "trilinear"), "linear"),
    **dict.fromkeys(("cubic", "bicubic"), "cubic"),
}
_AWAY = "round_prefer_ceil"
_ROUNDINGS = {name: name for name in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}


@converts("image.resize1d", rank=1, plain_round=_AWAY)
@converts("image.resize2d", rank=2, plain_round=_AWAY)
@converts("image.resize3d", rank=3, plain_round=_AWAY)
def _resize(
    data: Value,
    *,
    rank: int,
    plain_round: str = _AWAY,
    size: Dims,
    roi: Any = None,
    layout: str = "",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "round",
    cubic_alpha: float = -0.5,
    cubic_exclude: bool = False,
    extrapolation_value: float = 0,
    out_dtype: DType | None = None,
) -> Operand:
    """The region and the extrapolation value belong to `tf_crop_and_resize` alone."""
    layouts, mode, coordinates = (
        Layout(rank, layout),
        choose(_METHODS, method.lower(), "method"),
        coordinate_transformation_mode,
    )
    support(coordinates in nn.ResizeOp.coordinates.choices, f"its coordinate_transformation_mode is {coordinates!r}")
    data, dtype = layouts.enter(data), info(data).dtype
    options: dict[str, Any] = {"cubic_alpha": cubic_alpha, "exclude_outside": cubic_exclude} if mode == "cubic" else {}
    if mode == "nearest":
        rounding = rounding_method or ("round" if coordinates == "align_corners" else "floor")
        sizes = zip(per_axis(size, rank), info(data).shape[2:], strict=True)
        # TVM repeats each element where it can, whatever the rounding.
        repeats = [coordinates == "asymmetric" and new % old == 0 for new, old in sizes]
        options["nearest"] = choose(_ROUNDINGS | {"round": plain_round}, rounding, "rounding_method")
        for axis in np.flatnonzero(repeats).tolist() if options["nearest"] != "floor" else ():
            shape = replace_dim(info(data).shape, axis + 2, per_axis(size, rank)[axis])
            data = nn.ResizeOp(data, shape=shape, mode=mode, coordinates=coordinates).result
    elif dtype.kind != "f":
        data = build.cast(data, np.float32)
    if (shape := (*info(data).shape[:2], *per_axis(size, rank))) != info(data).shape:
        data = nn.ResizeOp(data, shape=shape, mode=mode, coordinates=coordinates, **options).result
    return layouts.leave(build.cast(data, out_dtype or dtype))


def _scaled(data: Value, layout: str, scales: list[float]) -> list[Dim]:
    def scaled(size: Dim, scale: float) -> Dim:
        if not isinstance(size, Expr):
            return math.floor(size * scale + 0.5)
        ratio = Fraction(scale).limit_denominator(1000)
        return (2 * size * ratio.numerator + ratio.denominator) // (2 * ratio.denominator)

    return list(map(scaled, info(Layout(len(scales), layout).enter(data)).shape[2:], scales, strict=False))


@converts("nn.upsampling")
def _upsampling(
    data: Value,
    *,
    scale_h: float,
    scale_w: float,
    layout: str = "",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Operand:
    size, mode = _scaled(data, layout, [scale_h, scale_w]), "align_corners" if align_corners else "asymmetric"
    return _resize(
        data, rank=2, size=size, layout=layout, method=method, coordinate_transformation_mode=mode, rounding_method=""
    )


@converts("nn.upsampling3d")
def _upsampling3d(
    data: Value,
    *,
    scale_d: float,
    scale_h: float,
    scale_w: float,
    layout: str = "",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Operand:
    size, mode = _scaled(data, layout, [scale_d, scale_h, scale_w]), coordinate_transformation_mode
    return _resize(
        data, rank=3, size=size, layout=layout, method=method, coordinate_transformation_mode=mode, rounding_method=""
    )


def _grid(start: list[Value], step: list[Value], counts: Ints, offset: float) -> list[Value]:
    """For each box, the y and x of start + (i + offset) * step, as [boxes, rows, 1] and [boxes, 1, columns]."""
    dtype, shape = info(start[0]).dtype, [1, *counts]
    return [add(start[a], mul(add(movement.positions(shape, a + 1, dtype), offset), step[a])) for a in (0, 1)]


def _columns(boxes: Value) -> list[Value]:
    return build.split(build.unsqueeze(boxes, [2]), 1, [1] * static(info(boxes).shape[1], "number of columns"))


@converts("image.crop_and_resize")
def _crop_and_resize(
    data: Value,
    boxes: Value,
    indices: Value,
    *,
    crop_size: Ints,
    layout: str = "",
    method: str = "bilinear",
    extrapolation_value: float = 0,
    out_dtype: DType | None = None,
) -> Operand:
    layouts, dtype = Layout(2, layout), info(data).dtype
    images = build.cast(layouts.enter(data), info(boxes).dtype)
    last, corners = [size - 1 for size in info(images).shape[2:]], _columns(boxes)
    steps = [div(mul(sub(corners[a + 2], corners[a]), last[a]), max(crop_size[a] - 1, 1)) for a in (0, 1)]
    points = _grid([mul(corners[a], last[a]) for a in (0, 1)], steps, crop_size, 0)
    inside = nn.AndOp(*(between(points[a], 0, last[a]) for a in (0, 1)))
    if choose({"bilinear": False, "nearest_neighbor": True}, method.lower(), "method"):
        points = [nn.RoundOp(point, ties="away").result for point in points]
    values = interpolate(images, build.unsqueeze(indices, [1, 2]), points)
    return layouts.leave(
        build.cast(where(build.unsqueeze(inside, [1]), values, extrapolation_value), out_dtype or dtype)
    )


@converts("vision.roi_align")
def _roi_align(
    data: Value,
    rois: Value,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    layout: str = "",
    mode: str = "avg",
) -> Operand:
    support(sample_ratio > 0, "its number of samples depends on the boxes")
    layouts, (index, left, top, right, bottom) = Layout(2, layout), _columns(rois)
    images, counts = layouts.enter(data), [size * sample_ratio for size in per_axis(pooled_size, 2)]
    starts, ends = ([mul(edge, spatial_scale) for edge in corner] for corner in ((top, left), (bottom, right)))
    points = _grid(starts, [div(greatest(sub(ends[a], starts[a]), 1), counts[a]) for a in (0, 1)], counts, 0.5)
    inside = nn.AndOp(*(between(points[a], -1, info(images).shape[a + 2]) for a in (0, 1)))
    samples = where(build.unsqueeze(inside, [1]), interpolate(images, index, points), 0)
    pool = choose({"avg": nn.AvgPoolOp, "max": nn.MaxPoolOp}, mode, "mode")
    return layouts.leave(pool(samples, kernel=[sample_ratio] * 2, strides=[sample_ratio] * 2))


@converts("image.grid_sample")
def _grid_sample(
    data: Value,
    grid: Value,
    *,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Operand:
    """The grid has its coordinates on axis 1, that of the last spatial axis first."""
    support(layout.startswith("NC"), f"its layout is {layout!r}")
    zeros, sizes, points = (
        choose({"zeros": True, "border": False}, padding_mode, "padding_mode"),
        info(data).shape[2:],
        [],
    )
    for axis, size in enumerate(sizes):
        fraction = mul(add(movement.select(grid, 1, len(sizes) - 1 - axis), 1), 0.5)
        points.append(mul(fraction, size - 1) if align_corners else sub(mul(fraction, size), 0.5))
    if choose({"bilinear": False, "nearest": True}, method, "method"):
        points = [nn.RoundOp(point, ties="even").result for point in points]
    return interpolate(data, movement.positions(info(points[0]).shape, 0), points, zeros)
