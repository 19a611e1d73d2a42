"""Replacing a function's inputs and outputs."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import OpResult, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph, nn
from ...dialects.errors import QuantirError
from ...dialects.names import input_names, output_names, port_attributes
from ...dialects.tensors import is_typed
from ...frontends.cuts import undetermined
from .dimensions import restate_dimensions, symbols_of, unknown_symbols
from .lookup import Tensors


def ancestors(values: Iterable[SSAValue], boundary: Collection[SSAValue]) -> set[SSAValue]:
    """The values, and all that they are computed from, as far back as the boundary."""
    found, pending = set[SSAValue](), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if isinstance(value, OpResult) and value not in boundary:
                pending += value.op.operands
    return found


def cut(function: FuncOp, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Where either list is empty, the function's own stay."""
    tensors, block = Tensors(function), function.body.block
    own = dict[SSAValue, str](zip(function.args, input_names(function), strict=True))
    offered = _new_inputs(tensors, inputs) or own
    results = list(map(tensors.find, outputs)) or list(
        zip(output_names(function), graph.outputs(function), strict=True)
    )
    for name, value in results if outputs else ():
        _require_no_weight(name, value)
    needed = ancestors((value for _, value in results), offered)
    if missing := [value for value in own if value in needed and value not in offered]:
        raise undetermined([own[value] for value in missing])
    kept = [value for value in offered if value in needed]
    ops = [op for op in block.ops if any(result in needed and result not in offered for result in op.results)]
    # An input that gives only its size to the outputs is needed all the same.
    wanted = unknown_symbols(ops, kept)
    kept = [value for value in offered if value in needed or symbols_of([value]) & wanted]
    owners = {symbol: name for value, name in own.items() for symbol in symbols_of([value])}

    Rewriter.replace_op(list(block.ops)[-1], ReturnOp(*(value for _, value in results)))
    for value in kept:
        value.replace_all_uses_with(block.insert_arg(value.type, len(block.args)))
    graph.remove_dead_ops(function)
    for argument in reversed(block.args[: len(own)]):
        block.erase_arg(argument)
    function.arg_attrs = port_attributes(offered[value] for value in kept)
    function.res_attrs = port_attributes(name for name, _ in results) if outputs else function.res_attrs
    graph.update_signature(function)
    restate_dimensions(function, owners)


def _require_no_weight(name: str, value: SSAValue) -> None:
    """Folding a batch norm into a layer leaves the name of the layer's old result on its weight."""
    layers = (use for use in value.uses if isinstance(use.operation, nn.ConvLikeOp | nn.MatmulLikeOp))
    if isinstance(value.owner, nn.ConstantOp) and any(use.index == 1 for use in layers):
        raise QuantirError(
            f"{name!r} names a layer's weight here; if it is a tensor that was folded away, prune the source model"
        )


def _new_inputs(tensors: Tensors, names: Sequence[str]) -> dict[SSAValue, str]:
    inputs: dict[SSAValue, str] = {}
    for name, value in map(tensors.find, names):
        if inputs.setdefault(value, name) != name:
            raise QuantirError(f"{inputs[value]!r} and {name!r} are the same tensor; give one of them as an input")
        if not is_typed(value):
            raise QuantirError(
                f"the shape of {name!r} is not known, since it comes from an unsupported op; "
                "give it with --shape NAME=1x3x224x224, or in Python with the `shapes` of quantir.load"
            )
    return inputs
