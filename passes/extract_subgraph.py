"""Give a model new inputs, new outputs or both, by the source's names for its tensors.

What the outputs do not need goes: ops, weights and inputs.
"""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import graph
from .pruning.cutting import cut


@dataclass(frozen=True)
class ExtractSubgraph(ModulePass):
    """Keeps the part of `@main` between the tensors `inputs` and `outputs`, which are its own by default."""

    name = "extract-subgraph"
    PROMISE: ClassVar[str] = "interface"

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        cut(graph.main(op), self.inputs, self.outputs)
