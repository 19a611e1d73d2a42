"""Matrix products, normalizations and recurrent layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import Shape
from ....dialects.nn import build
from ....dialects.tensors import Tensor
from ...lowering import movement, norms, products, recurrent
from ...lowering.arithmetic import add, div, mul
from ...lowering.unsupported import support
from .operands import TRAINING, Converters, each, typed

type Vector = SSAValue | None


def _add_product(
    out: Tensor, bias: SSAValue, lhs: SSAValue, rhs: SSAValue, beta: float = 1, alpha: float = 1
) -> SSAValue:
    scaled = mul(products.matmul(lhs, rhs), alpha)
    return add(scaled, mul(bias, beta)) if beta else scaled


def _batch_norm(
    out: Tensor,
    x: SSAValue,
    scale: Vector,
    bias: Vector,
    mean: Vector,
    variance: Vector,
    training: bool,
    momentum: float,
    epsilon: float,
    cudnn: bool = False,
) -> Operand:
    if mean is None:
        return norms.affine(norms.standardize(x, [0, *range(2, out.rank)], epsilon), scale, bias, 1)
    support(not training, TRAINING)
    scale, bias = (
        movement.full([out.shape[1]], default, out.dtype) if given is None else given
        for given, default in ((scale, 1), (bias, 0))
    )
    return nn.BatchNormOp(x, scale, bias, mean, variance, epsilon=epsilon)


def _batch_norm_legit(out: Tensor, x: SSAValue, scale: Vector, bias: Vector, *rest: Any) -> Operand:
    """One overload has no running moments."""
    mean, variance = rest[:-3] or (None, None)
    training, momentum, epsilon = rest[-3:]
    return _batch_norm(out, x, scale, bias, mean, variance, training, momentum, epsilon)


def _instance_norm(
    out: Tensor,
    x: SSAValue,
    scale: Vector,
    bias: Vector,
    mean: Vector,
    variance: Vector,
    own_moments: bool,
    momentum: float,
    epsilon: float,
    cudnn: bool,
) -> Operand:
    if own_moments:
        return norms.instance_norm(x, scale, bias, epsilon)
    return _batch_norm(out, x, scale, bias, mean, variance, False, momentum, epsilon)


def _layer_norm(
    out: Tensor,
    x: SSAValue,
    shape: Shape,
    scale: Vector = None,
    bias: Vector = None,
    eps: float = 1e-5,
    cudnn: bool = True,
) -> SSAValue:
    return norms.layer_norm(x, scale, bias, -len(shape), eps)


def _group_norm(
    out: Tensor,
    x: SSAValue,
    groups: int,
    scale: Vector = None,
    bias: Vector = None,
    eps: float = 1e-5,
    cudnn: bool = True,
) -> SSAValue:
    return norms.group_norm(x, scale, bias, groups, eps)


def _rms_norm(out: Tensor, x: SSAValue, shape: Shape, scale: Vector = None, eps: float | None = None) -> SSAValue:
    epsilon = float(np.finfo(out.dtype).eps) if eps is None else eps
    return norms.affine(norms.rms_norm(x, range(-len(shape), 0), epsilon), scale, None)


def _weight_norm(out: Tensor, direction: SSAValue, length: SSAValue, dim: int = 0) -> SSAValue:
    axes = [axis for axis in range(out.rank) if axis != dim]
    return mul(direction, div(length, norms.lp_norm(direction, 2, axes, True)))


def _recurrent(cell: Callable[[recurrent.Weights], recurrent.Cell]) -> Callable[..., list[SSAValue]]:
    def convert(
        out: Tensor,
        x: SSAValue,
        initial: SSAValue | list[SSAValue],
        parameters: Sequence[SSAValue],
        has_biases: bool,
        layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[SSAValue]:
        support(isinstance(has_biases, bool), "its input is a packed sequence")
        support(not train or not dropout, TRAINING)
        directions, count = 1 + bidirectional, 4 if has_biases else 2
        support(len(parameters) == layers * directions * count, "it has projections")
        x, states = build.move_axis(x, int(batch_first), 0), []
        for layer in range(layers):
            outputs = []
            for index in range(layer * directions, (layer + 1) * directions):
                weights = recurrent.Weights(*parameters[index * count : (index + 1) * count])
                state = [
                    movement.select(part, 0, index) for part in (initial if isinstance(initial, list) else [initial])
                ]
                output, state = recurrent.unroll(cell(weights), weights, x, state, reverse=bool(index % directions))
                outputs.append(output)
                states.append(state)
            x = build.concat(outputs, 2)
        return [
            build.move_axis(x, 0, int(batch_first)),
            *(movement.stack(parts, 0) for parts in zip(*states, strict=True)),
        ]

    return convert


def _one_step(cell: Callable[[recurrent.Weights], recurrent.Cell]) -> Callable[..., recurrent.State]:
    def convert(out: Tensor, x: SSAValue, state: SSAValue | list[SSAValue], *parameters: SSAValue) -> recurrent.State:
        weights = recurrent.Weights(*parameters)
        projected = products.linear(x, weights.input, weights.input_bias)
        return cell(weights)(projected, state if isinstance(state, list) else [state])

    return convert


_CELLS: dict[str, Callable[[recurrent.Weights], recurrent.Cell]] = {
    "lstm": recurrent.lstm_cell,
    "gru": recurrent.gru_cell,
    "rnn_tanh": recurrent.rnn_cell,
    "rnn_relu": partial(recurrent.rnn_cell, activation=nn.ReluOp),
}

OPS: Converters = {
    "linear": lambda out, x, weight, bias=None: products.linear(x, weight, bias),
    **each("matmul mm bmm mv dot", lambda out, lhs, rhs: products.matmul(lhs, rhs)),
    **each("addmm baddbmm addmv", _add_product),
    "outer": lambda out, lhs, rhs: mul(typed(out.dtype, build.unsqueeze(lhs, [1])), typed(out.dtype, rhs)),
    "einsum": lambda out, equation, operands, path=None: products.einsum(equation, operands),
    **each("batch_norm native_batch_norm _native_batch_norm_legit_functional", _batch_norm),
    "_native_batch_norm_legit": _batch_norm_legit,
    "_native_batch_norm_legit_no_training": lambda *given: _batch_norm_legit(*given[:6], False, *given[6:]),
    "instance_norm": _instance_norm,
    **each("layer_norm native_layer_norm", _layer_norm),
    "group_norm": _group_norm,
    "native_group_norm": lambda out, x, scale, bias, n, c, size, groups, eps: _group_norm(
        out, x, groups, scale, bias, eps
    ),
    "rms_norm": _rms_norm,
    "_weight_norm": _weight_norm,
    **{name: _recurrent(cell) for name, cell in _CELLS.items()},
    **{f"{name}_cell": _one_step(cell) for name, cell in _CELLS.items()},
}
