"""A function's parameters: each is a constant if the weights have it, and else an input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.dims import Expr
from ...dialects.graph import ModelBuilder
from ...dialects.limits import MAX_NESTING
from ...dialects.nn import ConstantOp
from ...dialects.tensors import require, tensor_type
from ..binding import Binding
from . import syntax
from .converters import MAX_FIELDS
from .naming import Names
from .types import Dimensions


@dataclass
class Inputs:
    builder: ModelBuilder
    names: Names
    binding: Binding | None
    shapes: Mapping[str, Sequence[int]]
    dimensions: Dimensions = field(default_factory=Dimensions)
    declared: set[str] = field(default_factory=set)
    optional: set[SSAValue] = field(default_factory=set)
    """The scales and bounds that `relay.quantize` leaves free until it calibrates. Our op has no need of them."""

    def declare(self, name: str, type: syntax.Type, depth: int = 0) -> Any:
        if isinstance(type, list):
            require(depth < MAX_NESTING, f"a type is nested past the limit of {MAX_NESTING} levels")
            require(len(self.declared) < MAX_FIELDS, f"a tuple is past the limit of {MAX_FIELDS:,} fields")
            self.declared.add(name)
            return tuple(self.declare(f"{name}.{index}", part, depth + 1) for index, part in enumerate(type))
        require(name not in self.declared, f"two parameters are called %{name}")
        self.declared.add(name)
        tensor = type and self.dimensions.tensor(type, name)
        if self.binding and (array := self.binding.take(name, tensor)) is not None:
            value = self.builder.define(constant := ConstantOp(array))
            self.names.places[constant] = None
        elif tensor is None:
            raise VerifyException(f"%{name} needs a tensor type, such as Tensor[(1, 3), float32]")
        else:
            # Sizes that do not fit are left for `load` to report.
            sizes = given if len(given := self.shapes.get(name, ())) == tensor.rank else tensor.shape
            shape = (size if isinstance(dim, Expr) else dim for dim, size in zip(tensor.shape, sizes, strict=True))
            value = self.builder.input(name, tensor_type(shape, tensor.dtype))
        self.names.variable(value, name)
        return value

    def drop_optional(self, outputs: Sequence[SSAValue]) -> None:
        unwanted = self.optional.difference(outputs)
        for argument in reversed(self.builder.block.args):
            if argument in unwanted and not argument.first_use:
                del self.builder.input_names[argument.index]
                self.builder.block.erase_arg(argument)
