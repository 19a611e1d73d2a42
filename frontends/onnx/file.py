"""An ONNX file's protobuf messages as Python values."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, TensorProto, numpy_helper
from xdsl.utils.exceptions import VerifyException

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import Array, tensor_type
from ..folders import companion
from ..lowering.unsupported import Unsupported
from .node import DTYPES, NARROW_RANGES


def parse_model(path: Path) -> ModelProto:
    try:
        model = ModelProto.FromString(path.read_bytes())
    except OSError as error:
        raise QuantirError(f"cannot read the file: {error.strerror}", Place(str(path))) from None
    except DecodeError:
        model = ModelProto()
    if not model.graph.output:
        raise QuantirError("this is no ONNX model, or it is cut short; export or download it again", Place(str(path)))
    return model


def type_name(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else str(code)


def tensor_array(tensor: TensorProto, model: Path) -> Array:
    if tensor.data_type not in DTYPES and tensor.data_type not in NARROW_RANGES:
        raise Unsupported(f"its element type is {type_name(tensor.data_type)}")
    dtype = DTYPES.get(tensor.data_type, np.dtype(np.int8))
    try:
        tensor_type(tensor.dims, dtype)
        if tensor.data_location == TensorProto.EXTERNAL:
            data = _external_bytes(tensor, model, math.prod(tensor.dims) * dtype.itemsize)
            if tensor.data_type in DTYPES:
                return data.view(dtype).reshape(tensor.dims)
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data.tobytes())
        return numpy_helper.to_array(tensor).astype(dtype, copy=False)
    except (VerifyException, ValueError, TypeError, OSError) as error:
        raise QuantirError(f"tensor {tensor.name!r} is damaged: {error}", Place(str(model))) from None


def _external_bytes(tensor: TensorProto, model: Path, most: int) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = companion(model, str(entries.get("location", "")))
    offset, length = int(entries.get("offset", 0)), min(int(entries.get("length", most)), most)
    if min(offset, length) < 0 or offset + length > path.stat().st_size:
        raise ValueError(f"{path.name} is too short to hold it")
    return np.fromfile(path, np.uint8, length, offset=offset)


def attribute_value(attribute: AttributeProto, model: Path) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return tensor_array(attribute.t, model)
    if attribute.type == AttributeProto.SPARSE_TENSOR:
        raise Unsupported("it holds a sparse tensor")
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in attribute.strings]
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
