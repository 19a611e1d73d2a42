"""Sums, extremes, moments, sorting and softmax."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import product
from ....dialects.nn import build
from ....dialects.nn.build import shape_of
from ....dialects.tensors import Tensor
from ...lowering import activations, movement, norms
from ...lowering.arithmetic import div, mul, square, sub
from ...lowering.unsupported import support
from .elementwise import binary
from .operands import Converters, axes_of, each, typed

type Axes = int | Sequence[int] | None


def _reduce(kind: str) -> Callable[..., SSAValue]:
    def convert(out: Tensor, x: SSAValue, dim: Axes = None, keepdim: bool = False) -> SSAValue:
        return build.reduce(build.cast(x, out.dtype), kind, axes_of(x, dim), keepdim)

    return convert


def _logical(kind: str) -> Callable[..., SSAValue]:
    return lambda out, x, *rest, **options: _reduce(kind)(out, build.cast(x, bool), *rest, **options)


def _arg_reduce(kind: str) -> Callable[..., SSAValue]:
    def convert(out: Tensor, x: SSAValue, dim: int | None = None, keepdim: bool = False) -> SSAValue:
        x = movement.flatten(x, 0) if dim is None else x
        return build.reshape(nn.ArgReduceOp(x, kind=kind, axis=axes_of(x, dim)[0]), out.shape)

    return convert


def _extreme(kind: str, pairwise: type[nn.BinaryOp]) -> Callable[..., Any]:
    def convert(out: Tensor, x: SSAValue, dim: int | SSAValue | None = None, keepdim: bool = False) -> Any:
        if isinstance(dim, SSAValue):
            return binary(pairwise)(out, x, dim)
        value = _reduce(kind)(out, x, dim, keepdim)
        return value if dim is None else (value, _arg_reduce(kind)(out, x, dim))

    return convert


def _variance(
    out: Tensor,
    x: SSAValue,
    dim: Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: float | None = None,
) -> SSAValue:
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    axes = axes_of(x, dim)
    mean_square = build.reduce(square(sub(x, build.reduce(x, "mean", axes, True))), "mean", axes, keepdim)
    if not (correction := int(unbiased) if correction is None else correction):
        return mean_square
    count = typed(out.dtype, product(shape_of(x)[axis] for axis in axes))
    return mul(mean_square, div(count, sub(count, correction)))


def _norm(out: Tensor, x: SSAValue, ord: float | None = 2, dim: Axes = None, keepdim: bool = False) -> SSAValue:
    support(ord != 0, "its order is 0")
    return norms.lp_norm(build.cast(x, out.dtype), 2 if ord is None else ord, axes_of(x, dim), keepdim)


def _along(op: type[nn.AlongAxisOp]) -> Callable[..., Operand]:
    def convert(out: Tensor, x: SSAValue, dim: int, half_to_float: bool = False) -> Operand:
        return op(build.cast(x, out.dtype), axis=build.positive_axis(dim, out.rank))

    return convert


def _sort(out: Tensor, x: SSAValue, dim: int = -1, descending: bool = False, stable: Any = None) -> Sequence[SSAValue]:
    return movement.top_k(x, out.shape[dim], dim, descending)


def _diff(
    out: Tensor, x: SSAValue, n: int = 1, dim: int = -1, prepend: SSAValue | None = None, append: SSAValue | None = None
) -> Operand:
    support(n == 1, f"its order is {n}")
    x = build.concat([build.cast(part, out.dtype) for part in (prepend, x, append) if part is not None], dim)
    later, earlier = (build.narrow(x, dim, start, out.shape[dim]) for start in (1, 0))
    return (nn.XorOp if out.dtype.kind == "b" else nn.SubOp)(later, earlier)


OPS: Converters = {
    **{kind: _reduce(kind) for kind in ("sum", "mean", "prod")},
    "amax": _reduce("max"),
    "amin": _reduce("min"),
    "any": _logical("max"),
    "all": _logical("min"),
    "max": _extreme("max", nn.MaxOp),
    "min": _extreme("min", nn.MinOp),
    "argmax": _arg_reduce("max"),
    "argmin": _arg_reduce("min"),
    "var": _variance,
    "std": lambda *arguments, **options: nn.SqrtOp(_variance(*arguments, **options)),
    **each("linalg_vector_norm norm", _norm),
    "logsumexp": lambda out, x, dim, keepdim=False: activations.log_sum_exp(x, axes_of(x, dim), keepdim),
    **each("softmax _softmax", _along(nn.SoftmaxOp)),
    **each("log_softmax _log_softmax", _along(nn.LogSoftmaxOp)),
    "cumsum": _along(nn.CumsumOp),
    "diff": _diff,
    "sort": _sort,
    "argsort": lambda *arguments, **options: _sort(*arguments, **options)[1],
    "topk": lambda out, x, k, dim=-1, largest=True, sorted=True: movement.top_k(x, k, dim, largest),
}
