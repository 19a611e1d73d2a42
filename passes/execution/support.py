"""Whether every op of a model can run."""

from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph, nn
from ...dialects.names import error_at


def require_runnable(module: ModuleOp) -> None:
    for op in graph.main(module).body.block.ops:
        if isinstance(op, nn.OpaqueOp):
            raise error_at(op, f"'{op.op}' is not supported")
