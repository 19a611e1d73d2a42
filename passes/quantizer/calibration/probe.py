"""One streaming pass of the float model over the data."""

import gc
import math
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import threadpoolctl
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ....dialects import graph, nn
from ....dialects.errors import QuantirError
from ....dialects.names import name_of
from ....dialects.nn import build
from ....dialects.tensors import Array, info
from ....frontends.data import Batch, batches, with_progress
from ...execution import Runner
from ..marks import MARKS, bypass, tensor_ops, unmarked
from ..weights import channel_axis, weight_simulation
from ..widening import float_operand
from .covariance import Covariance, sample_vectors
from .histogram import Histogram
from .statistics import Statistics
from .summary import Summary
from .tensors import channel_axes, covariance_key, fingerprint, padding_masks, tensor_keys, window_of

EXAMPLES = 16
MASKED = -1e3
SMALL_MODEL = 2**18
"""With fewer elements in all its tensors, a model is done in NumPy before it would be compiled."""


@dataclass
class Needs:
    tensors: Collection[SSAValue]
    histograms: Collection[SSAValue]
    covariances: Collection[Operation]


def runner_for(function: FuncOp) -> Runner:
    tensors = [info(op.result) for op in tensor_ops(function)]
    is_small = all(t.is_static for t in tensors) and sum(math.prod(t.sizes) for t in tensors) < SMALL_MODEL
    return Runner(ModuleOp([function]), "reference" if is_small else "native")


def collect(function: FuncOp, data: Any, needs: Needs) -> Statistics:
    data = batches(data, function)
    probe = _Probe(function, needs)
    # BLAS's own threads would spin on the cores that the model's kernels need, so layers share the cores instead.
    cores = max((library["num_threads"] for library in threadpoolctl.threadpool_info()), default=1)
    with threadpoolctl.threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as pool:
        for batch in with_progress(data, "calibrating"):
            probe.add(batch)
            list(pool.map(Covariance.flush, [c for c in probe.statistics.covariances.values() if c.is_due]))
        list(pool.map(Covariance.flush, probe.statistics.covariances.values()))
    statistics = probe.statistics
    if statistics.covariances:
        # The compiled model holds a copy of the weights in a cycle, and rounding them needs that room.
        del probe
        gc.collect()
    return statistics


class _Probe:
    def __init__(self, function: FuncOp, needs: Needs) -> None:
        self.keys, self.masks, axes = tensor_keys(function), padding_masks(function), channel_axes(function)
        self.axes = {value: axes[value] for value in self.keys if value in needs.tensors}
        self.histograms = needs.histograms
        layers = [op for op in needs.covariances if window_of(op) is not None]
        self.layers = {
            covariance_key(op, self.keys): op
            for op in layers
            if self.axes.get(unmarked(op.operands[0])) == channel_axis(op)
        }
        self.extras = list(dict.fromkeys(self.masks[value] for value in self.axes if value in self.masks))
        self.outputs = len(graph.outputs(function))
        self.run = runner_for(self._probing(function))
        self.statistics = Statistics(fingerprint(function))
        self.random = np.random.default_rng(0)

    def _probing(self, function: FuncOp) -> FuncOp:
        """The float model, which also returns the observed tensors with their channels last, and the masks."""
        copies: dict[SSAValue, SSAValue] = {}
        probing = function.clone(copies)
        end: Any = probing.body.block.last_op
        observed = [build.move_axis(copies[x], axis, -1) if axis >= 0 else copies[x] for x, axis in self.axes.items()]
        observed = [graph.insert(value, InsertPoint.before(end)) for value in observed]
        end.set_operands([*end.operands, *observed, *(copies[mask] for mask in self.extras)])
        for op in tensor_ops(probing):
            if isinstance(op, nn.DivOp) and weight_simulation(op.result):
                graph.replace(op, float_operand(op.result))
        for op in tensor_ops(probing):
            if isinstance(op, MARKS):
                bypass(op)
        graph.remove_dead_ops(probing)
        graph.update_signature(probing)
        probing.res_attrs = None
        return probing

    def add(self, batch: Batch) -> None:
        results, statistics = self.run(batch.arrays), self.statistics
        if statistics.samples < EXAMPLES:
            statistics.examples.append((batch.arrays, [np.array(output) for output in results[: self.outputs]]))
        statistics.samples += batch.real
        arrays = dict(zip(self.axes, results[self.outputs :], strict=False))
        masks = dict(zip(self.extras, results[self.outputs + len(self.axes) :], strict=True))
        for value, array in arrays.items():
            arrays[value] = array = _real_part(array, masks.get(self.masks.get(value, value)), batch)
            if array.size:
                self._add_tensor(value, array, batch.real)
        for key, op in self.layers.items():
            source = unmarked(op.operands[0])
            if arrays[source].size and statistics.tensors[self.keys[source]].is_finite:
                vectors = sample_vectors(arrays[source], window_of(op) or [], getattr(op, "groups", 1), self.random)
                statistics.covariances.setdefault(key, Covariance()).add(vectors)

    def _add_tensor(self, value: SSAValue, array: Array, samples: int) -> None:
        axis, shape = self.axes[value], info(value).shape
        channels = array.shape[-1] if shape and isinstance(shape[axis], int) else 1
        new = Summary.of(array.reshape(-1, channels), axis, samples, axis == len(shape) - 1)
        peak = float(new.reach.max())
        if math.isnan(peak):
            raise QuantirError(
                f"the float model gives NaN in tensor {name_of(value)!r}, by calibration sample "
                f"{self.statistics.samples - 1}; remove or mend that sample"
            )
        summary = self.statistics.tensors.setdefault(self.keys[value], new)
        if summary is not new:
            summary.merge(new)
        if value in self.histograms and new.is_finite:
            summary.histogram = summary.histogram or Histogram()
            summary.histogram.add(array, peak)


def _real_part(array: Array, mask: Array | None, batch: Batch) -> Array:
    """Without the samples that fill a batch and the tokens that no query may see."""
    array = array.astype(np.float32, copy=False)
    real = len(array) // batch.size * batch.real if array.ndim and len(array) % batch.size == 0 else None
    if mask is None or mask.shape[-1:] != array.shape[1:2]:
        return array if real is None else array[:real]
    seen = np.broadcast_to(mask.reshape((1,) * (4 - mask.ndim) + mask.shape).max((1, 2)) > MASKED, array.shape[:2])
    return array[:real][seen[:real]] if seen[:real].any() else array[:real]
