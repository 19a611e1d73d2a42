"""Whether a pass kept its `PROMISE`, found by running the model before and after it on the reference backend.

A last bit of a float may tip a rounding, and later layers magnify that step. So where the outputs differ, the model
runs once more with each rounded tensor that is within a step of an earlier one set back to it. What is left then is
the pass's own doing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...backends import reference
from ...dialects import graph, nn, quant, shapes
from ...dialects.dims import substitute, symbols
from ...dialects.errors import QuantirError
from ...dialects.names import input_names, output_names
from ...dialects.nn import build
from ...dialects.tensors import Array, DType, info
from .registry import promise_of

type Sample = Sequence[Array]

PROMISES = {
    "exact": "the same bits",
    "float": "float rounding only",
    "step": "one quantization step",
    "lossy": "finite results of the same types",
    "interface": "nothing, as inputs or outputs change",
}
FLOAT_TOLERANCE = {2: 1e-2, 4: 1e-4, 8: 1e-4}
"""Of a tensor's largest magnitude, by the width of its floats."""
TIPPED_SHARE = 0.02
"""How many elements of a tensor float rounding may move by a step."""
BATCH, TRIAL_SIZES = 2, (7, 32, 224)
MOST_BATCHES = 4


class NumericsCheck:
    """Made before a pass runs. `data` is for `@main`; other functions, or all without it, get random inputs."""

    def __init__(self, module: ModuleOp, data: str | None = None) -> None:
        self.trials: dict[str, tuple[FuncOp, list[tuple[Sample, list[Array]]]]] = {}
        for function in graph.functions(module):
            given = _read(function, data) if data and function is graph.main(module) else []
            runs = [(sample, _run(function, sample)) for sample in given] or _random_runs(function)
            self.trials[function.sym_name.data] = function.clone(), runs

    def verify(self, step: ModulePass, module: ModuleOp) -> None:
        promise = promise_of(step)
        if promise not in PROMISES:
            raise QuantirError(f"{step.name}: PROMISE is {promise!r}, but must be one of {', '.join(PROMISES)}")
        for after in graph.functions(module) if promise != "interface" else ():
            before, runs = self.trials.get(after.sym_name.data, (after, []))
            if breach := next(_breaches(before, after, runs, promise), None):
                raise QuantirError(
                    f"{step.name} changed the result of @{after.sym_name.data}: {breach}, "
                    f"but the pass promises {PROMISES[promise]} (PROMISE = {promise!r})"
                )


def _breaches(before: FuncOp, after: FuncOp, runs: list[tuple[Sample, list[Array]]], promise: str) -> Iterator[str]:
    if before.function_type != after.function_type:
        yield f"its type went from {before.function_type} to {after.function_type}"
    for sample, expected in runs:
        found = _differences(before, expected, _run(after, sample), promise)
        if found and promise in ("float", "step"):
            found = _differences(before, expected, _run(after, sample, _set_back(before, sample, promise)), promise)
        yield from found


def _differences(function: FuncOp, expected: list[Array], actual: list[Array], promise: str) -> list[str]:
    found = []
    for name, old, new in zip(output_names(function), expected, actual, strict=True):
        wrong = np.argwhere(np.atleast_1d(_is_wrong(old, new, promise)))
        if len(wrong):
            at = tuple(wrong[0])[: old.ndim]
            first = f"{name}{list(map(int, at))} went from {old[at]!s} to {new[at]!s}"
            found.append(f"{first} ({len(wrong)} of {old.size} elements differ)")
    return found


def _is_wrong(old: Array, new: Array, promise: str) -> Array:
    if promise == "lossy":
        return np.isfinite(old) & ~np.isfinite(new)
    if old.dtype.kind != "f":
        return old != new
    share = {"exact": 0, "float": FLOAT_TOLERANCE[old.itemsize], "step": 1 / 127}[promise]
    largest = float(np.abs(old).max(initial=0, where=np.isfinite(old)))
    return ~np.isclose(new, old, rtol=0, atol=share * largest, equal_nan=True)


def _set_back(before: FuncOp, sample: Sample, promise: str) -> reference.Observer:
    earlier: dict[tuple[Any, ...], list[Array]] = defaultdict(list)

    def record(value: SSAValue, array: Array) -> None:
        if _step_of(value) is not None:
            earlier[array.shape, array.dtype].append(array)

    def restore(value: SSAValue, array: Array) -> None:
        if (step := _step_of(value)) is None or not array.flags.writeable:
            return
        allowed = array.size if promise == "step" else max(1, TIPPED_SHARE * array.size)
        near = []
        for candidate in earlier[array.shape, array.dtype]:
            steps = np.abs(array.astype(np.float64) - candidate) / step
            if (steps < 1.5).all() and (moved := np.count_nonzero(steps > 0.5)) <= allowed:
                near.append((moved, candidate))
        if near:
            array[...] = min(near, key=lambda pair: pair[0])[1]

    _run(before, sample, record)
    return restore


def _step_of(value: SSAValue) -> Array | int | None:
    """The distance between the levels of a rounded tensor."""
    op = value.owner
    if isinstance(op, quant.SimulatedQuantizeOp) and op.mapping:
        return build.array_of(op.mapping[0])
    return 1 if isinstance(op, nn.RoundOp) or info(value).dtype.kind in "iu" else None


def _run(function: FuncOp, sample: Sample, observe: reference.Observer | None = None) -> list[Array]:
    function = function.clone()
    graph.remove_dead_ops(function)
    given = {name: array.shape for name, array in zip(input_names(function), sample, strict=True)}
    if sizes := shapes.solve_sizes(function, given):
        shapes.specialize(function, sizes)
    return reference.run(function, [array.copy() for array in sample], observe)


def _read(function: FuncOp, data: str) -> list[Sample]:
    from ...frontends.data import batches

    return [list(batch.arrays.values()) for batch in islice(batches(data, function), MOST_BATCHES)]


def _random_runs(function: FuncOp) -> list[tuple[Sample, list[Array]]]:
    """Runs on wide and on narrow inputs, at the first size that the model takes. Wide integers may be bad indices."""
    inputs, random = list(map(info, function.args)), np.random.default_rng(0)
    batch = {name: BATCH for tensor in inputs if tensor.rank > 1 for name in symbols(tensor.shape[0])}
    names = {name for tensor in inputs for dim in tensor.shape for name in symbols(dim)}
    runs, failure = [], None
    for size in TRIAL_SIZES:
        sizes = dict.fromkeys(names, size) | batch
        for wide in (True, False):
            sample = [_draw(random, [substitute(dim, sizes) for dim in x.shape], x.dtype, wide) for x in inputs]
            try:
                runs.append((sample, _run(function, sample)))
            except QuantirError as error:
                failure = error
        if runs:
            return runs
    raise QuantirError(f"cannot check numerics on random inputs, so give some with --input: {failure}")


def _draw(random: Any, shape: Any, dtype: DType, wide: bool) -> Array:
    if dtype.kind == "f":
        return np.asarray(random.normal(size=shape) * 3 if wide else random.random(shape), dtype)
    if dtype.kind == "b" or not wide:
        return np.asarray(random.integers(0, 2, shape), dtype)
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(max(limits.min, -1000), min(limits.max, 1000), shape, endpoint=True), dtype)
