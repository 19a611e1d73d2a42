"""torch's conventions for arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ....dialects.base import Operand
from ....dialects.dims import Expr
from ....dialects.nn import build
from ....dialects.tensors import DType
from ...lowering.arithmetic import Term
from ...lowering.sizes import tensor_of

type Converters = dict[str, Callable[..., Operand | Sequence[Operand]]]

TRAINING = "it is in training mode; export the module after calling eval()"


def each(names: str, converter: Callable[..., Any]) -> Converters:
    return dict.fromkeys(names.split(), converter)


def typed(dtype: DType, term: Term) -> SSAValue:
    """A tensor, number or size as a tensor of `dtype`."""
    if not isinstance(term, int | float | Expr):
        return build.cast(term, dtype)
    with np.errstate(over="ignore"):
        return tensor_of(term, dtype) if isinstance(term, Expr) else build.constant(np.asarray(term).astype(dtype))


def axes_of(x: SSAValue, dim: int | Sequence[int] | None) -> list[int]:
    """No axis means all of them, and a scalar has none."""
    rank, given = len(build.shape_of(x)), [dim] if isinstance(dim, int) else dim
    return [build.positive_axis(axis, rank) for axis in given or range(rank) if rank]
