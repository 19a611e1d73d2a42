"""TVM's JSON: a table of objects that refer to each other by index. `save_json` and `#[metadata]` both hold one."""

import binascii
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ...dialects.errors import Place, QuantirError
from ..tvm_arrays import ArrayReader

# Every field is written as a string, so only its name tells a number from the index of another object.
_NUMBER_FIELD = re.compile(
    "a_max|a_min|align_corners|allowzero|alpha|axis|beta|bias|block_size|ceil_mode|center|count_include_pad|"
    "cubic_alpha|cubic_exclude|depth|dilation_value|eps|epsilon|exclude|extrapolation_value|groups|is_ascend|"
    "is_lshift_required|is_rshift_required|keepdims|kind|lhs_axis|lhs_begin|mask_value|multiplier|num_groups|"
    "num_newaxis|pad_value|rate|rhs_axis|rhs_begin|right|sample_ratio|scale|scale_d|scale_h|scale_w|"
    "select_last_index|shift|sign|spatial_scale|transpose_a|transpose_b|unbiased|upper"
)
_OBJECT_AXIS = re.compile(
    r"(ScatterElements|Gather|Take|Stack|Repeat|Reverse|Squeeze|Scanop|Reduce|Variance|L2Normalize)Attrs$"
)
_FORMER_MEANINGS = {"relay.attrs.BatchMatmulAttrs": {"transpose_b": "1"}}
"""What an op did before it had a field."""
_DEEPEST = 4


class ObjectGraph:
    def __init__(self, text: str, place: Place) -> None:
        self.place = place
        try:
            self.document: Any = json.loads(text)
        except json.JSONDecodeError as error:
            at = Place(place.file, max(place.line, 1) + error.lineno - 1, error.colno)
            raise QuantirError(f"the JSON is truncated or damaged: {error.msg}", at) from None
        except RecursionError, ValueError:
            raise QuantirError("the JSON is nested too deeply, or holds a number that is too long", place) from None
        self._values: dict[int, Any] = {}

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Any field may be absent or of the wrong kind. All of that is one mistake: TVM did not write this."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise QuantirError(f"the JSON is not as TVM writes it: {cause}", self.place) from None

    @property
    def root(self) -> int:
        return int(self.document["root"])

    def node(self, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self.document["nodes"]):
            raise ValueError(f"there is no node {index}")
        return self.document["nodes"][index]

    def kind(self, index: int) -> str:
        return str(self.node(index)["type_key"])

    def field(self, index: int, name: str) -> int:
        """The object in a field. Object 0 is null, and stands for a field that an older TVM did not have."""
        return int(self.node(index)["attrs"].get(name, 0))

    def items(self, index: int) -> list[int]:
        return [int(item) for item in self.node(index).get("data", ())]

    def string(self, index: int) -> str:
        node = self.node(index)
        if "repr_b64" in node:
            return binascii.a2b_base64(node["repr_b64"]).decode(errors="replace")
        return str(node.get("repr_str", node.get("global_key", "")))

    def name(self, index: int) -> str:
        """The name of an op, a variable or a constructor."""
        return self.string(self.field(index, "name_hint") if "attrs" in self.node(index) else index)

    def value(self, index: int, depth: int = 0) -> Any:
        """An object as a Python value: None for one that is no number, string, list, array or set of attributes."""
        if index not in self._values:
            if depth > _DEEPEST:
                raise ValueError("an attribute is nested too deeply")
            self._values[index] = self._decode(index, depth + 1)
        return self._values[index]

    def meta(self, kind: str, position: int) -> Any:
        """What `meta[kind][position]` stands for."""
        with self.checked():
            if position >= len(self._tables.get(kind, ())):
                raise ValueError(f"it lacks meta[{kind}][{position}]")
            return self.value(self._tables[kind][position])

    @cached_property
    def _tables(self) -> dict[str, list[int]]:
        return dict(zip(self.node(self.root).get("keys", ()), map(self.items, self.items(self.root)), strict=True))

    def _decode(self, index: int, depth: int) -> Any:
        kind, node = self.kind(index), self.node(index)
        match kind:
            case "Array":
                return [self.value(item, depth) for item in self.items(index)]
            case "runtime.String":
                return self.string(index)
            case "IntImm" | "FloatImm" | "runtime.BoxInt" | "runtime.BoxFloat" | "runtime.BoxBool":
                text = node["attrs"]["value"] if "attrs" in node else self.string(index)
                return _number(text.replace("true", "1").replace("false", "0"))
            case "relay.Constant":
                encoded = self.document["b64ndarrays"][self.field(index, "data")]
                return ArrayReader(binascii.a2b_base64(encoded)).array()
        if kind.endswith("Attrs") and kind != "DictAttrs":
            fields = _FORMER_MEANINGS.get(kind, {}) | node.get("attrs", {})
            return {name: self._attribute(kind, name, text, depth) for name, text in fields.items()}
        return None

    def _attribute(self, kind: str, name: str, text: str, depth: int) -> Any:
        is_object_axis = name == "axis" and _OBJECT_AXIS.search(kind)
        if (_NUMBER_FIELD.fullmatch(name) and not is_object_axis) or (name == "size" and kind.endswith("LRNAttrs")):
            return _number(text)
        return self.value(int(text), depth) if text.isdigit() else text


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdigit() else float(text)
