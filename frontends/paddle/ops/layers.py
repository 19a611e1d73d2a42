"""Matrix products and recurrent layers."""

from functools import partial

from ....dialects import nn
from ....dialects.nn import build
from ...lowering.arithmetic import add, mul
from ...lowering.importer import Results
from ...lowering.movement import as_matrix, select, stack
from ...lowering.products import einsum, matmul
from ...lowering.quantized import matrix_product
from ...lowering.recurrent import Weights, gru_cell, lstm_cell, rnn_cell, unroll
from ...lowering.unsupported import choose
from ..call import Call, converts, register

_CELLS = {"LSTM": lstm_cell, "GRU": gru_cell, "RNN_TANH": rnn_cell, "RNN_RELU": partial(rnn_cell, activation=nn.ReluOp)}

register("einsum", "einsum(Operands)", lambda call: einsum(call.get("equation"), call.tensors(0)))


@converts("matmul bmm linear_v2", "matmul matmul_v2 bmm(X, Y)")
def _matmul(call: Call) -> Results:
    flips_lhs = call.get("transpose_x|transpose_X|trans_x") and call.rank > 1
    flips_rhs = call.get("transpose_y|transpose_Y|trans_y|transpose_weight") and len(build.shape_of(call[1])) > 1
    lhs = build.move_axis(call[0], -1, -2) if flips_lhs else call[0]
    product = matmul(lhs, call[1], partial(matrix_product, transpose_rhs=bool(flips_rhs)))
    return add(mul(product, call.get("alpha", 1)), call.optional(2) or 0)


@converts("matmul_with_flatten", "mul(X, Y)")
def _flat_matmul(call: Call) -> Results:
    left, right = call.get("x_num_col_dims", 1), call.get("y_num_col_dims", 1)
    product = matrix_product(as_matrix(call[0], left), as_matrix(call[1], right))
    return build.reshape(product, [*build.shape_of(call[0])[:left], *build.shape_of(call[1])[right:]])


@converts("rnn", "rnn(Input, PreState, WeightList, SequenceLength) -> Out, DropoutState, State")
def _recurrent(call: Call) -> Results:
    """The weights are two matrices for each layer and direction, then two biases for each."""
    x, tensors, make_cell = call[0], call.tensors(2), choose(_CELLS, call.get("mode"), "mode")
    directions, last = 2 if call.get("is_bidirec") else 1, []
    matrices = 2 * directions * call.get("num_layers", 1)
    for first in range(0, matrices // 2, directions):
        outputs = []
        for index in range(first, first + directions):
            weights = Weights(*tensors[2 * index :][:2], *tensors[matrices + 2 * index :][:2])
            state = [select(member, 0, index) for member in call.tensors(1)]
            output, state = unroll(make_cell(weights), weights, x, state, index > first, call.optional(3))
            outputs.append(output)
            last.append(state)
        x = build.concat(outputs, -1)
    states = [stack(members, 0) for members in zip(*last, strict=True)]
    return [x, *[build.constant([0], "uint8")] * (call.result_count - 1 - len(states)), *states]
