"""An ONNX model. Quantized layers become QDQ groups, which runtimes fuse into their own int8 kernels."""

import os
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph, quant
from ...dialects.base import TensorOp
from ..expansion import Inexpressible, translate
from . import elementwise, layers, movement, pools, qdq, reductions
from .builder import Builder
from .storage import save

EMITTERS = elementwise.EMITTERS | layers.EMITTERS | movement.EMITTERS | pools.EMITTERS | reductions.EMITTERS


def write(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    function = graph.main(module).clone()
    builder = Builder(function)
    groups = qdq.Groups(builder)

    def emit(op: TensorOp) -> bool:
        builder.begin(op)
        tensor = groups.emit(op) or (EMITTERS[type(op)](builder, op) if type(op) in EMITTERS else None)
        if tensor:
            builder.tensors[op.result] = tensor
        elif isinstance(op, quant.IntegerConvOp) and not op.channels_last:
            raise Inexpressible("it has no 8-bit form there, which --target onnx avoids")
        return bool(tensor)

    translate(function, emit, "ONNX")
    save(builder.model(), builder.weights, Path(path))
