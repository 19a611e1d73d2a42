"""Recurrent layers, unrolled over their steps.

A cell takes one step's projected input (x @ W^T + b, [batch, gates * hidden]) and the state, and gives the next
state, whose first member is the output. Gates are in torch's order: i, f, g, o for LSTM and r, z, n for GRU.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand, as_value
from ...dialects.nn import build
from .arithmetic import add, greater, mul, sub, where
from .movement import select, stack
from .products import linear
from .unsupported import static

type Activation = Callable[[SSAValue], Operand]
type State = Sequence[SSAValue]
type Cell = Callable[[SSAValue, State], State]


class Weights(NamedTuple):
    """One direction of one layer. The matrices are [gates * hidden, inputs] and [gates * hidden, hidden]."""

    input: SSAValue
    hidden: SSAValue
    input_bias: SSAValue | None = None
    hidden_bias: SSAValue | None = None


def gates(x: SSAValue, count: int, axis: int = -1) -> list[SSAValue]:
    return build.split(x, axis, [build.shape_of(x)[axis] // count] * count)


def rnn_cell(weights: Weights, activation: Activation = nn.TanhOp) -> Cell:
    return lambda x, state: [as_value(activation(add(x, linear(state[0], weights.hidden, weights.hidden_bias))))]


def lstm_cell(
    weights: Weights,
    gate: Activation = nn.SigmoidOp,
    candidate: Activation = nn.TanhOp,
    output: Activation = nn.TanhOp,
    peepholes: Sequence[SSAValue] = (),
) -> Cell:
    """The state is (hidden, cell). `peepholes` are the cell's weights in gates i, f and o."""

    def opened(x: SSAValue, cell: SSAValue, index: int) -> Operand:
        return gate(add(x, mul(cell, peepholes[index])) if peepholes else x)

    def step(x: SSAValue, state: State) -> State:
        hidden, cell = state
        admit, forget, new, emit = gates(add(x, linear(hidden, weights.hidden, weights.hidden_bias)), 4)
        cell = add(mul(opened(forget, cell, 1), cell), mul(opened(admit, cell, 0), candidate(new)))
        return mul(opened(emit, cell, 2), output(cell)), cell

    return step


def gru_cell(
    weights: Weights, gate: Activation = nn.SigmoidOp, candidate: Activation = nn.TanhOp, reset_after: bool = True
) -> Cell:
    """`reset_after` applies the reset gate to the projected state, as torch does, rather than to the state."""

    def step(x: SSAValue, state: State) -> State:
        (hidden,), inputs = state, gates(x, 3)
        recurrent = gates(linear(hidden, weights.hidden, weights.hidden_bias), 3)
        reset, update = (gate(add(inputs[index], recurrent[index])) for index in (0, 1))
        if reset_after:
            carried = mul(reset, recurrent[2])
        else:
            carried = gates(linear(mul(reset, hidden), weights.hidden, weights.hidden_bias), 3)[2]
        new = candidate(add(inputs[2], carried))
        return [add(new, mul(update, sub(hidden, new)))]

    return step


def unroll(
    cell: Cell, weights: Weights, x: SSAValue, state: State, reverse: bool = False, lengths: SSAValue | None = None
) -> tuple[SSAValue, State]:
    """The outputs for x of [steps, batch, inputs], and the last state. Past its length, a sequence gives zeros."""
    steps = range(static(build.shape_of(x)[0], "sequence length"))
    projected, outputs = linear(x, weights.input, weights.input_bias), {}
    for step in reversed(steps) if reverse else steps:
        following = cell(select(projected, 0, step), state)
        outputs[step] = following[0]
        if lengths is not None:
            running = greater(build.unsqueeze(build.cast(lengths, np.int64), [1]), step)
            outputs[step] = where(running, following[0], 0)
            following = [where(running, new, old) for new, old in zip(following, state, strict=True)]
        state = following
    return stack([outputs[step] for step in steps], 0), state
