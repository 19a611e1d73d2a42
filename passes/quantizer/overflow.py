"""Bounds on accumulators that hold for any input."""

import numpy as np

from ...dialects.tensors import Array, DType
from .config import QConfig


def accumulator_type(bound: float, config: QConfig) -> DType:
    """The configured type, or the next wider one that holds sums of magnitude `bound`."""
    wide_enough = (name for name in ("int16", "int32") if np.iinfo(name).max >= bound)
    return max(np.dtype(next(wide_enough, "int64")), np.dtype(config.dtype_activation))


def weighted_bound(filters: Array, reach: int, bias: Array | None) -> int:
    """The greatest |sum(w * (x - zero)) + bias| of any output, where `reach` bounds |x - zero|."""
    offsets = np.abs(bias).astype(np.int64) if bias is not None else np.zeros(1, np.int64)
    # Nearly every layer passes on the size of its weights' type alone, which saves reading them.
    rough = -int(np.iinfo(filters.dtype).min) * filters[0, 0].size * reach + int(offsets.max(initial=0))
    if rough < 2**31 and filters.dtype.kind == "i":
        return rough
    return int((np.abs(filters, dtype=np.int32).sum((2, 3), np.int64).ravel() * reach + offsets).max(initial=0))


def least_weight_scales(filters: Array, bias: Array | None, input_scale: float | None, config: QConfig) -> Array:
    """For each output, the finest weight scale at which the bias takes at most half of the accumulator.

    A target without wider accumulators also needs the products to fit the other half.
    """
    least = np.zeros(filters.shape[0] * filters.shape[1])
    is_wide = max(config.nbit_input, config.nbit_weight) > 8 or config.precision == "int16"
    room = 2.0 ** ((64 if is_wide and config.target == "cpu" else config.nbit_activation) - 2)
    if bias is not None and input_scale is not None:
        least = np.abs(bias, dtype=np.float64) / input_scale / min(room, 2.0**52)
    depth = filters[0, 0].size
    if config.target != "cpu" and not is_wide and depth * 255 * 127 > room:
        # Rounding to nearest at most doubles a magnitude, and adds at most half a step.
        total = np.abs(filters).sum((2, 3), np.float64).ravel()
        least = np.maximum(least, total / max(room / 255 - depth / 2, room / 510))
    return least
