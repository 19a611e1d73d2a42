"""Reading the scores of an attention: a product of queries and keys, then scales, masks and reshapes in any order."""

import math
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.dims import Shape
from ...dialects.nn import build
from ...dialects.nn.build import array_of, shape_of
from ...dialects.tensors import info
from .scalars import affine_step, fills
from .weights import compact, is_weight

LONGEST_PATH = 10
HIDES = -1e4
"""A score from here down has no weight beside one that is not masked."""
ABSORBS = -1e20
"""From here down, adding a float32 mask to a score gives the mask itself."""


class Step(NamedTuple):
    """scores * factor, scores ± bias, or `fill` in place of the scores where `condition` is `hides_when`."""

    batch: Shape
    factor: float = 1
    bias: SSAValue | None = None
    subtracts: bool = False
    condition: SSAValue | None = None
    hides_when: bool = True
    fill: float = 0


class Scores(NamedTuple):
    product: nn.MatmulOp
    steps: tuple[Step, ...] = ()

    @property
    def scale(self) -> float:
        return math.prod(step.factor for step in self.steps)


def keeps_matrices(op: nn.ReshapeOp) -> bool:
    return len(op.shape) >= 2 and op.shape[-2:] == shape_of(op.input)[-2:]


def read_scores(value: SSAValue, depth: int = LONGEST_PATH) -> Scores | None:
    """How `value` comes from a product, if nothing else reads what lies between."""
    op, batch = value.owner, shape_of(value)[:-2]
    if not depth or not value.has_one_use():
        return None
    if isinstance(op, nn.MatmulOp):
        return Scores(op) if op.bias is None and not is_weight(op.rhs) else None
    routes: list[tuple[SSAValue, Step]] = []
    if isinstance(op, nn.ReshapeOp) and keeps_matrices(op):
        return read_scores(op.input, depth - 1)
    if (affine := affine_step(op)) and affine.factor > 0 and not affine.offset:
        routes = [(affine.input, Step(batch, factor=affine.factor))]
    elif isinstance(op, nn.AddOp):
        routes = [(op.lhs, Step(batch, bias=op.rhs)), (op.rhs, Step(batch, bias=op.lhs))]
    elif isinstance(op, nn.SubOp):
        routes = [(op.lhs, Step(batch, bias=op.rhs, subtracts=True))]
    elif isinstance(op, nn.WhereOp):
        for kept, other, hides_when in ((op.lhs, op.rhs, False), (op.rhs, op.lhs, True)):
            if (fill := _uniform(other)) is not None:
                routes.append((kept, Step(batch, condition=op.condition, hides_when=hides_when, fill=fill)))
    for source, step in routes:
        if fills(source, value) and (inner := read_scores(source, depth - 1)):
            return Scores(inner.product, (*inner.steps, step))
    return None


def _uniform(value: SSAValue) -> float | None:
    source = value.owner.input if isinstance(value.owner, nn.BroadcastOp) else value
    array = array_of(source)
    return compact(array).item() if array is not None and compact(array).size == 1 else None


def is_additive(scores: Scores) -> bool:
    """Whether a sum can do what the fills do, in rows that are masked throughout too.

    Such a row is uniform after a fill, and so it is after adding a number that absorbs any score. A milder fill can
    become such a number only if no other mask competes with it.
    """
    masks = [step for step in scores.steps if step.bias is not None or step.condition is not None]
    is_narrow = info(scores.product.result).dtype.itemsize < 4
    for index, step in enumerate(scores.steps):
        if step.condition is None or step.fill == -math.inf:
            continue
        fill = step.fill * math.prod(later.factor for later in scores.steps[index + 1 :])
        is_alone = masks[-1] is step and all(_is_small_bias(other) for other in masks[:-1])
        if is_narrow or not (max(fill, step.fill) <= ABSORBS or (fill <= HIDES and is_alone)):
            return False
    return True


def _is_small_bias(step: Step) -> bool:
    array = array_of(step.bias)
    return array is not None and bool((np.abs(compact(array)) < -HIDES / 10).all())


def additive_mask(scores: Scores, batch: Shape) -> SSAValue | None:
    """The sum that stands for all masks, with batch axes that broadcast to `batch`."""
    dtype, mask = info(scores.product.result).dtype, None
    for step in scores.steps:
        if step.bias is not None:
            bias = _rebatched(nn.NegOp(step.bias).result if step.subtracts else step.bias, step.batch, batch)
            mask = bias if mask is None else nn.AddOp(mask, bias).result
        elif step.condition is not None:
            fill = build.constant(step.fill if step.fill <= ABSORBS else np.finfo(np.float32).min, dtype)
            sides = fill, build.constant(0, dtype) if mask is None else mask
            condition = _rebatched(step.condition, step.batch, batch)
            mask = nn.WhereOp(condition, *(sides if step.hides_when else sides[::-1])).result
        elif mask is not None:
            mask = nn.MulOp(mask, build.constant(step.factor, dtype)).result
    return mask


def _rebatched(mask: SSAValue, own: Shape, batch: Shape) -> SSAValue:
    """A mask whose batch axes broadcast to `own`, for the same scores with batch axes `batch`."""
    shape = (1,) * (len(own) + 2 - len(shape_of(mask))) + shape_of(mask)
    if set(shape[:-2]) <= {1}:
        return build.reshape(mask, (1, 1, *shape[-2:]))
    if own == batch:
        return build.reshape(mask, shape)
    return build.reshape(build.broadcast_to(mask, (*own, *shape[-2:])), (*batch, *shape[-2:]))
