"""A model made callable. It is compiled for each set of input shapes that it meets."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...backends import reference
from ...dialects import graph, shapes
from ...dialects.errors import QuantirError, suggest
from ...dialects.names import input_names, output_names
from ...dialects.tensors import Array, info
from ...frontends.data.values import convert
from .native import native_program
from .support import require_runnable

BACKENDS = ("native", "reference")
CACHED_SHAPES = 16

Program: TypeAlias = Callable[[Sequence[Array]], list[Array]]


class Runner:
    """Call it with arrays by input name. It returns a list of new arrays."""

    def __init__(self, module: ModuleOp, backend: str = "native", threads: int | None = None) -> None:
        if backend not in BACKENDS:
            raise QuantirError(f"there is no backend '{backend}'; choose {' or '.join(BACKENDS)}")
        if threads is not None and threads < 1:
            raise QuantirError(f"the number of threads must be at least 1, not {threads}")
        function = graph.main(module).clone()
        graph.remove_dead_ops(function)
        self.module, self.backend, self.threads = ModuleOp([function]), backend, threads
        require_runnable(self.module)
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
        """The inputs in the model's order and element types. A model with one input also takes a bare array."""
        if not isinstance(inputs, Mapping):
            if len(self.inputs) != 1:
                raise QuantirError(f"give the inputs by name: {', '.join(self.inputs)}")
            inputs = dict.fromkeys(self.inputs, inputs)
        if inputs.keys() != self.inputs.keys():
            for name in inputs.keys() - self.inputs.keys():
                raise QuantirError(f"the model has no input '{name}'{suggest(name, self.inputs)}")
            missing = [name for name in self.inputs if name not in inputs]
            raise QuantirError(f"no value was given for input {', '.join(map(repr, missing))}")
        return [convert(name, inputs[name], tensor.dtype) for name, tensor in self.inputs.items()]

    def _compile(self, *input_shapes: tuple[int, ...]) -> Program:
        with self._lock:  # cloning adds uses to shared values, which is not safe from two threads
            module = self.module.clone()
        function = graph.main(module)
        if sizes := shapes.solve_sizes(function, dict(zip(self.inputs, input_shapes, strict=True))):
            shapes.specialize(function, sizes)
        if self.backend == "native":
            return native_program(module, self.threads)
        return lambda arrays: [np.array(output, order="C") for output in reference.run(function, arrays)]
