"""Latency, as a caller in Python sees it: arrays in, arrays out."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects.dims import substitute, symbols
from ..dialects.errors import QuantirError
from ..dialects.names import input_names
from ..dialects.tensors import Array, Tensor, info

_LEAST_CALLS = 3


class Latency(NamedTuple):
    """In milliseconds. A tenth of the calls were faster than `low`, and a tenth slower than `high`."""

    median: float
    low: float
    high: float
    calls: int

    @classmethod
    def of(cls, seconds: list[float]) -> Latency:
        median, low, high = (1e3 * np.percentile(seconds, (50, 10, 90))).tolist()
        return cls(median, low, high, len(seconds))


def call_times(call: Callable[[], object], seconds: float) -> list[float]:
    """The time of each call made in about `seconds`, after one that warms up."""
    call()
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < _LEAST_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return times


def made_up_inputs(function: FuncOp) -> Mapping[str, Array]:
    """Normal floats, and zeros for integers, which may be indices. A dynamic batch has one sample."""
    generator, arrays = np.random.default_rng(0), {}
    for name, declared in zip(input_names(function), map(info, function.args), strict=True):
        batch = dict.fromkeys(symbols(declared.shape[0]) if declared.rank else (), 1)
        tensor = Tensor(tuple(substitute(dim, batch) for dim in declared.shape), declared.dtype)
        if not tensor.is_static:
            raise QuantirError(f"input '{name}' is {declared}; fix its shape with --shape, or give data with --input")
        values = generator.normal(size=tensor.sizes) if tensor.dtype.kind == "f" else np.zeros(tensor.sizes)
        arrays[name] = values.astype(tensor.dtype)
    return arrays
