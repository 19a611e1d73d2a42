"""Where a quantized model's error comes from.

A layer is the ops between one matched tensor and those before it. Its own error is how far the quantized layer is
from the float layer when both read the float model's input, rounded as the quantized model stores it. Its effect is
what that error alone does to the outputs.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ...backends import reference
from ...dialects import graph, nn, shapes
from ...dialects.names import input_names
from ...dialects.tensors import Array, info
from .matching import Match, match_tensors
from .noise import FLOAT_ROUNDING, Noise
from .spread import Spread

_SUSPECTS = 10
"""An effect costs a run of the float model, so it is measured only for this many of the noisiest layers."""


@dataclass
class LayerError:
    exact_ops: list[Operation]
    quantized_ops: list[Operation]
    inputs: list[int]
    """The layers that it reads."""
    total: Noise = field(default_factory=Noise)
    own: Noise = field(default_factory=Noise)
    effects: list[Noise] = field(default_factory=list)
    """On each float output."""
    spread: Spread = field(default_factory=Spread)

    @property
    def effect(self) -> float | None:
        return min((noise.sqnr for noise in self.effects), default=None)


class _Pair(NamedTuple):
    """Both models with static shapes."""

    exact: FuncOp
    quantized: FuncOp
    matches: list[Match]


def measure_layers(exact: FuncOp, quantized: FuncOp, data: Sequence[Mapping[str, Array]]) -> list[LayerError]:
    """`exact` must be simplified as the quantizer simplified it."""
    matches = match_tensors(exact, quantized) if data else []
    own_ops, inputs = _segments([match.exact for match in matches])
    layers = list(map(LayerError, own_ops, _segments([match.quantized for match in matches])[0], inputs, strict=True))
    for index, arrays in enumerate(data if layers else ()):
        pair = _specialized(_Pair(exact, quantized, matches), arrays)
        with np.errstate(all="ignore"):
            _measure(pair, arrays, layers, with_effects=index < max(len(data) // 4, 2))
    return layers


def _segments(ends: list[SSAValue]) -> tuple[list[list[Operation]], list[list[int]]]:
    """For each end, its op and then those behind it that no earlier end has; and the other ends that these read."""
    place, taken = {value: index for index, value in enumerate(ends)}, dict[SSAValue, set[int]]()
    segments, inputs = [], []
    for end in ends:
        ops, read, pending = [], set(), [end]
        while pending:
            value = pending.pop()
            if value is not end and value in place:
                read.add(place[value])
            elif value in taken:
                read |= taken[value] if taken[value] is not read else set()
            elif isinstance(value, OpResult) and not isinstance(value.op, nn.ConstantOp):
                taken[value] = read
                ops.append(value.op)
                pending += value.op.operands
        segments.append(ops)
        inputs.append(sorted(read))
    return segments, inputs


def _specialized(pair: _Pair, arrays: Mapping[str, Array]) -> _Pair:
    if all(info(argument).is_static for argument in (*pair.exact.args, *pair.quantized.args)):
        return pair
    functions = pair.exact.clone(), pair.quantized.clone()
    for function in functions:
        shapes.specialize(function, shapes.solve_sizes(function, {name: a.shape for name, a in arrays.items()}))
    # Specializing replaces each op by one op, so a tensor is known by its position.
    before, after = ([r for f in both for op in f.body.block.ops for r in op.results] for both in (pair[:2], functions))
    new: dict[SSAValue, SSAValue] = dict(zip(before, after, strict=True))
    return _Pair(*functions, [Match(new[exact], new[stored], grid) for exact, stored, grid in pair.matches])


def _measure(pair: _Pair, arrays: Mapping[str, Array], layers: list[LayerError], with_effects: bool) -> None:
    exact, fed = _inputs(pair.exact, arrays), dict[SSAValue, Array]()
    _evaluate(_body(pair.exact), exact)
    by_tensor = {
        value: (match, layer) for match, layer in zip(pair.matches, layers, strict=True) for value in match[:2]
    }
    errors: dict[SSAValue, Array] = {}

    def observe(value: SSAValue, stored: Array) -> None:
        if value in by_tensor:
            match, layer = by_tensor[value]
            layer.total.add(exact[match.exact], match.real(stored))
            layer.spread.add(exact[match.exact])
            if match.grid:
                layer.spread.clip(exact[match.exact], match.grid)

    def restart_quantized(value: SSAValue, stored: Array) -> Array:
        match, _ = by_tensor[value]
        fed[match.exact] = stored
        return match.stored(exact[match.exact])

    def restart_exact(value: SSAValue, ideal: Array) -> Array:
        match, layer = by_tensor[value]
        found = match.real(fed.pop(value))
        layer.own.add(ideal, found)
        if with_effects:
            errors[value] = found - ideal
        return match.real(match.stored(exact[value]))

    reference.run(pair.quantized, list(_inputs(pair.quantized, arrays).values()), observe)
    for function, restart in ((pair.quantized, restart_quantized), (pair.exact, restart_exact)):
        _evaluate(_body(function), _inputs(function, arrays), dict.fromkeys(by_tensor, restart))
    noisy = [value for value in errors if by_tensor[value][1].own.sqnr < FLOAT_ROUNDING]
    for value in sorted(noisy, key=lambda value: by_tensor[value][1].own.sqnr)[:_SUSPECTS]:
        _add_effect(pair.exact, exact, value, errors[value], by_tensor[value][1])


def _add_effect(
    function: FuncOp, exact: dict[SSAValue, Array], value: SSAValue, error: Array, layer: LayerError
) -> None:
    changed, later = {value}, []
    for op in _body(function):
        if not changed.isdisjoint(op.operands):
            changed.add(op.results[0])
            later.append(op)
    values = exact | {value: exact[value] + np.nan_to_num(error)}
    _evaluate(later, values, {})
    results = [result for result in graph.outputs(function) if info(result).dtype.kind == "f"]
    layer.effects = layer.effects or [Noise() for _ in results]
    for noise, result in zip(layer.effects, results, strict=True):
        noise.add(exact[result], values[result])


def _body(function: FuncOp) -> list[Operation]:
    return list(function.body.block.ops)[:-1]


def _inputs(function: FuncOp, arrays: Mapping[str, Array]) -> dict[SSAValue, Array]:
    return {argument: arrays[name] for name, argument in zip(input_names(function), function.args, strict=True)}


def _evaluate(
    ops: list[Operation],
    values: dict[SSAValue, Array],
    edits: Mapping[SSAValue, Callable[[SSAValue, Array], Array]] | None = None,
) -> None:
    """Add the results to `values`. With `edits`, which replace results, only the outputs are sure to be kept."""
    unread = Counter[SSAValue]()
    for op in ops:
        result, array = op.results[0], reference.evaluate(op, [values[operand] for operand in op.operands])
        values[result] = edits[result](result, array) if edits and result in edits else array
        unread[result] = result.uses.get_length()
        for operand in op.operands if edits is not None else ():
            unread[operand] -= 1
            if not unread[operand]:
                del values[operand]
