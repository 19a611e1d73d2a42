"""Scaled dot-product attention."""

import math

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.dims import Shape, product
from ....dialects.nn import build
from ....dialects.nn.build import shape_of
from ....dialects.tensors import Tensor
from ...lowering import movement
from ...lowering.arithmetic import dtype_of, where
from ...lowering.unsupported import static, support
from .operands import Converters, typed


def _as_heads(x: SSAValue, batch: Shape) -> SSAValue:
    """x as [batch, heads, rows, columns], where `batch` is the result's batch axes, the last of which is the heads."""
    shape = (1,) * (len(batch) + 2 - len(shape_of(x))) + shape_of(x)
    outer = batch[:-1] if product(shape[:-3]) != 1 else shape[:-3]
    spread = build.broadcast_to(build.reshape(x, shape), (*outer, *shape[-3:]))
    return build.reshape(spread, (product(outer), *shape[-3:]))


def _merged(x: SSAValue, batch: Shape) -> SSAValue:
    """[batch, tokens, heads * width]. Heads that share a key or a value each get a copy."""
    x, heads = _as_heads(x, batch), batch[-1]
    x = movement.repeat(x, heads // shape_of(x)[1], 1) if shape_of(x)[1] != heads else x
    x = build.broadcast_to(x, (product(batch[:-1]), *shape_of(x)[1:]))
    return movement.flatten(build.move_axis(x, 1, 2), 2)


def _attention(
    out: Tensor,
    query: SSAValue,
    key: SSAValue,
    value: SSAValue,
    attn_mask: SSAValue | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> SSAValue:
    support(not dropout_p, "it has dropout; export the module after calling eval()")
    rows, width = shape_of(query)[-2], static(shape_of(query)[-1], "width")
    if is_causal:
        scores = rows, shape_of(key)[-2]
        attn_mask = nn.LessEqualOp(movement.positions(scores, 1), movement.positions(scores, 0)).result
    if attn_mask is not None and dtype_of(attn_mask).kind == "b":
        attn_mask = where(attn_mask, typed(out.dtype, 0), -math.inf)
    batch = out.shape[:-2] or (1,)
    if out.rank == 3 and not enable_gqa:
        query, key, value = (build.unsqueeze(x, [-3]) for x in (query, key, value))
        attn_mask, batch = None if attn_mask is None else build.unsqueeze(attn_mask, [-3]), (*batch, 1)
    heads, mask = static(batch[-1], "number of heads"), None if attn_mask is None else _as_heads(attn_mask, batch)
    operands = [_merged(x, batch) for x in (query, key, value)]
    merged = nn.AttentionOp(*operands, mask, heads=heads, scale=np.float32(width**-0.5 if scale is None else scale))
    split = build.reshape(merged, (product(batch[:-1]), rows, heads, out.shape[-1]))
    return build.reshape(build.move_axis(split, 1, 2), out.shape)


OPS: Converters = {"scaled_dot_product_attention": _attention}
