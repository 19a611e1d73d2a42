"""PIR's JSON: one block of ops over numbered values. A tensor that has no name is called by its number."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from .program import Instruction, Program, Variable, malformed

_DTYPES = {"0.t_bool": np.dtype(bool), "0.t_ui8": np.dtype("uint8")} | {
    f"0.t_{kind}{bits}": np.dtype(f"{kind}{bits // 8}")
    for kind, widths in (("f", (16, 32, 64)), ("i", (8, 16, 32, 64)))
    for bits in widths
}
_SPECIAL_FLOATS = {"INF": np.inf, "-INF": -np.inf, "NaN": np.nan}
_DIALECTS = {"0": "builtin.", "1": ""}
_SOURCES = ("p", "1.data", "1.feed")


class PirProgram(Program):
    SUFFIX = ".json"
    has_named_slots = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with malformed(path):
            self.document = json.loads(path.read_bytes())
            self.ops: list[Any] = self.document["program"]["regions"][0]["blocks"][0]["ops"]
            self.names = {_results(op)[0]["%"]: _source_name(op) for op in self.ops if op["#"] in _SOURCES}
            self.values: dict[str, Any] = {}
            taken = set(self.names.values())
            for result in (result for op in self.ops for result in _results(op)):
                number = str(result["%"])
                self._declare(self.names.setdefault(result["%"], f"%{number}" if number in taken else number), result)
            self.weights = sorted({_source_name(op) for op in self.ops if op["#"] == "p"})
            self.feeds = [_source_name(op) for op in self.ops if op["#"] in _SOURCES[1:]]
            every = [self._instruction(op) for op in self.ops if op["#"] not in _SOURCES]
            fetches = sorted((op for op in every if op.type == "fetch"), key=lambda op: op.attributes["col"])
            self.instructions = [op for op in every if op.type != "fetch"]
            self.fetches = [(str(op.attributes["name"]), op.reads[0]) for op in fetches]

    def _declare(self, name: str, result: Any) -> None:
        self.values[name], type = result, result["TT"]
        if type["#"] == "0.t_dtensor":
            self.variables[name] = _variable(type)
        elif type["#"] == "0.t_vec":
            self.lists[name] = [_variable(member) for member in type["D"]]

    def _instruction(self, op: Any) -> Instruction:
        def slots(values: Sequence[Any]) -> dict[str, list[str]]:
            return {str(i): [self.names[value["%"]]] if value["%"] else [] for i, value in enumerate(values)}

        dialect, _, name = op["#"].partition(".")
        type = _DIALECTS.get(dialect, f"{dialect}.") + name
        instruction = Instruction(type.removesuffix("_"), slots(op["I"]), slots(_results(op)), _attributes(op), op)
        inner = (value["%"] for child in _nested(op) for value in child.get("I", ()))
        instruction.captures = [
            self.names[number] for number in dict.fromkeys(inner) if number and number in self.names
        ]
        if type.endswith("_") and "batch_norm" not in type:
            instruction.updates = instruction.inputs.get("1" if type == "assign_out_" else "0", [])
        return instruction

    def rewritten(
        self,
        kept: Sequence[Instruction],
        feeds: Mapping[str, Variable],
        fetches: Sequence[tuple[str, str]],
        weights: Sequence[str],
    ) -> bytes:
        every = [op for top in self.ops for op in (top, *_nested(top))]
        fresh, stored = count(1 + max(result["%"] for op in every for result in _results(op))), set(weights)
        ops = [op for op in self.ops if op["#"] == "p" and _source_name(op) in stored]
        ops += [self._feed(name, variable) for name, variable in feeds.items()]
        for op in kept:
            results = [r | {"%": next(fresh)} if self.names[r["%"]] in feeds else r for r in _results(op.source)]
            ops.append(op.source | {"O": results})
        for column, (label, name) in enumerate(fetches):
            attributes = _encoded(name=("0.a_str", label), col=("0.a_i32", column))
            value = self.values[name]
            results = [value | {"%": next(fresh)}]
            ops.append(
                {"#": "1.fetch", "A": attributes, "I": [{"%": value["%"]}], "O": results, "OA": _flags("persistable")}
            )
        region = self.document["program"]["regions"][0]
        program = {"regions": [region | {"blocks": [region["blocks"][0] | {"ops": ops}]}]}
        return json.dumps(self.document | {"program": program}, separators=(",", ":")).encode()

    def _feed(self, name: str, variable: Variable) -> Any:
        value, shape = self.values[name], list(variable.shape)
        element, _, *rest = value["TT"]["D"]
        attributes = _encoded(
            name=("0.a_str", name),
            shape=("1.a_intarray", shape),
            dtype=("1.a_dtype", str(variable.dtype)),
            place=("1.a_place", [0, 0, ""]),
        )
        results = [value | {"TT": value["TT"] | {"D": [element, shape, *rest]}}]
        return {"#": "1.data", "A": attributes, "I": [], "O": results, "OA": _flags("stop_gradient")}


def _results(op: Any) -> list[Any]:
    return [op["O"]] if op["#"] == "p" else op["O"]


def _nested(op: Any) -> Iterator[Any]:
    for block in (block for region in op.get("regions", ()) for block in region["blocks"]):
        for child in block["ops"]:
            yield child
            yield from _nested(child)


def _source_name(op: Any) -> str:
    return str(op["A"][3] if op["#"] == "p" else _attributes(op)["name"])


def _variable(type: Any) -> Variable:
    return Variable(tuple(map(int, type["D"][1])), _DTYPES.get(type["D"][0]["#"]))


def _attributes(op: Any) -> dict[str, Any]:
    def value(attribute: Any) -> Any:
        if attribute["#"] == "0.a_array":
            return list(map(value, attribute["D"]))
        if attribute["#"] == "1.a_scalar":
            return attribute["D"][1]
        return _SPECIAL_FLOATS[attribute["VD"]] if "VD" in attribute else attribute.get("D")

    return {entry["N"]: value(entry["AT"]) for entry in op["A"]}


def _encoded(**attributes: tuple[str, Any]) -> list[Any]:
    return [{"AT": {"#": kind, "D": value}, "N": name} for name, (kind, value) in attributes.items()]


def _flags(name: str) -> list[Any]:
    return _encoded(**{name: ("0.a_array", [{"#": "0.a_bool", "D": True}])})
