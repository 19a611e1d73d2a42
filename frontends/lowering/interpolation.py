"""Reading images at coordinates that are computed at run time."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.dims import Dim
from ...dialects.nn import build
from .arithmetic import add, alike, greatest, least, mul, sub, where


def between(x: SSAValue, low: Dim, high: Dim) -> SSAValue:
    return nn.AndOp(nn.GreaterEqualOp(*alike(x, low)), nn.LessEqualOp(*alike(x, high))).result


def interpolate(images: SSAValue, batch: SSAValue, points: Sequence[SSAValue], zeros: bool = False) -> SSAValue:
    """Linear samples of images [n, channels, spatial...], as [first axis of the points, channels, their others...].

    `batch` picks an image, and `points` has one coordinate for each spatial axis; all broadcast together.
    Outside an image lies its nearest pixel, or zeros.
    """
    _, channels, *sizes = build.shape_of(images)
    pixels = build.reshape(build.move_axis(images, 1, -1), [-1, channels])
    terms = []
    for corner in itertools.product(*(_neighbours(x, size, zeros) for x, size in zip(points, sizes, strict=True))):
        row = build.cast(batch, np.int64)
        for (index, _), size in zip(corner, sizes, strict=True):
            row = add(mul(row, size), index)
        weight = reduce(mul, (weight for _, weight in corner))
        terms.append(mul(nn.TakeOp(pixels, row, axis=0, mode="clip"), build.unsqueeze(weight, [-1])))
    return build.move_axis(reduce(add, terms), -1, 1)


def _neighbours(x: SSAValue, size: Dim, zeros: bool) -> list[tuple[SSAValue, SSAValue]]:
    """The index and the weight of the pixel on either side."""
    below = nn.FloorOp(x).result
    sides = [(below, sub(1, sub(x, below))), (add(below, 1), sub(x, below))]
    return [
        (build.cast(least(greatest(at, 0), size - 1), np.int64), where(between(at, 0, size - 1), w, 0) if zeros else w)
        for at, w in sides
    ]
