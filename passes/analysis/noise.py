"""Signal and noise, summed over any number of arrays."""

import math
from dataclasses import dataclass

import numpy as np

from ...dialects.tensors import Array

MASKED = 1e30
"""From this magnitude on, a value is a mask: it must be kept, but is no signal."""
FLOAT_ROUNDING = 100
"""In dB. From this SQNR on, an error is not that of quantization."""


@dataclass
class Noise:
    signal: float = 0
    noise: float = 0

    def add(self, exact: Array, found: Array) -> None:
        exact, found = (a.ravel() if a.dtype == np.float32 else a.astype("float64").ravel() for a in (exact, found))
        with np.errstate(all="ignore"):
            signal, noise = _power(exact), _power(found - exact)
            if not (math.isfinite(signal + noise) and signal > 1e-20):  # masks, or squares past float32's range
                is_value = np.abs(exact) < MASKED
                is_kept = ~(np.abs(found) < MASKED) & ((np.sign(exact) == np.sign(found)) | np.isnan(exact))
                values = exact[is_value].astype("float64")
                signal, noise = _power(values), _power(found[is_value] - values)
                noise = noise if (is_value | is_kept).all() and not math.isnan(noise) else math.inf
        self.signal += signal
        self.noise += noise

    @property
    def sqnr(self) -> float:
        """10 log10(signal / noise), in dB. Infinite if there is no noise."""
        if self.noise == 0:
            return math.inf
        ratio = self.signal / self.noise
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf


def _power(values: Array) -> float:
    # BLAS would wake a thread pool that then spins against ours.
    return float(np.square(values).sum())
