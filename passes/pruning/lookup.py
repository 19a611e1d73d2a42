"""A function's tensors, by the names that users know them by."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.names import input_names, names_of, output_names
from ...frontends.cuts import spelled


class Tensors:
    """Where ops share a name, the last holds the tensor. Names of outputs and in MLIR text serve as well."""

    def __init__(self, function: FuncOp) -> None:
        results = [result for op in function.body.block.ops for result in op.results]
        self.by_name: dict[str, SSAValue] = {result.name_hint: result for result in results if result.name_hint}
        self.by_name |= zip(output_names(function), graph.outputs(function), strict=True)
        self.by_name |= {name: result for result in results for name in names_of(result)}
        self.by_name |= zip(input_names(function), function.args, strict=True)

    def find(self, name: str) -> tuple[str, SSAValue]:
        """The model's spelling of a name, and its tensor."""
        name = spelled(name, self.by_name)
        return name, self.by_name[name]

    def name(self, value: SSAValue) -> str | None:
        """A name that finds `value`."""
        return next(
            (name for name in (*names_of(value), value.name_hint) if self.by_name.get(name or "") is value), None
        )
