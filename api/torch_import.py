"""`quantir.from_torch`."""

from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ..dialects.errors import QuantirError


def from_torch(module: Any, example_inputs: Any = (), dynamic_shapes: Any = None) -> ModuleOp:
    """Trace a `torch.nn.Module` in eval mode with `torch.export`, or read an `ExportedProgram`.

    `example_inputs` is a tuple, one tensor, or a mapping of keyword arguments. `dynamic_shapes` is as for
    `torch.export.export`.
    """
    try:
        from ..frontends.torch import live
    except ModuleNotFoundError as error:
        raise QuantirError(f"from_torch needs {error.name}; install quantir[torch]") from None
    is_exported = isinstance(module, live.ExportedProgram)
    return live.read_program(module if is_exported else live.trace(module, example_inputs, dynamic_shapes))
