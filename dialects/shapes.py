"""Giving a model's dynamic dimensions their sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from . import graph, nn, params
from .base import TensorOp
from .dims import Dim, Expr, substitute, symbols
from .errors import QuantirError, suggest
from .names import error_at, input_names
from .tensors import Tensor, info, is_typed, tensor_type


def solve_sizes(function: FuncOp, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """The size of each named dimension, given the shapes of some inputs."""
    return solve(dict(zip(input_names(function), map(info, function.args), strict=True)), shapes)


def solve(inputs: Mapping[str, Tensor], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    declared = {name: tensor.shape for name, tensor in inputs.items()}
    sizes: dict[str, int] = {}
    for name in shapes.keys() - declared.keys():
        raise QuantirError(f"the model has no input '{name}'{suggest(name, declared)}")
    pairs = [pair for name, shape in shapes.items() for pair in zip(declared[name], shape, strict=False)]
    # Plain names first: a size such as (s + 1) // 2 does not determine s.
    for dim, size in sorted(pairs, key=lambda pair: not str(pair[0]).isidentifier()):
        unknown = symbols(dim := substitute(dim, sizes))
        if len(unknown) == 1:
            # Solved as a linear expression; the check below catches any other kind.
            at_zero, at_one = (substitute(dim, dict.fromkeys(unknown, value)) for value in (0, 1))
            sizes[unknown.pop()] = max((size - at_zero) // (at_one - at_zero or 1), 1)  # pyright: ignore
    for name, shape in shapes.items():
        wanted = [substitute(dim, sizes) for dim in declared[name]]
        if wanted != list(shape):
            known = ", ".join(
                f"{n} = {sizes[n]}" for n in sorted(sizes) if any(n in symbols(d) for d in declared[name])
            )
            raise QuantirError(
                f"input '{name}' has shape {list(shape)}, but the model takes {list(declared[name])}"
                + (f" with {known}" if known else "")
            )
    return sizes


def specialize(function: FuncOp, sizes: Mapping[str, Dim]) -> None:
    """Substitute `sizes` in every type and parameter, and check each op again."""
    for value in function.args:
        tensor = info(value)
        type = tensor_type([substitute(dim, sizes) for dim in tensor.shape], tensor.dtype)
        Rewriter.replace_value_with_new_type(value, type)
    for op in function.body.block.ops:
        if not isinstance(op, TensorOp) or not is_typed(op.result):
            continue
        dims = {name: getattr(op, name) for name, param in op.parameters().items() if param.codec is params.DIMS}
        changes: dict[str, Any] = {
            name: [substitute(dim, sizes) for dim in value]
            for name, value in dims.items()
            if any(isinstance(dim, Expr) for dim in value)
        }
        if isinstance(op, nn.ConstantOp):
            continue
        try:
            if isinstance(op, nn.OpaqueOp):
                tensor = info(op.result)
                changes["type"] = tensor_type([substitute(dim, sizes) for dim in tensor.shape], tensor.dtype)
            graph.replace(op, op.rebuilt(*op.operands, **changes))
        except VerifyException as error:
            raise error_at(op, f"with {', '.join(f'{n} = {s}' for n, s in sizes.items())}: {error}") from None
    graph.update_signature(function)
