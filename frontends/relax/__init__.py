"""Relax, the graph language of today's TVM, from an `IRModule`."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from ...dialects.errors import QuantirError
from ..binding import Binding, Params
from . import norms as norms
from .ops import OPS as OPS


def read(irmodule: Any, params: Params | Sequence[Any] | None = None) -> ModuleOp:
    import tvm

    from .reader import Reader

    if not isinstance(irmodule, tvm.IRModule):
        raise QuantirError(f"expected a tvm.IRModule, but got {type(irmodule).__name__}")
    functions = {name.name_hint: f for name, f in irmodule.functions_items() if isinstance(f, tvm.relax.Function)}
    if "main" not in functions and len(functions) != 1:
        raise QuantirError(f"the module needs a Relax function called main, but has {list(functions)}")
    name = "main" if "main" in functions else next(iter(functions))
    named = _by_name(functions[name], params.get(name, params) if isinstance(params, Mapping) else params)
    binding = None if named is None else Binding(named)
    module = Reader(functions, binding).run(functions[name])
    if binding:
        binding.require_complete(graph.main(module), (), "Add it to `params`")
    return module


def _by_name(function: Any, params: Any) -> Params | None:
    """TVM's frontends keep the weights as a list for the last parameters, at first in the function itself."""
    params = function.attrs.get("params") if params is None else params
    if isinstance(params, Sequence) and not isinstance(params, str):
        names = [parameter.name for parameter in function.params][int(function.attrs.get("num_input", 0)) :]
        if len(params) > len(names) or ("num_input" in function.attrs and len(params) < len(names)):
            raise QuantirError(f"the function has {len(names)} parameters, but {len(params)} arrays were given")
        params = dict(zip(names[len(names) - len(params) :], params, strict=True))
    if isinstance(params, Mapping):
        return {name: array.numpy() if hasattr(array, "numpy") else array for name, array in params.items()}
    return params
