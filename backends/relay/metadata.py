"""The `#[metadata]` section: a table of TVM's objects that refer to each other by index, and arrays in base64."""

import base64
import json
import struct
from collections import defaultdict
from typing import Any, TextIO

import numpy as np

from ...dialects.tensors import Array

_ARRAY_MAGIC = 0xDD5E40F096B4A13F
_CPU = 1


class Metadata:
    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = [{"type_key": ""}]
        self.tables: defaultdict[str, list[int]] = defaultdict(list)
        self.arrays: list[Array] = []
        scope = self.add("runtime.String")
        self.any_device = self.add(
            "VirtualDevice", device_type_int=-1, memory_scope=scope, target=0, virtual_device_id=-1
        )

    def add(self, kind: str, **fields: Any) -> int:
        attrs = {"attrs": {name: str(value) for name, value in fields.items()}} if fields else {}
        return self.append({"type_key": kind, **attrs})

    def append(self, node: dict[str, Any]) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def integer(self, value: int, dtype: str = "int32") -> int:
        return self.add("IntImm", dtype=dtype, span=0, value=value)

    def reference(self, kind: str, **fields: Any) -> str:
        """Add an object, and give the text that stands for it."""
        self.tables[kind].append(self.add(kind, **fields))
        return f"meta[{kind}][{len(self.tables[kind]) - 1}]"

    def constant(self, array: Array) -> str:
        self.arrays.append(array)
        fields = {"_checked_type_": 0, "data": len(self.arrays) - 1, "span": 0, "virtual_device_": self.any_device}
        return self.reference("relay.Constant", **fields)

    def write(self, file: TextIO) -> None:
        if not self.tables:
            return
        tables = [self.append({"type_key": "Array", "data": table}) for table in self.tables.values()]
        root = self.append({"type_key": "Map", "keys": list(self.tables), "data": tables})
        nodes = ",\n    ".join(map(json.dumps, self.nodes))
        file.write(f'\n#[metadata]\n{{\n  "root": {root},\n  "nodes": [\n    {nodes}\n  ],\n  "b64ndarrays": [')
        for index, array in enumerate(self.arrays):
            file.write(f'{"," * bool(index)}\n    "{encoded(array)}"')
        file.write('\n  ],\n  "attrs": {"tvm_version": "0.19.0"}\n}\n')


def encoded(array: Array, boolean: tuple[int, int] = (1, 1)) -> str:
    """An array in TVM's binary form, in base64. `boolean` is the code and the bits of that type."""
    code, bits = boolean if array.dtype == np.bool else ("iuf".index(array.dtype.kind), 8 * array.itemsize)
    header = struct.pack("<Q8xi4xiBBH", _ARRAY_MAGIC, _CPU, array.ndim, code, bits, 1)
    sizes = struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes)
    return base64.b64encode(header + sizes + array.tobytes()).decode()
