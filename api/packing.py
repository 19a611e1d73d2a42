"""`quantir.pack_quant_param` and its inverse."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from xdsl.utils.exceptions import VerifyException

from ..dialects.errors import QuantirError
from ..dialects.quant import words as layout
from ..dialects.quant.ascend import ROUND_MODES, word_shape
from ..dialects.tensors import Array, Tensor


def pack_quant_param(
    scale: ArrayLike, offset: ArrayLike | None = None, round_mode: Literal["truncate", "nearest", 0, 1] = "truncate"
) -> Array:
    """Ascend's uint64 words, as `quant.trans_quant_param` makes them. The vendor's round modes 0 and 1 work too.

    Numbers of other types become float32 first, and a scalar counts as one element.
    """
    mode = ROUND_MODES[int(round_mode)] if round_mode in (0, 1) else round_mode
    if mode not in ROUND_MODES:
        raise QuantirError(f"round_mode is {round_mode!r}, but must be 'truncate' (0) or 'nearest' (1)")
    scales, offsets = _floats("scale", scale), None if offset is None else _floats("offset", offset)
    try:
        shape: Any = word_shape(_type_of(scales), None if offsets is None else _type_of(offsets))
        return layout.pack(scales, offsets, str(mode)).reshape(shape)
    except (VerifyException, layout.UnpackableError) as error:
        raise QuantirError(str(error)) from None


def unpack_quant_param(words: ArrayLike) -> tuple[Array, Array]:
    """The scales and the offsets in uint64 or int64 words, both as float32. Packing them gives the words again."""
    array = _array("words", words)
    if array.dtype.kind not in "iu" or array.dtype.itemsize != 8:
        raise QuantirError(f"words must be uint64 or int64, but are {array.dtype}")
    scale, offset = layout.unpack(array)
    return scale, offset.astype(np.float32)


def _array(role: str, values: ArrayLike) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        raise QuantirError(f"the rows of the {role} differ in length") from None


def _floats(role: str, values: ArrayLike) -> Array:
    array = _array(role, values)
    if array.dtype.kind not in "iuf":
        raise QuantirError(f"the {role} must hold real numbers, but holds {array.dtype}")
    with np.errstate(over="ignore"):
        return np.atleast_1d(array.astype(np.float32, copy=False))


def _type_of(array: Array) -> Tensor:
    return Tensor(array.shape, array.dtype)
