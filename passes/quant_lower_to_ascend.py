"""Make every integer conv and matmul an Ascend layer that ends in packed words.

    requantize(qconv(x, w, z, b), s, t, o)  ->  ascend_conv(x, w, trans_quant_param(s / t, o), b - z sum(w)) : int8
    dequantize(qconv(x, w, z, b), s)        ->  cast(ascend_conv(x, w, trans_quant_param(s), b - z sum(w)) : float16)

A narrower range follows as a clip, and uint8 tensors are shifted to int8. Sums that are read in any other way leave
their layer as float16 too. Where a channel could leave float16's range, a power of two moves it back inside.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import graph, nn, quant
from ..dialects.names import add_names, error_at, names_of
from ..dialects.nn import build
from ..dialects.tensors import Array, info
from .ascend.layers import channel_axis, depth_axes, geometry, shifted_bias
from .ascend.preparing import (
    REMEDY,
    AbsorbBias,
    AddInFloat,
    SpreadTransposedConv,
    input_zero_point,
    per_channel,
    reaches_output,
)
from .rewriting import replace, rewrite
from .simplifying.weights import derived

FLOAT16_PEAKS = 2.0**-4, 65504.0
"""A channel whose greatest possible value lies between these is stored as it is."""
_KEEP_SCALE = (
    *(nn.ReshapeOp, nn.TransposeOp, nn.SliceOp, nn.BroadcastOp, nn.ConcatOp, nn.PadOp, nn.TakeOp, nn.ResizeOp),
    *(nn.MaxPoolOp, nn.ClipOp, nn.ReluOp, quant.MarkOp),
)


@dataclass
class LowerLayer(RewritePattern):
    round_mode: str
    input_scales: dict[Any, float]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: quant.QConvOp | quant.QMatmulOp, rewriter: PatternRewriter) -> None:
        if op.dtype != np.int32:
            raise error_at(op, f"Ascend accumulates in int32, not {op.dtype}; {REMEDY}")
        user: Any = op.result.get_user_of_unique_use()
        is_conversion = isinstance(user, quant.RequantizeOp | quant.DequantizeOp) and user.input is op.result
        vectors: list[Any] = [per_channel(op, operand) for operand in user.operands[1:]] if is_conversion else [None]
        if all(vector is not None for vector in vectors) and not vectors[1].any():
            if isinstance(user, quant.DequantizeOp):
                replace(rewriter, user, self._to_float(op, vectors[0]))
            elif user.dtype.itemsize == 1 and (vectors[3].astype(user.dtype) == vectors[3]).all():
                replace(rewriter, user, self._to_bytes(op, user, vectors[0], *vectors[2:]))
            else:
                saturation = {"dtype": user.dtype, "min": user.min, "max": user.max, "ties": "even"}
                real = self._to_float(op, vectors[0])
                replace(rewriter, user, quant.QuantizeOp(real, user.scale, user.zero_point, **saturation))
            rewriter.erase(op)
        elif reaches_output(op.result):
            raise error_at(op, "an Ascend layer gives int8 or float16, not int32 sums; requantize or dequantize them")
        else:
            real = self._to_float(op, per_channel(op, build.constant(1, np.float32)))
            replace(rewriter, op, nn.CastOp(nn.RoundOp(real, ties="even"), dtype=op.dtype))

    def _to_bytes(self, op: Any, user: quant.RequantizeOp, sum_scale: Array, scale: Array, zero: Array) -> SSAValue:
        shift = 128 if user.dtype == np.uint8 else 0
        offset = zero.astype(np.float32) - shift
        result = self._layer(op, nn.DivOp(sum_scale, scale), offset if offset.any() else None, np.int8)
        low, high = (bound - shift for bound in user.bounds)
        if (low, high) != (-128, 127):
            result = nn.ClipOp(result, min=low, max=high).result
        return _other_sign(result) if shift else result

    def _to_float(self, op: Any, scale: Any) -> SSAValue:
        peak = _largest_sums(op) * np.abs(scale.astype(np.float64))
        fits = (peak == 0) | ((FLOAT16_PEAKS[0] <= peak) & (peak <= FLOAT16_PEAKS[1]))
        power = np.where(fits, 1, np.ldexp(1.0, np.frexp(peak)[1].clip(-100, 127) - 15)).astype(np.float32)
        real = build.cast(self._layer(op, scale / power, None, np.float16), np.float32)
        return real if fits.all() else nn.MulOp(real, build.along(power, channel_axis(op), info(real).rank)).result

    def _layer(self, op: Any, scale: Any, offset: Array | None, dtype: Any) -> SSAValue:
        x, weight, zero = op.operands[0], _int8_weight(op), input_zero_point(op)
        if info(x).dtype == np.uint8:
            x, zero = _other_sign(x), zero - 128
        if info(x).dtype != np.int8 or not -128 <= zero <= 127:
            raise error_at(op, f"Ascend takes 8-bit inputs and zero points, not {info(op.operands[0]).dtype}; {REMEDY}")
        kind = quant.AscendConvOp if isinstance(op, quant.QConvOp) else quant.AscendMatmulOp
        words = quant.TransQuantParamOp(scale, offset, round_mode=self.round_mode)
        mapping = {"input_scale": self.input_scales.get(op, 0.0), "input_zero_point": zero}
        layer = kind(
            x, weight, words, shifted_bias(op, weight, op.bias, -zero), dtype=dtype, **mapping, **geometry(op, kind)
        )
        add_names(layer.result, names_of(op.result))
        layer.attributes.update(op.attributes)
        return layer.result


def _other_sign(x: SSAValue) -> SSAValue:
    """uint8 as int8 less 128, or the other way round."""
    unsigned = info(x).dtype == np.uint8
    return build.cast(nn.XorOp(x, build.like(128 if unsigned else -128, x)), np.int8 if unsigned else np.uint8)


def _int8_weight(op: Any) -> SSAValue:
    weight = op.operands[1]
    if info(weight).dtype == np.int8:
        return weight
    if (array := build.array_of(weight)) is None or (array.astype(np.int8) != array).any():
        raise error_at(op, f"Ascend takes symmetric int8 weights, which these do not fit; {REMEDY}")
    return derived(array.astype(np.int8), weight)


def _largest_sums(op: Any) -> Any:
    """For each channel, a bound that no input exceeds."""
    weight, axes = op.operands[1], depth_axes(op, op.operands[1])
    weights, bias = build.array_of(weight), build.array_of(op.bias) if op.bias else 0
    depth = [info(weight).shape[axis] for axis in axes]
    if bias is None or not all(isinstance(size, int) for size in depth):
        return 2.0**31
    sizes = np.prod(np.array(depth), dtype=np.float64) * 128
    if weights is not None:
        sizes = np.abs(weights, dtype=np.int32).sum(axes)
        sizes = sizes.reshape(-1, sizes.shape[-1]).max(0)
    return np.minimum(255.0 * sizes + np.abs(bias, dtype=np.float64), 2.0**31)


def _input_scales(module: ModuleOp) -> dict[Any, float]:
    """For each layer, the scale with which its input was quantized, where the IR tells."""
    scales: dict[SSAValue, float] = {}
    for op in (op for function in graph.functions(module) for op in function.body.block.ops):
        scale: Any = getattr(op, "scale", None) if isinstance(op, quant.SaturatingOp) else None
        scale = build.array_of(scale) if isinstance(scale, SSAValue) else scale
        if scale is not None and np.size(scale) == 1:
            scales[op.results[0]] = np.asarray(scale).item()
        elif isinstance(op, _KEEP_SCALE) and op.operands[0] in scales:
            scales[op.results[0]] = scales[op.operands[0]]
    layers = (op for op in module.walk() if isinstance(op, quant.AccumulatingOp))
    return {op: scales[op.operands[0]] for op in layers if op.operands[0] in scales}


@dataclass(frozen=True)
class QuantLowerToAscend(ModulePass):
    name = "quant-lower-to-ascend"
    PROMISE: ClassVar[str] = "step"

    round_mode: Literal["truncate", "nearest"] = "truncate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, AbsorbBias(), AddInFloat(), SpreadTransposedConv())
        rewrite(op, LowerLayer(self.round_mode, _input_scales(op)))
