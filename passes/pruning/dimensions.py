"""Dynamic dimensions at a cut.

A tensor inside a model may have a size such as (height + 1) // 2, from which the height cannot be told. As an input
it gets a name of its own for that size. This is sound if the ops after it see the height only through that size,
that is, if every height that gives the same size also gives them the same parameters.
"""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import nn, params
from ...dialects.base import TensorOp
from ...dialects.dims import Dim, Expr, substitute, symbol, symbols
from ...dialects.errors import QuantirError
from ...dialects.names import input_names
from ...dialects.shapes import specialize
from ...dialects.tensors import info, is_typed
from ...frontends.lowering.symbols import Symbols

LONGEST_PERIOD = 1024
"""The greatest stride by which a network is expected to shrink an axis."""


def symbols_of(values: Iterable[SSAValue]) -> set[str]:
    return {name for dim in _sizes(values) for name in symbols(dim)}


def unknown_symbols(ops: Iterable[Operation], inputs: Iterable[SSAValue]) -> set[str]:
    """The sizes that the ops need, and that are neither plain from the inputs nor made by an opaque op."""
    ops = list(ops)
    made = symbols_of(op.result for op in ops if isinstance(op, nn.OpaqueOp))
    return {name for dim in _parameters(ops) for name in symbols(dim)} - made - _solved(_sizes(inputs))


def restate_dimensions(function: FuncOp, owners: Mapping[str, str]) -> None:
    """Make every size follow from the shapes of the inputs. `owners` has the former input that each belonged to."""
    labels = Symbols(taken=symbols_of(function.args) | owners.keys())
    while unsolved := _unsolved(function):
        dims = _sizes(function.args) | _parameters(function.body.block.ops)
        ways = [_ways(dim, names, labels[label]) for label, dim, names in unsolved]
        sound = [way for way in ways if way and all(len({substitute(dim, one) for one in way}) == 1 for dim in dims)]
        if not sound:
            raise _undetermined(unsolved[0][2], owners)
        specialize(function, sound[0][0])
    if missing := unknown_symbols(function.body.block.ops, function.args):
        raise _undetermined(missing, owners)


def _undetermined(names: set[str], owners: Mapping[str, str]) -> QuantirError:
    name = min(names)
    remedy = f"add {owners[name]!r} to the inputs, or fix its shape with --shape" if name in owners else "cut elsewhere"
    return QuantirError(f"the new inputs do not determine the size '{name}', which the outputs depend on; {remedy}")


def _unsolved(function: FuncOp) -> list[tuple[str, Dim, set[str]]]:
    """A label for each size of an input that running the model could not solve, the size, and its unknowns."""
    sizes = [
        (f"{name}_{axis}", dim)
        for name, argument in zip(input_names(function), function.args, strict=True)
        if is_typed(argument)
        for axis, dim in enumerate(info(argument).shape)
    ]
    solved = _solved(_sizes(function.args))
    return [(label, dim, symbols(dim) - solved) for label, dim in sizes if symbols(dim) - solved]


def _solved(sizes: Iterable[Dim]) -> set[str]:
    solved: set[str] = set()
    for dim in sorted(sizes, key=lambda dim: (len(symbols(dim)), str(dim))):
        if len(unknown := symbols(dim) - solved) == 1 and _period(dim, min(unknown), 1):
            solved |= unknown
    return solved


def _period(dim: Dim, name: str, longest: int) -> tuple[int, Dim] | None:
    """The least step of `name` by which `dim` always grows alike, and that growth."""
    for step in range(1, longest + 1):
        growth = substitute(dim, {name: symbol(name) + step}) - dim
        if growth != 0 and name not in symbols(growth):
            return step, growth
    return None


def _ways(dim: Dim, unknown: set[str], new: Dim) -> Sequence[dict[str, Dim]]:
    """Values for the unknowns, in terms of the `new` size, that all give one value of `dim`."""
    if len(unknown) > 1:  # a product, as after flattening batch and tokens
        return [{other: new if other == name else 1 for other in unknown} for name in sorted(unknown)]
    (name,) = unknown
    step, growth = _period(dim, name, LONGEST_PERIOD) or (0, 1)
    offsets = [substitute(dim, {name: rest}) // growth for rest in range(step)]
    return [{name: (new - offset) * step + rest} for rest, offset in enumerate(offsets)]


def _sizes(values: Iterable[SSAValue]) -> set[Dim]:
    return {dim for value in values if is_typed(value) for dim in info(value).shape if isinstance(dim, Expr)}


def _parameters(ops: Iterable[Operation]) -> set[Dim]:
    lists = (
        getattr(op, name)
        for op in ops
        if isinstance(op, TensorOp)
        for name, param in op.parameters().items()
        if param.codec is params.DIMS
    )
    return {dim for dims in lists for dim in dims if isinstance(dim, Expr)}
