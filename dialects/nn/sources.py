"""Ops that make a tensor from nothing, and the stand-in for an op that is not known."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import UnrankedTensorType, f32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .. import params
from ..base import Operand, TensorOp, as_value, tensor_op
from ..dense import Bits, DataAttr, dense_text, parse_dense
from ..dims import product
from ..tensors import Array, Tensor, decode_type, require, tensor_type


@tensor_op
class ConstantOp(TensorOp):
    """A tensor known at compile time."""

    name = "nn.constant"
    data = prop_def(DataAttr)

    def __init__(self, array: Any) -> None:
        array = np.asarray(array)
        types = [tensor_type(array.shape, array.dtype)]
        Operation.__init__(self, result_types=types, properties={"data": DataAttr(Bits(array))})

    @property
    def array(self) -> Array:
        return self.data.data.array

    def infer(self) -> Tensor:
        require(isinstance(self.properties.get("data"), DataAttr), "'data' must be an #nn.data attribute")
        return Tensor(self.array.shape, self.array.dtype)

    def rebuilt(self, *operands: Operand | None, **changes: Any) -> Self:
        return type(self)(self.array)

    def print(self, printer: Printer) -> None:
        spell = getattr(printer, "constant_text", dense_text)
        printer.print_string(f" {spell(self.array)}")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if parser.parse_optional_keyword("elided"):
            parser.raise_error("this constant's data was elided; print the model again without eliding")
        if not parser.parse_optional_keyword("stored"):
            return cls(parse_dense(parser))
        with parser.in_angle_brackets():
            key = parser.parse_str_literal()
        parser.parse_punctuation(":")
        if (stored := getattr(parser, "stored", None)) is None:
            parser.raise_error("this constant is in a weights file, which only quantir's own tools read")
        try:
            tensor = decode_type(parser.parse_type())
            require(tensor.is_static, "its shape must be static")
        except VerifyException as error:
            parser.raise_error(f"bad constant: {error}")
        op = cls(np.broadcast_to(np.zeros((), tensor.dtype), tensor.sizes))
        stored.append((op, key))
        return op


@tensor_op
class SizesOp(TensorOp):
    """A tensor of `shape` that holds the numbers `values`, which may depend on dynamic dimensions."""

    name = "nn.sizes"
    values = params.dims()
    shape = params.dims()
    dtype = params.dtype("int64")

    def infer(self) -> Tensor:
        require(product(self.shape) == len(self.values), f"{len(self.values)} values do not fill the shape")
        return Tensor(self.shape, self.dtype)


@tensor_op
class IotaOp(TensorOp):
    """0, 1, 2, ... laid out in `shape`, row by row."""

    name = "nn.iota"
    shape = params.dims()
    dtype = params.dtype("int64")

    def infer(self) -> Tensor:
        return Tensor(self.shape, self.dtype)


@tensor_op
class OpaqueOp(TensorOp):
    """Result number `output` of the source's op `op`, which cannot run, and can only be cut off.

    `reason` says what is unsupported, if not the op itself. A `blocked` op is supported, but reads a tensor
    of unknown type. A result of unknown type is `tensor<*xf32>`.
    """

    name = "nn.opaque"
    inputs = var_operand_def()
    op = params.text()
    output = params.integer(0)
    reason = params.text("")
    blocked = params.flag()

    def __init__(self, *operands: Operand | None, type: Attribute | None = None, **values: Any) -> None:
        given = [as_value(operand) for operand in operands if operand is not None]
        Operation.__init__(self, operands=given, result_types=[type or UnrankedTensorType(f32)])
        self._assign(values)

    def rebuilt(self, *operands: Operand | None, **changes: Any) -> Self:
        return super().rebuilt(*operands, **({"type": self.result.type} | changes))

    def _infer_type(self, operands: Sequence[SSAValue]) -> None:
        self._set_type(UnrankedTensorType(f32))

    def verify_(self) -> None:
        for param in self.parameters().values():
            param.verify(self)
