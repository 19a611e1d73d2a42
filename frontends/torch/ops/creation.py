"""Ops that make a tensor of the declared type from nothing."""

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.dims import Dim
from ....dialects.nn import build
from ....dialects.tensors import Tensor
from ...lowering import movement
from ...lowering.arithmetic import Term, add, mul
from ...lowering.unsupported import static
from .operands import Converters, each, typed


def _filled(out: Tensor, value: Term) -> SSAValue:
    return build.broadcast_to(typed(out.dtype, value), out.shape)


def _arange(out: Tensor, first: Term, end: Term | None = None, step: Term = 1) -> SSAValue:
    # As in torch, a float range is computed in float64.
    exact = np.dtype("float64") if isinstance(first, float) or isinstance(step, float) else out.dtype
    return add(mul(nn.IotaOp(shape=out.shape, dtype=exact), step), 0 if end is None else first)


def _linspace(out: Tensor, start: float, end: float, steps: Dim) -> SSAValue:
    return build.constant(np.linspace(start, end, static(steps, "number of steps")))


OPS: Converters = {
    **each(
        "zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided empty_permuted",
        lambda out, *_: _filled(out, 0),
    ),
    **each("ones ones_like new_ones", lambda out, *_: _filled(out, 1)),
    **each("full full_like new_full fill scalar_tensor copy", lambda out, *arguments: _filled(out, arguments[-1])),
    "arange": _arange,
    "linspace": _linspace,
    "eye": lambda out, *_: nn.EqualOp(movement.positions(out.shape, 0), movement.positions(out.shape, 1)),
}
