"""Pools of any spatial rank."""

from typing import Any

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.tensors import info
from ...lowering.windows import ceil_overhang, window_axes
from ..converters import Dims, Ints, Value, converts
from .layouts import Layout, per_axis, window


def _pool(
    data: Value,
    *,
    rank: int,
    op: type[nn.PoolOp],
    start_inside: bool,
    pool_size: Ints,
    strides: Ints = (),
    dilation: Ints = (),
    padding: Ints = (),
    layout: str = "",
    out_layout: str = "",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Operand:
    """In ceil mode, Relay keeps a last window that starts in the padding, and Relax does not."""
    layouts = Layout(rank, layout, out_layout)
    data = layouts.enter(data)
    options: dict[str, Any] = window(rank, strides, padding, dilation) | {"kernel": per_axis(pool_size, rank)}
    if ceil_mode:
        axes = window_axes(*(options[name] for name in ("kernel", "strides", "dilations", "padding")))
        options["overhang"] = ceil_overhang(info(data).shape[2:], axes, start_inside)
    if count_include_pad and op is nn.AvgPoolOp:
        options["count_padding"] = True
    return layouts.leave(op(data, **options))


def _adaptive_pool(
    data: Value, *, rank: int, kind: str, output_size: Dims = (), layout: str = "", out_layout: str = ""
) -> Operand:
    layouts = Layout(rank, layout, out_layout)
    data = layouts.enter(data)
    size = per_axis(output_size, rank) or info(data).shape[2:]
    return layouts.leave(nn.AdaptivePoolOp(data, kind=kind, size=size))


for _rank in (1, 2, 3):
    converts(f"nn.avg_pool{_rank}d", rank=_rank, op=nn.AvgPoolOp, start_inside=False)(_pool)
    converts(f"nn.max_pool{_rank}d", rank=_rank, op=nn.MaxPoolOp, start_inside=False)(_pool)
    for _kind in ("avg", "max"):
        converts(f"nn.adaptive_{_kind}_pool{_rank}d", rank=_rank, kind=_kind)(_adaptive_pool)
for _kind in ("avg", "max"):
    converts(f"nn.global_{_kind}_pool2d", rank=2, kind=_kind, output_size=(1, 1))(_adaptive_pool)
