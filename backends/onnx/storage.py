"""Writing an ONNX model, with its weights in a second file where protobuf cannot hold them."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ...dialects.tensors import Array
from ..files import replacing

MOST_INLINE_BYTES = 2**31 - 2**26
"""Protobuf's limit, less room for the graph."""
_SMALL_BYTES = 1024
"""Shapes and scales stay in the model, where shape inference finds them."""
_ALIGNMENT = 4096


def save(model: ModelProto, weights: Mapping[str, Array], path: Path) -> None:
    """The data file's name follows its content, so that the earlier model stays whole until it is replaced."""
    is_large = sum(array.nbytes for array in weights.values()) > MOST_INLINE_BYTES
    external = {name: array for name, array in weights.items() if is_large and array.nbytes > _SMALL_BYTES}
    for name in weights:
        if name not in external:
            model.graph.initializer.append(numpy_helper.from_array(weights[name], name))
    earlier = _data_files(path)
    data = _write_external(model, external, path) if external else None
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    for file in earlier - {data}:
        file.unlink(missing_ok=True)


def _write_external(model: ModelProto, weights: Mapping[str, Array], path: Path) -> Path:
    digest = hashlib.sha256()
    for array in weights.values():
        digest.update(np.ascontiguousarray(array).data)
    data = path.with_name(f"{path.name}.{digest.hexdigest()[:12]}.data")
    with replacing(data) as scratch, scratch.open("wb") as file:
        for name, array in weights.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            type = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=type)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": data.name, "offset": file.tell(), "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(array).data)
    return data


def _data_files(path: Path) -> set[Path]:
    """Those that the model now at `path` names."""
    pattern = re.compile(rf"{re.escape(path.name)}\.[0-9a-f]{{12}}\.data")
    beside = [file for file in path.parent.iterdir() if pattern.fullmatch(file.name)] if path.is_file() else []
    content = path.read_bytes() if beside else b""
    return {file for file in beside if file.name.encode() in content}
