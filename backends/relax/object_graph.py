"""The JSON that `tvm.ir.load_json` reads. TVM 0.27's own `save_json` crashes with apache-tvm-ffi 0.1.15 and later."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, TextIO

import tvm
import tvm_ffi

from ..relay.metadata import encoded

_INLINE = ("bool", "int", "float", "DataType")
"""A field of one of these types holds its value. Any other holds the index of a node."""


def dump(root: Any, file: TextIO) -> None:
    file.write('{"nodes": [\n{"type": "None"}')
    index = _Writer(file).index(root)
    file.write(f'\n], "root_index": {index}, "metadata": {json.dumps({"tvm_version": tvm.__version__})}}}\n')


class _Writer:
    """Writes each node once, after those that it refers to."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.count = file, 0
        self.objects: dict[int, tuple[int, Any]] = {}

    def index(self, value: Any) -> int:
        if value is None:
            return 0
        handle = value.__chandle__() if isinstance(value, tvm_ffi.core.CObject) else None
        if handle in self.objects:
            return self.objects[handle][0]
        kind, data = self.describe(value)
        self.file.write(f",\n{json.dumps({'type': kind, 'data': data})}")
        self.count += 1
        if handle is not None:
            self.objects[handle] = self.count, value  # holding the object keeps its address its own
        return self.count

    def describe(self, value: Any) -> tuple[str, Any]:
        match value:
            case tvm_ffi.dtype():
                return "DataType", str(value)
            case str():
                return "ffi.String", value
            case int() | float():
                return type(value).__name__, value
            case tvm.runtime.Tensor():
                return "ffi.Tensor", encoded(value.numpy(), boolean=(6, 8))
            case tvm_ffi.Array():
                return "ffi.Array", [self.index(item) for item in value]
            case tvm_ffi.Map():
                return "ffi.Map", [self.index(part) for pair in value.items() for part in pair]
        info = type(value).__tvm_ffi_type_info__
        if info.type_key == "ir.Op":
            return info.type_key, value.name
        fields = ((field.name, field.getter(value), is_inline) for field, is_inline in _fields(type(value)))
        return info.type_key, {name: held if is_inline else self.index(held) for name, held, is_inline in fields}


@cache
def _fields(cls: Any) -> list[tuple[Any, bool]]:
    def lineage(info: Any) -> Iterator[Any]:
        if info is not None:
            yield from lineage(info.parent_type_info)
            yield from info.fields

    fields = lineage(cls.__tvm_ffi_type_info__)
    return [(field, json.loads(field.metadata["type_schema"])["type"] in _INLINE) for field in fields]
