"""Fold arithmetic with one constant for each channel into the layer before it.

    conv(x, w, b) * s  ->  conv(x, w * s, b * s)        conv(x, w, b) + t  ->  conv(x, w, b + t)

The layer is a conv, a transposed conv, a linear layer or a layer norm, and one view may stand between.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.base import TensorOp
from ..dialects.names import add_names, names_of
from ..dialects.nn.build import array_of, shape_of
from ..dialects.tensors import Array
from .rewriting import replace, rewrite
from .simplifying.scalars import (
    fills,
    is_rounded,
    number,
)
from .simplifying.views import View, replay, source_axis
from .simplifying.weights import compact, derived, is_weight


class Layer(NamedTuple):
    """A layer whose result `user` alone reads, and combines with `vector`."""

    op: TensorOp
    view: View | None
    vector: Array
    constant: SSAValue

    @property
    def bias(self) -> SSAValue | None:
        return self.op.operands[2] if len(self.op.operands) > 2 else None

    def rebuilt(self, weight: SSAValue, bias: SSAValue | None) -> SSAValue:
        # The unfolded tensor is gone, but users still know the layer by its names.
        if is_weight(weight) and not weight.has_more_than_one_use():
            add_names(weight, names_of(self.op.result))
        result = self.op.rebuilt(self.op.operands[0], weight, bias).result
        return replay(result, [self.view] if self.view else [])


def _channel_axis(op: object) -> int | None:
    if isinstance(op, nn.FloatConvOp) and not op.channels_last:
        return 1
    is_linear = isinstance(op, nn.MatmulOp) and is_weight(op.rhs)
    return (
        len(shape_of(op)) - 1
        if isinstance(op, TensorOp) and (is_linear or isinstance(op, nn.FloatConvOp | nn.LayerNormOp))
        else None
    )


def _find_layer(user: nn.BinaryOp) -> Layer | None:
    commutes = isinstance(user, nn.AddOp | nn.MulOp)
    value, constant = (user.rhs, user.lhs) if commutes and array_of(user.rhs) is None else (user.lhs, user.rhs)
    if (array := array_of(constant)) is None or not value.has_one_use() or not fills(value, user.result):
        return None
    view = value.owner if isinstance(value.owner, View) else None
    source = view.input if view else value
    if not isinstance(op := source.owner, TensorOp) or (axis := _channel_axis(op)) is None or not source.has_one_use():
        return None
    array, channels = compact(array), shape_of(source)[axis]
    wide = [len(shape_of(value)) - array.ndim + index for index, size in enumerate(array.shape) if size != 1]
    if wide and [source_axis(view, index) if view else index for index in wide] != [axis]:
        return None
    if not isinstance(channels, int) or not np.isfinite(array).all():
        return None
    layer = Layer(op, view, np.broadcast_to(array.ravel(), channels), constant)
    return layer if layer.bias is None or array_of(layer.bias) is not None else None


def _named_after(own: SSAValue | None, layer: Layer) -> SSAValue | None:
    """A layer that has no such parameter yet takes the name of the one that is folded in."""
    return own if own is not None and names_of(own) else layer.constant if number(layer.constant) is None else None


class FoldOffset(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.AddOp | nn.SubOp, rewriter: PatternRewriter) -> None:
        if (layer := _find_layer(op)) is None:
            return
        offset, bias = layer.vector if isinstance(op, nn.AddOp) else -layer.vector, array_of(layer.bias)
        bias = derived(offset.copy() if bias is None else bias + offset, _named_after(layer.bias, layer))
        replace(rewriter, op, layer.rebuilt(layer.op.operands[1], bias))


class FoldFactor(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MulOp | nn.DivOp, rewriter: PatternRewriter) -> None:
        if (layer := _find_layer(op)) is None or is_rounded(op.result):
            return
        source = layer.op.operands[1]
        weight, bias = array_of(source), array_of(layer.bias)
        # Each user of a shared weight would get a copy.
        if weight is None or not source.has_one_use():
            return
        trailing = int(layer.op.transpose_rhs) if isinstance(layer.op, nn.MatmulOp) else weight.ndim - 1
        combine = np.multiply if isinstance(op, nn.MulOp) else np.divide
        with np.errstate(all="ignore"):
            weight = combine(weight, layer.vector.reshape(-1, *[1] * trailing))
            bias = None if bias is None else combine(bias, layer.vector)
        if not np.isfinite(weight).all() or (bias is not None and not np.isfinite(bias).all()):
            return
        owner = _named_after(source, layer) if isinstance(layer.op, nn.LayerNormOp) else source
        replace(
            rewriter, op, layer.rebuilt(derived(weight, owner), None if bias is None else derived(bias, layer.bias))
        )


@dataclass(frozen=True)
class FoldAffine(ModulePass):
    """Fold per-channel products and sums into weights and biases."""

    name = "fold-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldFactor(), FoldOffset())
