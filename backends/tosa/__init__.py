"""Export to MLIR's TOSA dialect, for integer-only models."""

import os

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph, nn
from ...dialects.base import TensorOp
from ...dialects.errors import QuantirError
from ...dialects.names import input_names
from ...dialects.nn.build import array_of
from ...dialects.tensors import info
from ..expansion import Inexpressible, translate
from ..files import replacing
from . import elementwise, layers, movement, rescaling
from .writer import REMEDY, Source, Writer, carrier

EMITTERS = elementwise.EMITTERS | layers.EMITTERS | movement.EMITTERS | rescaling.EMITTERS


def write(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    function, writer = graph.main(module).clone(), Writer()
    sources: dict[SSAValue, Source] = {}
    for name, argument in zip(input_names(function), function.args, strict=True):
        _require_port(f"input {name!r}", argument)
        sources[argument] = writer.input(*info(argument))

    def source(value: SSAValue) -> Source:
        array = array_of(value)
        return sources[value] if array is None else array.astype(carrier(array.dtype), copy=False)

    def emit(op: TensorOp) -> bool:
        if type(op) not in EMITTERS:
            is_plain = op.dialect_name() == "nn" and not isinstance(op, nn.OpaqueOp)
            if is_plain and info(op.result).dtype.kind == "f":
                raise Inexpressible(f"it computes in floats; {REMEDY}")
            return False
        if (result := EMITTERS[type(op)](writer, op, *map(source, op.operands))) is not None:
            sources[op.result] = result
        return result is not None

    translate(function, emit, "TOSA")
    for index, output in enumerate(graph.outputs(function)):
        _require_port(f"output {index}", output)
    lines = writer.function([source(output) for output in graph.outputs(function)])
    with replacing(path) as scratch, scratch.open("w", encoding="ascii") as file:
        file.writelines(lines)


def _require_port(role: str, value: SSAValue) -> None:
    tensor = info(value)
    if not tensor.is_static:
        raise QuantirError(f"TOSA needs static shapes, but {role} is {tensor}; fix its sizes with --shape")
    if tensor.dtype.kind == "u" or tensor.dtype == "float64":
        raise QuantirError(f"TOSA has no {tensor.dtype}, which is the type of {role}; {REMEDY}")
