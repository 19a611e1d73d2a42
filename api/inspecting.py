"""What a model holds."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import graph, nn
from ..dialects.names import input_names, name_of, names_of, output_names
from ..dialects.quant import words
from ..dialects.tensors import Array, info, is_typed
from ..passes.quantizer.report import Report, report


class Port(NamedTuple):
    names: list[str]
    type: str
    op: str = ""


class Words(NamedTuple):
    """A constant of Ascend's packed words, decoded."""

    name: str
    words: Array
    scales: Array
    offsets: Array


class Description(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    tensors: list[Port]
    """The computed tensors that have a name, at which the model can be pruned."""
    ops: dict[str, int]
    weights: dict[str, int]
    """Bytes of constants, by element type."""
    work: Report
    words: list[Words]


def describe(module: ModuleOp) -> Description:
    function = graph.main(module)
    *body, _ = function.body.block.ops
    constants = [op for op in body if isinstance(op, nn.ConstantOp)]
    computed = [op for op in body if not isinstance(op, nn.ConstantOp)]
    weights: Counter[str] = Counter()
    for op in constants:
        weights[str(op.array.dtype)] += op.array.nbytes
    results = zip(output_names(function), graph.outputs(function), strict=True)
    return Description(
        [Port([name], _type(value)) for name, value in zip(input_names(function), function.args, strict=True)],
        [Port(list(dict.fromkeys([name, *names_of(value)])), _type(value)) for name, value in results],
        [Port(names_of(value), _type(value), _kind(op)) for op in computed for value in op.results if name_of(value)],
        dict(Counter(map(_kind, computed)).most_common()),
        dict(weights.most_common()),
        report(module),
        [_decoded(op) for op in constants if _holds_words(op.array)],
    )


def _type(value: SSAValue) -> str:
    return str(info(value)) if is_typed(value) else "unknown"


def _kind(op: Operation) -> str:
    if isinstance(op, nn.OpaqueOp):
        return f"{op.op} ({'after an unsupported op' if op.blocked else 'unsupported'})"
    return op.name


def _holds_words(array: Array) -> bool:
    return array.dtype == np.uint64 and array.size > 0 and bool((array >> 47 == 0).all() and (array >> 23).all())


def _decoded(op: nn.ConstantOp) -> Words:
    values = [result for user in graph.users(op.result) for result in user.results]
    name = next(filter(None, map(name_of, [op.result, *values])), "")
    return Words(name, op.array.ravel(), *words.unpack(op.array.ravel()))
