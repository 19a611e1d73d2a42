"""A model as a whole: a module whose `@main` is one straight line of tensor ops."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import FunctionType, ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free
from xdsl.utils.exceptions import VerifyException

from .base import Operand, as_value
from .errors import Place, QuantirError
from .names import add_names, error_at, input_names, location, port_attributes, read_location
from .tensors import info, is_typed


class ModelBuilder:
    """How a frontend makes a model: declare inputs, `define` tensors in order, and `finish`."""

    def __init__(self) -> None:
        self.block = Block()
        self.input_names: list[str] = []

    def input(self, name: str, type: Attribute) -> SSAValue:
        self.input_names.append(name)
        return self.block.insert_arg(type, len(self.block.args))

    def define(self, value: Operand, names: Iterable[str] = (), place: Place | None = None) -> SSAValue:
        """Append the new ops that compute `value`, and give it the source's names."""
        value = insert(value, InsertPoint.at_end(self.block), place)
        add_names(value, names, place)
        return value

    def finish(self, outputs: Sequence[Operand], names: Sequence[str | None] = ()) -> ModuleOp:
        values = [self.define(output) for output in outputs]
        self.block.add_op(ReturnOp(*values))
        # An op that was built and then not needed still counts as a use of its operands.
        for value in (*self.block.args, *(result for op in self.block.ops for result in op.results)):
            for user in [use.operation for use in value.uses if use.operation.parent is None]:
                user.set_operands([])
        types = [argument.type for argument in self.block.args], [value.type for value in values]
        inputs, results = port_attributes(self.input_names), port_attributes(names)
        return ModuleOp([FuncOp("main", types, Region(self.block), arg_attrs=inputs, res_attrs=results)])


def functions(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration]


def main(module: ModuleOp) -> FuncOp:
    """`@main`, or the only function."""
    found = functions(module)
    found = [function for function in found if function.sym_name.data == "main"] or found
    if len(found) != 1:
        raise QuantirError("the model needs a function called @main")
    return found[0]


def outputs(function: FuncOp) -> Sequence[SSAValue]:
    return function.body.block.last_op.operands  # pyright: ignore


def users(value: SSAValue) -> list[Operation]:
    return list(dict.fromkeys(use.operation for use in value.uses))


def detached_ops(values: Iterable[SSAValue]) -> list[Operation]:
    """The ops behind `values` that are in no block yet, each after its operands."""
    ordered: dict[Operation, None] = {}
    pending = [(value.owner, False) for value in reversed(list(values))]
    while pending:
        op, expanded = pending.pop()
        if not isinstance(op, Operation) or op.parent is not None or op in ordered:
            continue
        if expanded:
            ordered[op] = None
        else:
            pending += [(op, True), *((operand.owner, False) for operand in reversed(op.operands))]
    return list(ordered)


def insert(value: Operand, point: InsertPoint, place: Place | None = None) -> SSAValue:
    """Insert the new ops that compute `value`."""
    value = as_value(value)
    ops = detached_ops([value])
    if place:
        for op in ops:
            if isinstance(op.location, UnknownLoc):
                op.location = location((), place)
    Rewriter.insert_op(ops, point)
    return value


def replace(op: Operation, value: Operand) -> SSAValue:
    """Put `value`, and the new ops that compute it, in the place of `op`. It inherits the op's names."""
    names, place = read_location(op)
    value = insert(value, InsertPoint.before(op), place)
    add_names(value, names)
    op.results[0].replace_all_uses_with(value)
    Rewriter.erase_op(op)
    return value


def remove_dead_ops(function: FuncOp) -> None:
    for op in reversed(list(function.body.block.ops)[:-1]):
        if all(result.first_use is None for result in op.results) and is_side_effect_free(op):
            Rewriter.erase_op(op)


def update_signature(function: FuncOp) -> None:
    """Make the function's type follow its arguments and what it returns."""
    types = [argument.type for argument in function.args], [value.type for value in outputs(function)]
    function.function_type = FunctionType.from_lists(*types)


def verify(module: ModuleOp) -> None:
    """Raise a QuantirError at the first invalid op. xDSL's own error would print every weight."""
    for op in module.ops:
        if not isinstance(op, FuncOp) or len(op.body.blocks) != 1:
            raise error_at(op, "a model holds only functions, each of one block")
        _verify_function(op)


def _verify_function(function: FuncOp) -> None:
    defined: set[SSAValue] = set()
    for op in function.walk():
        try:
            if not defined.issuperset(op.operands):
                raise VerifyException("an operand is used before it is defined")
            op.verify_()
            for region in op.regions:
                defined.update(region.block.args)
        except VerifyException as error:
            raise error_at(op, str(error)) from None
        defined.update(op.results)
    if not isinstance(function.body.block.last_op, ReturnOp):
        raise error_at(function, "must end with func.return")
    names = input_names(function)
    if len(set(names)) < len(names):
        raise error_at(function, "two inputs have the same name")
    try:
        for argument in filter(is_typed, function.args):
            info(argument)
    except VerifyException as error:
        raise error_at(function, str(error)) from None
