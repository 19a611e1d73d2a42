"""Weight scales for which packing loses nothing."""

import numpy as np
from numpy.typing import ArrayLike

from ...dialects.quant.words import SCALE_MASK, SCALE_UNIT
from ...dialects.tensors import Array

_OCTAVE = 2**10
"""How many 19-bit floats lie between two powers of two."""


def lossless_weight_scales(weight_scale: ArrayLike, input_scale: ArrayLike, output_scale: ArrayLike = 1) -> Array:
    """Slightly larger weight scales w for which `(input_scale * w) / output_scale`, in float32, has only 19 bits.

    Two float32 roundings do not reach every 19-bit float, so a channel may have to move on to the next one.
    """
    scales, inputs, outputs = (np.asarray(x, np.float32) for x in (weight_scale, input_scale, output_scale))

    def ratio_bits(weights: Array) -> Array:
        return np.asarray(inputs * weights / outputs).view(np.uint32)

    wanted = np.maximum(ratio_bits(scales), np.finfo(np.float32).tiny.view(np.uint32)) + (SCALE_UNIT - 1) & SCALE_MASK
    chosen, is_open = scales, ratio_bits(scales) != wanted
    for _ in range(_OCTAVE):
        if not is_open.any():
            break
        middle = (np.asarray(wanted).view(np.float32) * outputs.astype(np.float64) / inputs).astype(np.float32)
        for candidate in (middle, np.nextafter(middle, np.inf), np.nextafter(middle, 0)):
            fits = is_open & (ratio_bits(candidate) == wanted) & (candidate >= scales)
            chosen, is_open = np.where(fits, candidate, chosen), is_open & ~fits
        wanted = wanted + SCALE_UNIT
    return chosen
