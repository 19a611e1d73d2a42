"""Rules for convolutions and matrix products."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.names import add_names, error_at, names_of
from ....dialects.nn import build
from ....dialects.nn.build import array_of
from ....dialects.tensors import Array, info
from ..config import QConfig
from ..grids import Format, Integer, along, collapsed, integer_of
from ..naming import KEPT, note
from ..overflow import accumulator_type, weighted_bound
from ..weights import as_filters, channel_axis, output_axis
from .registry import Rule, register
from .storing import exact

ONNX_WEIGHT_LIMIT = 64
"""Without VNNI, ONNX Runtime adds pairs of products in saturating int16, which larger weights could overflow."""
_INTEGER_OPS = {nn.ConvOp: quant.QConvOp, nn.ConvTransposeOp: quant.QConvTransposeOp, nn.MatmulOp: quant.QMatmulOp}


class Product(Rule):
    """An integer product with an exact sum. Its accumulator is rescaled by whatever reads it."""

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        weight = array_of(op.operands[1])
        if weight is not None and not (weight.size and np.isfinite([weight.min(), weight.max()]).all()):
            note(op, "its weight is empty or not finite")
            return {}
        is_unbounded = weight is None and isinstance(op, nn.MatmulOp) and not isinstance(info(op.lhs).shape[-1], int)
        if is_unbounded and not config.integer_only:
            note(op, "its depth is dynamic, so its sums have no bound")
            return {}
        format = Format.signed(config.nbit_weight, kind="weight", private=True)
        is_depthwise = isinstance(op, nn.ConvOp) and op.groups > 1 and info(op.weight).shape[1] == 1
        if config.target == "onnx" and "nbit_weight" not in config.given and not is_depthwise:
            format = format._replace(low=-ONNX_WEIGHT_LIMIT, high=ONNX_WEIGHT_LIMIT)
        return {0: Format.activation(config), 1: format}

    def realize(self, op: Any, config: QConfig) -> Operand | None:
        rhs, spread = op.operands[1], np.ones(1, np.float32)
        if isinstance(rhs.owner, nn.DivOp) and (divisor := array_of(rhs.owner.rhs)) is not None:
            if isinstance(op, nn.MatmulOp) and info(rhs).rank > 2:
                return None
            rhs, spread = rhs.owner.lhs, as_filters(op, np.broadcast_to(divisor, info(rhs).sizes))[:, 0, :, 0].ravel()
        weight = integer_of(rhs)
        if not weight or not weight.is_stored or (weight_scale := _scale_of_outputs(op, weight)) is None:
            return None
        if weight.zero.any() and (weight := _without_zero_point(weight)) is None:
            return None
        if isinstance(tokens := op.operands[0].owner, quant.SimulatedTokenQuantizeOp):
            fits = isinstance(op, nn.MatmulOp) and np.allclose(np.asarray(array_of(tokens.spread)), spread, 1e-5, 0)
            return _token_product(op, tokens, weight, weight_scale, config) if fits else None
        source = integer_of(op.operands[0])
        if not source or not source.is_stored or source.zero.ndim:
            return None
        if source.scale.ndim and not _lies_along(source.scale, channel_axis(op), info(source.value).rank):
            return None
        input_scale = source.scale.max() / spread.max()
        if not np.allclose(source.scale.ravel() / spread, input_scale, 1e-5, 0):
            return None
        return _static_product(op, source, weight, np.asarray(input_scale * weight_scale, np.float32), config)


def _lies_along(scale: Array, axis: int, rank: int) -> bool:
    return scale.ndim >= rank - axis and scale.shape[axis - rank] == scale.size


def _scale_of_outputs(op: Any, weight: Integer) -> Array | None:
    if not weight.scale.ndim:
        return weight.scale
    return weight.scale.ravel() if _lies_along(weight.scale, output_axis(op), info(weight.value).rank) else None


def _without_zero_point(weight: Integer) -> Integer | None:
    """Models that come quantized may have such weights."""
    if (array := array_of(weight.value)) is None:
        return None
    array = array.astype(np.int32) - weight.zero
    dtype = next(name for name in ("int8", "int16", "int32") if (array.astype(name) == array).all())
    return exact(array.astype(dtype), weight.scale)


def _accumulate(op: Any, source: Any, reach: int, weight: Integer, bias: Array | None, config: QConfig) -> SSAValue:
    """The integer op, with an accumulator that no input can overflow. `source` is a value and its zero point."""
    array, shape = array_of(weight.value), info(weight.value).shape
    if array is not None and (array.ndim == 2 or isinstance(op, nn.ConvLikeOp)):
        bound = weighted_bound(as_filters(op, array), reach, bias)
    else:
        depth = info(op.lhs).shape[-1] if isinstance(op, nn.MatmulOp) else np.prod(shape[1:])  # pyright: ignore
        offset = 0 if bias is None else np.abs(bias).max()
        bound = float(depth) * reach * weight.reach + offset if isinstance(depth, int | np.integer) else np.inf
    dtype = accumulator_type(bound, config)
    if dtype.itemsize > 4 and config.target in ("ascend", "onnx", "tosa") and bound < np.inf:
        raise error_at(op, f"its sums need more than the 32 bits of target {config.target}; use precision = 'float'")
    biases = () if bias is None else (bias.astype(dtype),)
    product = _INTEGER_OPS[type(op)](source[0], weight.value, source[1], *biases, dtype=dtype, **op.param_values())
    add_names(product.result, names_of(op.result))
    if KEPT in op.attributes:
        product.attributes[KEPT] = op.attributes[KEPT]
    elif dtype.itemsize > np.dtype(config.dtype_activation).itemsize:
        note(product, f"its sums could overflow {config.dtype_activation}, so they are {dtype}")
    return product.result


def _static_product(op: Any, source: Integer, weight: Integer, scale: Array, config: QConfig) -> Operand:
    axis, rank = channel_axis(op) - info(op.operands[0]).rank, info(op.result).rank
    axis %= rank
    bias = _constant_bias(op)
    steps = None if bias is None else np.rint(bias / scale.astype(np.float64))
    if steps is not None and not np.abs(steps).max(initial=0) < 2**62:
        steps = None
    zero = source.zero.astype(source.dtype)
    product = _accumulate(op, (source.value, zero), source.reach, weight, steps, config)
    result = exact(product, along(collapsed(scale), axis, rank)).real(op.result)
    return nn.AddOp(result, build.along(op.bias, axis, rank)) if op.bias and steps is None else result


def _constant_bias(op: Any) -> Array | None:
    if not op.bias:
        return None
    stored = integer_of(op.bias)
    if stored and (steps := array_of(stored.value)) is not None:
        return (steps.astype(np.float64) - stored.zero) * stored.scale
    return array_of(op.bias)


def token_operands(op: quant.SimulatedTokenQuantizeOp) -> tuple[SSAValue, SSAValue, SSAValue]:
    """The integers, each row's scale and each row's zero point."""
    spread = np.asarray(array_of(op.spread))
    rows = op.input if (spread == 1).all() else nn.MulOp(op.input, 1 / spread).result
    low, high = (build.reduce(rows, kind, [-1], keepdims=True) for kind in ("min", "max"))
    scale = quant.RangeScaleOp(low, high, steps=255).result
    zero = quant.QuantizeOp(nn.NegOp(low), scale, np.uint8(0), dtype="uint8", ties="even").result
    return quant.QuantizeOp(rows, scale, zero, dtype="uint8", ties="even", reciprocal=True).result, scale, zero


def _token_product(op: Any, tokens: Any, weight: Integer, weight_scale: Array, config: QConfig) -> Operand:
    rows, scale, zero = token_operands(tokens)
    product = _accumulate(op, (rows, zero), 255, weight, None, config)
    result = nn.MulOp(exact(product, weight_scale).real(op.result), scale)
    return nn.AddOp(result, op.bias) if op.bias else result


for _layer in _INTEGER_OPS:
    register(_layer, Product())
