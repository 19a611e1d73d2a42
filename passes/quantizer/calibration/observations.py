"""Statistics as the passes ask for them: gathered once, on first use, and looked up by tensor."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ....dialects import nn
from ....dialects.errors import QuantirError
from ....dialects.names import name_of
from ....dialects.nn.build import array_of
from ..config import QConfig
from ..marks import is_float, readers, simulations, tensor_ops, unmarked
from ..naming import config_of
from ..weights import LAYERS, layers
from .covariance import Covariance
from .histogram import Histogram
from .probe import Needs, collect
from .statistics import Statistics
from .summary import Summary
from .tensors import covariance_key, fingerprint, tensor_keys


def collect_everything(function: FuncOp, data: Any) -> Statistics:
    """Statistics that serve any options."""
    tensors = {value for value in tensor_keys(function) if is_float(value)}
    return collect(
        function, data, Needs(tensors, tensors, [op for op in tensor_ops(function) if isinstance(op, LAYERS)])
    )


class Calibration:
    """Data, or the statistics of data, for one or several passes."""

    def __init__(self, data: Any = None, saved: Any = None) -> None:
        self.source = data if saved is None else Statistics.load(saved)
        self._observations: dict[FuncOp, Observations] = {}

    def of(self, function: FuncOp, config: QConfig) -> Observations:
        if function not in self._observations:
            self._observations[function] = Observations(function, self.source, config)
        return self._observations[function]

    def examples_of(self, function: FuncOp) -> list[Any]:
        """A few batches with their float outputs, if an earlier pass has read the data."""
        return self._observations[function].examples if function in self._observations else []


class Observations:
    def __init__(self, function: FuncOp, source: Any, config: QConfig) -> None:
        self._function, self._source, self._config = function, source, config
        self._keys = tensor_keys(function)
        self._statistics: Statistics | None = None
        if isinstance(source, Statistics):
            # Passes after calibration change the weights.
            parts = 1 if any(op.mapping for op in simulations(function)) else 2
            if source.model.split("/")[:parts] != fingerprint(function).split("/")[:parts]:
                raise QuantirError("the statistics are of another model, or of other weights; calibrate this one")
            self._statistics = source

    @property
    def statistics(self) -> Statistics:
        if self._statistics is None:
            if self._source is None:
                raise QuantirError("calibration needs samples; give the pass data=PATH or statistics=PATH")
            self._statistics = collect(self._function, self._source, self._needs())
        return self._statistics

    @property
    def examples(self) -> list[Any]:
        return self._statistics.examples if self._statistics else []

    def _needs(self) -> Needs:
        config, found = self._config, layers(self._function)
        marked = {unmarked(op.input) for op in simulations(self._function)}
        modes = {
            config.calibrate_mode,
            *(options.get("calibrate_mode", "minmax") for options in config.layers.values()),
        }
        if modes - {"minmax", "global_scale", "auto"}:
            histograms = marked
        else:
            histograms = {value for value in marked if "auto" in modes and is_feature_map(value)}
        covariances = [layer.op for layer in found if config_of(layer.op, config).round_weights]
        return Needs(marked | {unmarked(layer.op.operands[0]) for layer in found}, histograms, covariances)

    def tensor(self, value: SSAValue) -> Summary:
        value = unmarked(value)
        if (array := array_of(value)) is not None:
            rows = array.astype(np.float32).reshape(-1, array.shape[-1] if array.ndim else 1)
            summary = Summary.of(rows, array.ndim - 1)
            if summary.is_finite:
                summary.histogram = Histogram()
                summary.histogram.add(rows, float(summary.reach.max()))
            return summary
        if (summary := self.statistics.tensors.get(self._keys[value])) is None:
            raise QuantirError(f"calibration saw no value of tensor {name_of(value)!r}; give samples that reach it")
        return summary

    def covariances(self, ops: Sequence[Operation]) -> Iterator[tuple[int, Covariance]]:
        """The index of each layer that has a covariance, with it. Those gathered here are given out only once.

        The smallest come first, so that their memory is free when the largest need more.
        """
        indices: dict[str, list[int]] = {}
        for index, op in enumerate(ops):
            indices.setdefault(covariance_key(op, self._keys), []).append(index)
        known = self.statistics.covariances if ops else {}
        for key in sorted(filter(known.__contains__, indices), key=lambda key: known[key].mean.size):
            covariance = known[key] if self._statistics is self._source else known.pop(key)
            yield from ((index, covariance) for index in indices[key])


def is_feature_map(value: SSAValue) -> bool:
    """Whether convolutions read it. Tokens differ: their rare large values carry meaning, and must not be clipped."""
    marks = (use.operation for use in value.uses if use.operation.name == "quant.simulated_quantize")
    return any(isinstance(op, nn.SpatialOp | nn.ReduceOp) for mark in marks for op, _ in readers(mark.results[0]))
