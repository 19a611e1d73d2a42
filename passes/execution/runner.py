"""A model made callable. It is compiled for each set of input shapes that it meets."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...backends import reference
from ...dialects import graph, shapes
from ...dialects.errors import QuantirError
from ...dialects.names import input_names, output_names
from ...dialects.tensors import Array, Tensor, info
from .inputs import checked_threads, ordered_arrays
from .native import native_program, runnable_copy, simplify_if_float

BACKENDS = ("native", "reference")
CACHED_SHAPES = 16

type Program = Callable[[Sequence[Array]], list[Array]]


class Runner:
    """Call it with arrays by input name. It returns a list of new arrays."""

    def __init__(self, module: ModuleOp, backend: str = "native", threads: int | None = None) -> None:
        if backend not in BACKENDS:
            raise QuantirError(f"there is no backend '{backend}'; choose {' or '.join(BACKENDS)}")
        self.backend, self.threads = backend, checked_threads(threads)
        module = runnable_copy(module)
        if backend == "native":
            simplify_if_float(module)
        function = graph.main(module)
        self.inputs = dict(zip(input_names(function), map(info, function.args), strict=True))
        self.output_names = output_names(function)
        # A static model is compiled now and its copy let go; a dynamic one waits for its shapes.
        is_static = all(tensor.is_static for tensor in self.inputs.values())
        source = _compile(module, backend, threads) if is_static else module
        self.program = lru_cache(CACHED_SHAPES)(partial(_program_for, source, self.inputs, backend, threads))

    def __call__(self, inputs: Mapping[str, Any] | Any) -> list[Array]:
        arrays = self.arrays(inputs)
        return self.program(*[array.shape for array in arrays])(arrays)

    def arrays(self, inputs: Mapping[str, Any] | Any) -> list[Array]:
        return ordered_arrays(self.inputs, inputs)


def _program_for(
    source: ModuleOp | Program, inputs: dict[str, Tensor], backend: str, threads: int | None, *given: tuple[int, ...]
) -> Program:
    sizes = shapes.solve(inputs, dict(zip(inputs, given, strict=True)))
    if not isinstance(source, ModuleOp):
        return source
    module = source.clone()
    shapes.specialize(graph.main(module), sizes)
    return _compile(module, backend, threads)


def _compile(module: ModuleOp, backend: str, threads: int | None) -> Program:
    if backend == "native":
        return native_program(module, threads)
    function = graph.main(module)
    return lambda arrays: [np.array(output, order="C") for output in reference.run(function, arrays)]
