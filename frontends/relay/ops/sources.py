"""Ops that make a tensor from numbers and shapes."""

from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import DType
from ..converters import Dims, converts


@converts("zeros", value=0)
@converts("ones", value=1)
def _filled(*, value: int, shape: Dims, dtype: DType) -> Operand:
    return build.broadcast_to(build.constant(value, dtype), shape)
