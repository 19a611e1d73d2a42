"""The marks and the arithmetic of `relay.quantize`, and annotations that change no value."""

from typing import Any

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import DType, info
from ...lowering.arithmetic import add, mul
from ...lowering.unsupported import choose, support
from ..converters import Ints, Value, converts

SIMULATED_QUANTIZE = "relay.op.annotation.simulated_quantize"


@converts(SIMULATED_QUANTIZE)
def _simulated_quantize(
    data: Value, scale: Value, low: Value, high: Value, *, kind: int, sign: bool = True, rounding: str = "round"
) -> Operand:
    support(rounding == "round", f"its rounding is {rounding!r}")
    role = choose({1: "input", 2: "weight", 3: "activation"}, kind, "kind")
    lowest, highest = build.array_of(low), build.array_of(high)
    if lowest is None or highest is None:
        # Before calibration these are free variables. The range is the one that calibration gives by default.
        limit = 2 ** ((32 if role == "activation" else 8) - sign) - 1
        return quant.SimulatedQuantizeOp(data, kind=role, min=-limit * sign, max=limit, ties="away")
    bounds = {"min": max(int(lowest.item()), -(2**31) + 1), "max": min(int(highest.item()), 2**31 - 1)}
    return quant.SimulatedQuantizeOp(data, scale, np.int32(0), kind=role, ties="away", **bounds)


@converts("annotation.cast_hint")
def _cast_hint(data: Value, *, dtype: DType) -> Operand:
    return quant.CastHintOp(data, dtype=dtype)


@converts("annotation.stop_fusion")
def _stop_fusion(data: Value) -> Operand:
    return quant.StopFusionOp(data)


@converts("fixed_point_multiply")
def _fixed_point_multiply(data: Value, *, multiplier: int, shift: int) -> Operand:
    return quant.FixedPointMultiplyOp(data, multiplier=multiplier, shift=shift, ties="up")


@converts("fixed_point_multiply_per_axis")
def _fixed_point_multiply_per_axis(
    data: Value,
    multiplier: Value,
    left: Value,
    right: Value,
    *,
    axes: Ints,
    is_lshift_required: bool = False,
    is_rshift_required: bool = False,
) -> Operand:
    """The right shift counts whether it is called required or not."""
    shape, dtype = info(data)
    spread = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    multiplier, left, right = (build.reshape(build.cast(x, np.int64), spread) for x in (multiplier, left, right))
    wide = nn.ShiftLeftOp(build.cast(data, np.int64), left) if is_lshift_required else build.cast(data, np.int64)
    half = nn.ShiftLeftOp(np.int64(1), add(right, 30))
    return build.cast(nn.ShiftRightOp(add(mul(wide, multiplier), half), add(right, 31)), dtype)


@converts("copy", "annotation.checkpoint", "annotation.bitpack_start", "annotation.bitpack_end")
@converts("annotation.compiler_begin", "annotation.compiler_end", "on_device", "device_copy")
def _unchanged(
    data: Any,
    *,
    compiler: Any = None,
    virtual_device: Any = None,
    constrain_result: Any = None,
    constrain_body: Any = None,
    src_virtual_device: Any = None,
    dst_virtual_device: Any = None,
) -> Any:
    return data
