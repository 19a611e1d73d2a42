"""What all ops share: one pure tensor result, shape inference that is also the verifier, and one syntax.

    %y = nn.conv %x, %w {strides = [2, 2]} : tensor<1x8x4x4xf32> loc("conv1")

The type may be left out of text that is written by hand.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, Self, cast

import numpy as np
from xdsl.dialects.builtin import NameLoc, NoneType
from xdsl.ir import Attribute, Dialect, Operation, OpResult, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    OptPropertyDef,
    irdl_op_definition,
    result_def,
    traits_def,
)
from xdsl.irdl.constraints import AnyAttr
from xdsl.irdl.operations import Variadicity, VarIRConstruct, irdl_op_arg_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from .dense import DataAttr
from .errors import suggest
from .names import location, read_location
from .params import Param
from .tensors import Array, DimsAttr, Tensor, info, may_match, require, tensor_type

type Operand = SSAValue | Operation | Array | np.generic
"""An op stands for its result, and an array for a new constant."""

OPS: dict[str, type[TensorOp]] = {}
"""Every op that `tensor_op` has defined, by name, a user's own included."""


class TensorOp(IRDLOperation):
    """A subclass declares operands and `params`, and defines `infer`."""

    NO_RESULT_NOTE: ClassVar[str] = ""
    """Ends the message about a missing result."""

    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, *operands: Operand | None, **values: Any) -> None:
        """Optional operands come last, and may be None. The op is in no block until `graph.insert` puts it there."""
        given = [as_value(operand) for operand in operands if operand is not None]
        Operation.__init__(self, result_types=[_UNTYPED])
        self._assign(values)
        self._infer_type(given)
        self.set_operands(given)

    def infer(self, *operands: Any, **keywords: Any) -> Tensor:
        """The result's type, from one `Tensor` for each operand. Raises VerifyException if the op is invalid."""
        raise NotImplementedError

    @classmethod
    @cache
    def parameters(cls) -> dict[str, Param[Any]]:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        return {name: member for name, member in members.items() if isinstance(member, Param)}

    def param_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameters() if name in self.properties}

    def rebuilt(self, *operands: Operand | None, **changes: Any) -> Self:
        """A new op like this one, on other operands."""
        return type(self)(*operands, **(self.param_values() | changes))

    def _assign(self, values: dict[str, Any]) -> None:
        known = self.parameters()
        for name, value in values.items():
            if name not in known:
                raise VerifyException(f"there is no parameter '{name}'{suggest(name, known)}")
            setattr(self, name, value)

    def _inferred(self, operands: Sequence[SSAValue]) -> Tensor:
        least, most = _operand_counts(type(self))
        if not least <= len(operands) <= most:
            wanted = least if least == most else f"{least} or more" if most == np.inf else f"{least} to {most}"
            raise VerifyException(f"takes {wanted} operands, but got {len(operands)}")
        for param in self.parameters().values():
            param.verify(self)
        return self.infer(*map(info, operands))

    def _infer_type(self, operands: Sequence[SSAValue]) -> None:
        self._set_type(tensor_type(*self._inferred(operands)))

    def _set_type(self, type: Attribute) -> None:
        self.set_results([OpResult(type, self, 0)])

    def verify_(self) -> None:
        inferred, declared = self._inferred(self.operands), info(self.result)
        matches = inferred.dtype == declared.dtype and may_match(inferred.shape, declared.shape)
        require(matches, f"the result is declared {declared}, but is {inferred}")

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        if present := [param for name, param in self.parameters().items() if name in self.properties]:
            printer.print_string(" {")
            printer.print_list(present, lambda param: self._print_param(printer, param))
            printer.print_string("}")
        self.print_tail(printer)

    def print_tail(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)
        if isinstance(self.location, NameLoc) and not printer.print_debuginfo:
            printer.print_string(" ")
            printer.print_attribute(location(read_location(self)[0]))

    def _print_param(self, printer: Printer, param: Param[Any]) -> None:
        printer.print_string(f"{param.name} = ")
        param.codec.print(printer, param.__get__(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, known = parser.pos, cls.parameters()

        def entry() -> tuple[str, Any]:
            name = parser.parse_identifier()
            require(name in known, f"there is no parameter '{name}'{suggest(name, known)}")
            parser.parse_punctuation("=")
            return name, known[name].codec.parse(parser)

        try:
            op = cls.create(operands=parse_operands(parser), result_types=[_UNTYPED])
            op._assign(dict(parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, entry) or ()))
            if extra := parser.parse_optional_attr_dict_with_keyword():
                op.attributes.update(extra.data)
            if parser.parse_optional_punctuation(":"):
                op._set_type(parser.parse_type())
            else:
                op._infer_type(op.operands)
        except VerifyException as error:
            parser.raise_error(f"{cls.name}: {error}", start)
        return op


def parse_operands(parser: Parser) -> list[SSAValue]:
    """Operands without types, which a graph can afford since definitions come first."""

    def operand() -> SSAValue | None:
        if (found := parser.parse_optional_unresolved_operand()) is None:
            return None
        values = parser.ssa_values.get(found.operand_name, ())
        if found.index >= len(values):
            parser.raise_error(f"%{found.operand_name} is used before it is defined", found.span)
        return values[found.index]

    expected = lambda: parser.expect(operand, "expected an operand")  # noqa: E731
    return parser.parse_optional_undelimited_comma_separated_list(operand, expected) or []


def as_value(operand: Operand) -> SSAValue:
    if isinstance(operand, np.ndarray | np.generic):
        return OPS["nn.constant"](operand).result
    return SSAValue.get(operand)


def tensor_op[OpType: type[TensorOp]](cls: OpType) -> OpType:
    """Define an op in IRDL, with its `params` as properties, and make it known to every parser."""
    # IRDL's own verifier would come first, and its messages do not speak of tensors.
    verify = cast(Callable[[TensorOp], None], cls.verify_)
    declared = [name for base in reversed(cls.__mro__) for name in vars(base)]
    definition = irdl_op_definition(cls).get_irdl_definition()
    # IRDL lists a subclass's operands before those that it inherits.
    definition.operands.sort(key=lambda operand: declared.index(operand[0]))
    accessors: dict[str, Any] = {}
    irdl_op_arg_definition(accessors, VarIRConstruct.OPERAND, definition)
    for name, accessor in accessors.items():
        setattr(cls, name, accessor)
    definition.properties.update({name: OptPropertyDef(AnyAttr()) for name in cls.parameters()})

    def verify_(op: TensorOp) -> None:
        require(len(op.results) == 1 and not op.regions, f"must have one result and no region{op.NO_RESULT_NOTE}")
        for name in op.properties.keys() - definition.properties.keys():
            raise VerifyException(f"there is no parameter '{name}'{suggest(name, definition.properties)}")
        verify(op)

    cls.verify_ = verify_  # pyright: ignore
    OPS[cls.name] = cls
    return cls


def dialect_of(name: str) -> Dialect:
    """The ops defined so far whose names start with `name`."""
    ops: list[type[Operation]] = [op for op in OPS.values() if op.dialect_name() == name]
    return Dialect(name, ops, [DimsAttr, DataAttr] if name == "nn" else [])


@cache
def _operand_counts(op: type[TensorOp]) -> tuple[int, float]:
    kinds = [definition.variadicity for _, definition in op.get_irdl_definition().operands]
    return kinds.count(Variadicity.SINGLE), np.inf if Variadicity.VARIADIC in kinds else len(kinds)


_UNTYPED = NoneType()
