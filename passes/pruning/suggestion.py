"""The cut that leaves out a model's unsupported ops and keeps its heaviest part."""

from collections import Counter
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import OpResult, SSAValue

from ...dialects import graph, nn
from ...dialects.errors import QuantirError
from ...dialects.tensors import is_typed
from .cutting import ancestors, cut
from .lookup import Tensors

LAYER_WEIGHT = 100
"""How many other ops a convolution or a matrix product counts for."""


class Cut(NamedTuple):
    inputs: list[str]
    outputs: list[str]


def suggest_cut(function: FuncOp) -> Cut | None:
    """A cut that is known to work. A stage is all that has the same number of unsupported ops before it."""
    stages = _stages(function)
    weights: Counter[int] = Counter()
    for value, stage in stages.items():
        if isinstance(value, OpResult) and not isinstance(value.op, nn.OpaqueOp):
            weights[stage] += LAYER_WEIGHT if isinstance(value.op, nn.ConvLikeOp | nn.MatmulLikeOp) else 1
    for stage in dict.fromkeys([*(stage for stage, _ in weights.most_common(3)), 0]):
        if (found := _cut_of(function, stages, stage)) and _works(function, found):
            return found
    return None


def blocking_tensors(function: FuncOp) -> list[str]:
    """The results of unsupported ops whose unknown shapes keep supported ops from being read."""
    tensors, ops = Tensors(function), [op for op in function.body.block.ops if isinstance(op, nn.OpaqueOp)]
    read = {operand for op in ops if op.blocked for operand in op.operands if not is_typed(operand)}
    return [name for op in ops if not op.blocked and op.result in read and (name := tensors.name(op.result))]


def _stages(function: FuncOp) -> dict[SSAValue, int]:
    """Tensors that depend on neither an input nor an unsupported op have none."""
    stages: dict[SSAValue, int] = dict.fromkeys(function.args, 0)
    for op in function.body.block.ops:
        earlier, is_opaque = (
            [stages[operand] for operand in op.operands if operand in stages],
            isinstance(op, nn.OpaqueOp),
        )
        if earlier or is_opaque:
            stages |= dict.fromkeys(op.results, max(earlier, default=0) + is_opaque)
    return stages


def _cut_of(function: FuncOp, stages: dict[SSAValue, int], stage: int) -> Cut | None:
    tensors = Tensors(function)
    sources = {value for value in stages if not isinstance(value, OpResult) or isinstance(value.op, nn.OpaqueOp)}
    leaving = set(graph.outputs(function))
    for op in reversed(list(function.body.block.ops)):
        # A tensor without a name is inside one of the source's ops, so the cut must come before it.
        if any(stages.get(x, -1) > stage or (x in leaving and not tensors.name(x)) for x in op.results):
            leaving.update(op.operands)
    outputs = [x for x in stages if x in leaving and stages[x] == stage and x not in sources and tensors.name(x)]
    needed = ancestors(outputs, sources) if stage else set()
    names = (
        [tensors.name(x) or "" for x in values]
        for values in ([x for x in stages if x in sources and x in needed], outputs)
    )
    return Cut(*names) if outputs else None


def _works(function: FuncOp, found: Cut) -> bool:
    trial = ModuleOp([function.clone()])
    try:
        cut(graph.main(trial), *found)
    except QuantirError:
        return False
    return not any(isinstance(op, nn.OpaqueOp) for op in trial.walk())
