"""`quantir.compare`, and the check that ends `quantir quantize`."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ..dialects import graph, nn, shapes
from ..dialects.dims import product, substitute
from ..dialects.errors import Place, QuantirError
from ..dialects.names import input_names, name_of
from ..dialects.tensors import Array, info, may_match
from ..dialects.text import make_context
from ..frontends.data import Batch, batches, with_progress
from ..frontends.data.stored import read_array
from ..frontends.data.values import convert
from ..passes.analysis import fidelity
from ..passes.analysis.layers import LayerError, measure_layers
from ..passes.analysis.matching import VIEWS
from ..passes.canonicalize_softmax import CanonicalizeSoftmax
from ..passes.execution import Runner
from ..passes.execution.native import runnable_copy
from ..passes.quantizer.naming import layer_name
from ..passes.quantizer.report import Report, layer_of, report
from ..passes.simplify import Simplify
from .comparison import Both, Comparison, Layer
from .timing import Latency, call_times

_LAYER_ELEMENTS = 5 * 10**7
"""By default, layers are measured until this many elements of tensors have been seen."""
_LAYER_SAMPLES = range(4, 65)
_TIMING_SECONDS = 0.3


def compare(
    model: ModuleOp,
    quantized: ModuleOp,
    data: Any,
    labels: Any = None,
    *,
    samples: int | None = None,
    layer_samples: int | None = None,
    layers_below: float = math.inf,
    latency: bool = True,
    backend: str = "native",
    threads: int | None = None,
) -> Comparison:
    """Run a float model and its quantized form on `data`, in one pass, and find where they part.

    `labels` are class numbers, as an array or an `.npy` file. Outputs are compared on the first `samples`, all by
    default. Layers are compared on the first `layer_samples`, 4 to 64 by default, and only if the SQNR of an
    output is below `layers_below`.
    """
    _require_same_interface(graph.main(model), graph.main(quantized))
    is_static = all(info(argument).is_static for argument in graph.main(model).args)
    data, classes = batches(data, graph.main(model if is_static else quantized)), _read_labels(labels)
    if classes is not None and samples:
        raise QuantirError("labels are for all samples; give labels or a number of samples, not both")
    if classes is not None and data.total and data.axis.outputs[0] == 0 and len(classes) % data.total:
        raise QuantirError(f"there are {len(classes)} labels for {data.total} samples; give one for each")
    simplified = runnable_copy(model)
    for step in (Simplify(), CanonicalizeSoftmax()):
        step.apply(make_context(), simplified)
    stream = _first(with_progress(data, "comparing"), samples or math.inf)
    head = next(stream)
    wanted = _affordable_samples(graph.main(simplified), head) if layer_samples is None else layer_samples
    kept = list(_first(itertools.chain([head], stream), wanted or 1))
    runners = Runner(simplified, backend, threads), Runner(quantized, backend, threads)
    found = fidelity.measure(*runners, itertools.chain(kept, stream), data.axis.outputs, classes)
    times = [Latency.of(call_times(lambda r=r: r(head.arrays), _TIMING_SECONDS)).median for r in runners if latency]
    is_good = layers_below < math.inf and (found.sqnr is None or found.sqnr >= layers_below)
    kept = [] if is_good or not wanted else kept
    errors = measure_layers(graph.main(simplified), graph.main(quantized), [batch.arrays for batch in kept])
    work = report(quantized)
    return Comparison(
        found.samples,
        found.outputs,
        found.top1 and Both(*found.top1),
        Both(report(model).weight_bytes, work.weight_bytes),
        Both(*times) if times else None,
        work.int8_share,
        _rows(errors, work),
        sum(batch.real for batch in kept),
    )


def _require_same_interface(model: FuncOp, quantized: FuncOp) -> None:
    first, second = (dict(zip(input_names(f), map(info, f.args), strict=True)) for f in (model, quantized))
    remedy = "compare a model with its own quantized form, with the same --params"
    for name in sorted(first.keys() ^ second.keys()):
        raise QuantirError(f"only the {'float' if name in first else 'quantized'} model has input '{name}'; {remedy}")
    for name, tensor in first.items():
        if not may_match(tensor.shape, second[name].shape):
            raise QuantirError(f"input '{name}' is {tensor} in one model and {second[name]} in the other; {remedy}")
    if len(counts := {len(graph.outputs(function)) for function in (model, quantized)}) > 1:
        raise QuantirError(f"one model has {min(counts)} output(s) and the other {max(counts)}; {remedy}")


def _read_labels(labels: Any) -> Array | None:
    if labels is None:
        return None
    is_file = isinstance(labels, str | os.PathLike)
    array = read_array(Path(labels)) if is_file else labels
    try:
        return np.atleast_1d(convert("labels", array, np.dtype("int64")))
    except QuantirError:
        raise QuantirError("labels must be class numbers", Place(str(labels)) if is_file else None) from None


def _first(data: Iterable[Batch], samples: float) -> Iterator[Batch]:
    """The batches that hold the first `samples`, without reading one more."""
    for batch in data:
        yield batch
        if (samples := samples - batch.real) <= 0:
            return


def _affordable_samples(function: FuncOp, batch: Batch) -> int:
    sizes = shapes.solve_sizes(function, {name: array.shape for name, array in batch.arrays.items()})
    computed = (op for op in function.body.block.ops if op.results and not isinstance(op, nn.ConstantOp))
    elements: Any = sum(substitute(product(info(op.results[0]).shape), sizes) for op in computed)
    return min(max(_LAYER_ELEMENTS * batch.size // max(elements, 1), _LAYER_SAMPLES[0]), _LAYER_SAMPLES[-1])


def _rows(errors: list[LayerError], work: Report) -> list[Layer]:
    precisions = {layer.name: layer.precision for layer in work.layers}
    return [_row(error, [errors[index] for index in error.inputs], precisions) for error in errors]


def _row(error: LayerError, inputs: list[LayerError], precisions: Mapping[str, str]) -> Layer:
    """A layer is known by its last convolution or product, if it has one."""
    ops = [op for op in error.exact_ops if not isinstance(op, VIEWS)] or error.exact_ops
    chiefs = [op for op in ops if layer_of(op)] or ops[:1]
    name, stored = layer_name(chiefs[0]), info(error.quantized_ops[0].results[0]).dtype
    kinds = " + ".join(op.name.removeprefix("nn.") for op in dict.fromkeys([chiefs[0], ops[0]]))
    return Layer(
        name,
        list(map(layer_name, chiefs[1:])),
        name_of(error.exact_ops[0].results[0]) or name,
        f"{kinds}, after {len(chiefs) - 1} more" if chiefs[1:] else kinds,
        precisions.get(name) or ("float" if stored.kind == "f" else f"int{8 * stored.itemsize}"),
        error.own.sqnr,
        min((source.total.sqnr for source in inputs), default=math.inf),
        error.total.sqnr,
        error.effect,
        error.spread.clipped,
        error.spread.range,
        error.spread.histogram(),
        error.inputs,
    )
