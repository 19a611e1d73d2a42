"""Matrix products as NumPy, torch and ONNX define them."""

import math
import string
from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from ...dialects.dims import Dim, product
from ...dialects.nn import build
from ...dialects.tensors import require
from .arithmetic import mul
from .movement import flatten
from .quantized import matrix_product
from .unsupported import static


def matmul(
    lhs: SSAValue, rhs: SSAValue, multiply: Callable[[SSAValue, SSAValue], Operation | SSAValue] = matrix_product
) -> SSAValue:
    """NumPy's matmul, in which either side may be a vector. `multiply` makes the product of two matrices."""
    vectors = [axis for axis, side in ((-2, lhs), (-1, rhs)) if len(build.shape_of(side)) == 1]
    lhs = build.unsqueeze(lhs, [0]) if -2 in vectors else lhs
    rhs = build.unsqueeze(rhs, [1]) if -1 in vectors else rhs
    return build.squeeze(multiply(lhs, rhs), vectors)


def linear(x: SSAValue, weight: SSAValue, bias: SSAValue | None = None) -> SSAValue:
    """x @ weight^T + bias, for a weight of [outputs, inputs]."""
    return matmul(x, weight, lambda lhs, rhs: matrix_product(lhs, rhs, bias, transpose_rhs=True))


def einsum(equation: str, operands: Sequence[SSAValue]) -> SSAValue:
    """NumPy's einsum, as one matrix product for each operand after the first."""
    terms, result = _labels(equation.replace(" ", ""), [len(build.shape_of(x)) for x in operands])
    operands, terms = zip(*map(_diagonals, operands, terms, strict=True), strict=True)
    x, labels = operands[0], terms[0]
    for index, (other, theirs) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
        x, labels = _contract(x, labels, other, theirs, result + "".join(terms[index:]))
    x, labels = _summed(x, labels, result)
    return build.transpose(x, [labels.index(label) for label in result])


def _labels(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """One letter for each axis of the operands and of the result, with digits and signs for an ellipsis."""
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    require(len(terms) == len(ranks), f"the equation {equation!r} does not have {len(ranks)} operands")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = (string.digits + string.punctuation)[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    require(list(map(len, terms)) == list(ranks), f"the equation {equation!r} does not fit the operands' ranks")
    return terms, result.replace("...", spare)


def _diagonals(x: SSAValue, labels: str) -> tuple[SSAValue, str]:
    """x with only the diagonal of any axes that share a label."""
    while twice := next((label for label in labels if labels.count(label) > 1), None):
        first, last = labels.index(twice), labels.rindex(twice)
        x = flatten(build.move_axis(build.move_axis(x, last, -1), first, -1), -2)
        size = build.shape_of(x)[-1]
        x = build.slice_axis(x, -1, None, None, math.isqrt(static(size, "diagonal")) + 1)
        labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + twice
    return x, labels


def _summed(x: SSAValue, labels: str, kept: str) -> tuple[SSAValue, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return build.reduce(x, "sum", axes), "".join(label for label in labels if label in kept)


def _contract(lhs: SSAValue, left: str, rhs: SSAValue, right: str, kept: str) -> tuple[SSAValue, str]:
    (lhs, left), (rhs, right) = _summed(lhs, left, kept + right), _summed(rhs, right, kept + left)
    batch, depth = ([label for label in left if label in right and (label in kept) == stays] for stays in (True, False))
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]

    def matrices(x: SSAValue, labels: str, *groups: list[str]) -> tuple[SSAValue, list[list[Dim]]]:
        sizes = dict(zip(labels, build.shape_of(x), strict=True))
        x = build.transpose(x, [labels.index(label) for group in (batch, *groups) for label in group])
        dims = [[sizes[label] for label in group] for group in groups]
        return build.reshape(x, [*(sizes[label] for label in batch), *map(product, dims)]), dims

    (lhs, (height, _)), (rhs, (_, width)) = matrices(lhs, left, rows, depth), matrices(rhs, right, depth, columns)
    result = matmul(lhs, rhs) if depth else mul(lhs, rhs)
    return build.reshape(result, [*build.shape_of(result)[:-2], *height, *width]), "".join(batch + rows + columns)
