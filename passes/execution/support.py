"""Whether every op of a model can run, and how to leave out those that cannot."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...dialects import graph, nn
from ...dialects.errors import QuantirError
from ...dialects.names import name_of, read_location
from ...frontends.cuts import listed
from ..pruning.cutting import ancestors
from ..pruning.suggestion import Cut, blocking_tensors, suggest_cut


class UnsupportedOps(QuantirError):
    """`options` are the words that opening the model needs on a command line, such as its --params."""

    def __init__(self, function: FuncOp, ops: Sequence[nn.OpaqueOp], options: Sequence[str] = ()) -> None:
        self.function, self.ops = function, ops
        place = next(filter(None, (read_location(op)[1] for op in ops)), None)
        file = place.file if place and Path(place.file).suffix != ".py" and Path(place.file).exists() else None
        lines = [f"{f'{file}: ' if file else ''}the model has ops that quantir cannot run:", *_listing(ops)]
        if found := suggest_cut(function):
            lines += ["To leave them out, run:", f"  {_command(file, found, options) if file else _call(found)}"]
        if blocking := blocking_tensors(function):
            lines.append(
                f"The ops after {listed(blocking)} could not be read. To keep those, "
                "prune with such a tensor among the --inputs, and give its shape with --shape NAME=1x3x224x224."
            )
        super().__init__("\n".join(lines))

    def with_options(self, options: Sequence[str]) -> UnsupportedOps:
        return UnsupportedOps(self.function, self.ops, options)


def require_runnable(module: ModuleOp) -> None:
    function = graph.main(module)
    if opaque := [op for op in function.body.block.ops if isinstance(op, nn.OpaqueOp)]:
        live = ancestors(graph.outputs(function), ())
        if opaque := [op for op in opaque if op.result in live]:
            raise UnsupportedOps(function, [op for op in opaque if not op.blocked] or opaque)


def _listing(ops: Sequence[nn.OpaqueOp]) -> list[str]:
    """A line for each kind of op and reason."""
    kinds: dict[tuple[str, str], list[nn.OpaqueOp]] = {}
    for op in ops:
        kinds.setdefault((op.op, op.reason), []).append(op)
    lines = []
    for (name, reason), alike in kinds.items():
        tensors, place = [tensor for op in alike if (tensor := name_of(op.result))], read_location(alike[0])[1]
        line = f" (line {place.line})" if place and place.line else ""
        lines.append(
            f"  {name}{line}{f', which gives {listed(tensors)}' * bool(tensors)}{f': {reason}' * bool(reason)}"
        )
    return lines


def _command(file: str, found: Cut, options: Sequence[str]) -> str:
    words = ["quantir", "prune", f"./{file}" if file.startswith("-") else file, *options]
    for option, names in zip(("--inputs", "--outputs"), found, strict=True):
        if any(name.startswith("-") for name in names):
            words += [f"{option}={name}" for name in names]
        elif names:
            words += [option, *names]
    return shlex.join([*words, "-o", f"{Path(file).stem.lstrip('-')}.pruned.mlir"])


def _call(found: Cut) -> str:
    arguments = "".join(f", {role}={names!r}" for role, names in found._asdict().items() if names)
    return f"module = quantir.prune(module{arguments})"
