"""RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.nn import build
from ..lowering.arithmetic import dtype_of
from ..lowering.importer import Results
from ..lowering.movement import full, select, stack
from ..lowering.recurrent import Activation, Cell, Weights, gates, gru_cell, lstm_cell, rnn_cell, unroll
from ..lowering.unsupported import choose, support
from .elementwise import ACTIVATIONS
from .node import Converter, Node

CellMaker = Callable[[Node, int, Weights, Sequence[Activation]], Cell]
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _activations(node: Node, defaults: list[str]) -> list[Activation]:
    """Those of all directions. The values of each attribute are handed out to the functions that take it."""
    values = {name: iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")}

    def activation(name: str) -> Activation:
        function, parameters = choose(
            {key.lower(): entry for key, entry in ACTIVATIONS.items()}, name.lower(), "activation"
        )
        arguments = [next(values.get(parameter, iter(())), default) for parameter, default in parameters.items()]
        return lambda x: function(x, *arguments)

    return [activation(name) for name in node.get("activations", defaults)]


def _clipped(node: Node, function: Activation) -> Activation:
    limit = node.get("clip")
    return function if limit is None else lambda x: function(nn.ClipOp(x, min=-limit, max=limit).result)


def _lstm(node: Node, direction: int, weights: Weights, functions: Sequence[Activation]) -> Cell:
    support(not node.get("input_forget"), "its input and forget gates are coupled")
    peepholes = [] if node.optional(7) is None else [gates(select(node[7], 0, direction), 3)[i] for i in (0, 2, 1)]
    return lstm_cell(weights, _clipped(node, functions[0]), _clipped(node, functions[1]), functions[2], peepholes)


def _gru(node: Node, direction: int, weights: Weights, functions: Sequence[Activation]) -> Cell:
    gate, candidate = (_clipped(node, function) for function in functions)
    return gru_cell(weights, gate, candidate, bool(node.get("linear_before_reset")))


def _rnn(node: Node, direction: int, weights: Weights, functions: Sequence[Activation]) -> Cell:
    return rnn_cell(weights, _clipped(node, functions[0]))


def _layer(make_cell: CellMaker, order: Sequence[int], defaults: list[str], states: int) -> Converter:
    """`order` picks the cell's gates from ONNX's."""

    def reordered(x: SSAValue) -> SSAValue:
        parts = gates(x, len(order), 0)
        return build.concat([parts[index] for index in order], 0)

    def convert(node: Node) -> Results:
        node.ignore("hidden_size")
        directions, batch_first = (
            choose(_DIRECTIONS, node.get("direction", "forward"), "direction"),
            node.get("layout", 0),
        )
        x, functions = build.move_axis(node[0], batch_first, 0), _activations(node, defaults * len(directions))
        zeros = full([build.shape_of(x)[1], build.shape_of(node[2])[2]], 0, dtype_of(x))
        runs = []
        for index, reverse in enumerate(directions):
            biases = [] if node.optional(3) is None else gates(select(node[3], 0, index), 2)
            weights = Weights(*map(reordered, (select(node[1], 0, index), select(node[2], 0, index), *biases)))
            initial = [node.optional(5 + state) for state in range(states)]
            state = [zeros if given is None else select(given, batch_first, index) for given in initial]
            cell = make_cell(node, index, weights, functions[index * len(defaults) :][: len(defaults)])
            runs.append(unroll(cell, weights, x, state, reverse, node.optional(4)))
        outputs = stack([output for output, _ in runs], 1)
        last = [stack([state[member] for _, state in runs], batch_first) for member in range(states)]
        return [build.move_axis(outputs, 2, 0) if batch_first else outputs, *last]

    return convert


OPS: dict[str, Converter] = {
    "RNN": _layer(_rnn, [0], ["Tanh"], 1),
    "GRU": _layer(_gru, [1, 0, 2], ["Sigmoid", "Tanh"], 1),
    "LSTM": _layer(_lstm, [0, 2, 3, 1], ["Sigmoid", "Tanh", "Tanh"], 2),
}
