"""A model made callable. It is compiled for each set of input shapes that it meets."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...backends import reference
from ...dialects import graph, shapes
from ...dialects.errors import QuantirError
from ...dialects.names import input_names, output_names
from ...dialects.tensors import Array, info
from .inputs import checked_threads, ordered_arrays
from .native import native_program, runnable_copy

BACKENDS = ("native", "reference")
CACHED_SHAPES = 16

Program: TypeAlias = Callable[[Sequence[Array]], list[Array]]


class Runner:
    """Call it with arrays by input name. It returns a list of new arrays."""

    def __init__(self, module: ModuleOp, backend: str = "native", threads: int | None = None) -> None:
        if backend not in BACKENDS:
            raise QuantirError(f"there is no backend '{backend}'; choose {' or '.join(BACKENDS)}")
        self.module, self.backend, self.threads = runnable_copy(module), backend, checked_threads(threads)
        function = graph.main(self.module)
        self.inputs = dict(zip(input_names(function), map(info, function.args), strict=True))
        self.output_names = output_names(function)
        self._lock = threading.Lock()
        self.program = lru_cache(CACHED_SHAPES)(self._compile)
        if all(tensor.is_static for tensor in self.inputs.values()):
            self.program(*(tensor.shape for tensor in self.inputs.values()))

    def __call__(self, inputs: Mapping[str, Any] | Any) -> list[Array]:
        arrays = self.arrays(inputs)
        return self.program(*[array.shape for array in arrays])(arrays)

    def arrays(self, inputs: Mapping[str, Any] | Any) -> list[Array]:
        return ordered_arrays(self.inputs, inputs)

    def _compile(self, *input_shapes: tuple[int, ...]) -> Program:
        with self._lock:  # cloning adds uses to shared values, which is not safe from two threads
            module = self.module.clone()
        function = graph.main(module)
        if sizes := shapes.solve_sizes(function, dict(zip(self.inputs, input_shapes, strict=True))):
            shapes.specialize(function, sizes)
        if self.backend == "native":
            return native_program(module, self.threads)
        return lambda arrays: [np.array(output, order="C") for output in reference.run(function, arrays)]
