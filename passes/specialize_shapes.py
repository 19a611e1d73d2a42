"""Give dynamic dimensions their sizes.

tensor<?x3xf32, #nn.dims<[batch, 3]>>  ->  tensor<8x3xf32>    with sizes="batch:8"
"""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import graph, shapes
from ..dialects.dims import symbols
from ..dialects.errors import QuantirError, suggest
from ..dialects.tensors import info


@dataclass(frozen=True)
class SpecializeShapes(ModulePass):
    """Substitute sizes, given as NAME:SIZE, for named dimensions, and infer every shape again."""

    name = "specialize-shapes"
    PROMISE: ClassVar[str] = "interface"

    sizes: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions, sizes = graph.functions(op), {}
        dims = (dim for function in functions for argument in function.args for dim in info(argument).shape)
        known = set().union(*map(symbols, dims))
        for entry in self.sizes:
            name, _, size = entry.partition(":")
            if not size.isdecimal() or not int(size):
                raise QuantirError(f"'{entry}' must be a name and a positive size, such as batch:8")
            if name not in known:
                raise QuantirError(f"the model has no dimension '{name}'{suggest(name, known)}")
            sizes[name] = int(size)
        for function in functions:
            shapes.specialize(function, sizes)
