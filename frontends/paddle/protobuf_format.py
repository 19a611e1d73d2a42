"""`.pdmodel` files: blocks of named variables, and of ops that may write a variable more than once."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from .messages import MESSAGES
from .program import DTYPES, Instruction, Program, Variable, malformed

_DENSE, _FEED_LIST, _FETCH_LIST = 7, 9, 10
_ATTRIBUTE_FIELDS = (
    *("i", "f", "s", "ints", "floats", "strings", "b", "bools", "block", "long", "blocks", "longs", "doubles"),
    *("var", "vars", "double", "scalar", "scalars"),
)
"""Where an attribute's value is, by its kind."""


class ProtobufProgram(Program):
    SUFFIX = ".pdmodel"
    has_named_slots = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with malformed(path, DecodeError):
            self.message = MESSAGES["Program"].FromString(path.read_bytes())
            main = self.message.blocks[0]
            dense = [var for block in self.message.blocks[::-1] for var in block.vars if var.type.kind == _DENSE]
            for var in dense:
                tensor = var.type.dense.tensor
                self.variables[str(var.name)] = Variable(tuple(tensor.dims), DTYPES.get(tensor.dtype))
            self.weights = sorted({var.name for var in dense if var.persistable})
            self._own, self._stored = {var.name for var in main.vars} | {*self.weights}, set(self.weights)
            every = [self._instruction(op) for op in main.ops]
            feeds, fetches = (
                sorted((op for op in every if op.type == kind), key=lambda op: op.attributes["col"])
                for kind in ("feed", "fetch")
            )
            self.instructions = [op for op in every if op.type not in ("feed", "fetch")]
            self.feeds = [op.writes[0] for op in feeds]
            self.fetches = [(op.reads[0], op.reads[0]) for op in fetches]
            self.unchecked_feeds = {var.name for var in dense if not var.need_check_feed} & {*self.feeds}

    def _instruction(self, op: Any) -> Instruction:
        inputs, outputs = (
            {slot.name: list(map(str, slot.arguments)) for slot in slots} for slots in (op.inputs, op.outputs)
        )
        attributes = {}
        for attribute in op.attrs:
            if (field := _ATTRIBUTE_FIELDS[attribute.kind]) in ("var", "vars"):
                inputs[attribute.name] = [attribute.var] if field == "var" else list(attribute.vars)
            else:
                attributes[attribute.name] = _value(getattr(attribute, field), field)
        instruction = Instruction(str(op.type), inputs, outputs, attributes, op)
        # Batch norm names its moments among its results, though inference leaves them as they are.
        unchanged = self._stored.intersection(instruction.reads)
        instruction.outputs = {
            slot: [name for name in names if name not in unchanged] for slot, names in outputs.items()
        }
        inner = [child for index in self._blocks([op]) for child in self.message.blocks[index].ops]
        read = [name for child in inner for slot in child.inputs for name in slot.arguments if name in self._own]
        # A branch may leave its results as they were, and an array of tensors is filled bit by bit.
        partial = [name for name in instruction.writes if inner or name not in self.variables]
        instruction.captures = [] if op.type in ("feed", "fetch") else list(dict.fromkeys(read + partial))
        return instruction

    def _blocks(self, ops: Iterable[Any]) -> list[int]:
        """The blocks that the ops run, at any depth."""
        found, pending = set[int](), list(ops)
        while pending:
            for attribute in pending.pop().attrs:
                for index in {*attribute.blocks, *[attribute.block] * attribute.HasField("block")} - found:
                    found.add(index)
                    pending += self.message.blocks[index].ops
        return sorted(found - {0})

    def rewritten(
        self,
        kept: Sequence[Instruction],
        feeds: Mapping[str, Variable],
        fetches: Sequence[tuple[str, str]],
        weights: Sequence[str],
    ) -> bytes:
        program = MESSAGES["Program"].FromString(self.message.SerializeToString())
        numbers = {old: new for new, old in enumerate([0, *self._blocks(op.source for op in kept)])}
        del program.blocks[:]
        program.blocks.extend(self.message.blocks[index] for index in numbers)
        main = program.blocks[0]
        del main.ops[:], main.vars[:]
        main.ops.extend(_port("feed", "feed", name, column) for column, name in enumerate(feeds))
        main.ops.extend(op.source for op in kept)
        aliases = self._set_aside(main.ops[len(feeds) :], kept, feeds)
        main.ops.extend(_port("fetch", name, "fetch", column) for column, (_, name) in enumerate(fetches))

        used = {name for op in main.ops for slot in (*op.inputs, *op.outputs) for name in slot.arguments}
        used = (used | {name for op in kept for name in op.reads}) - {"feed", "fetch"}
        stored = set(weights)
        for var in self.message.blocks[0].vars:
            for name in used & {var.name, aliases.get(var.name)}:
                main.vars.append(var)
                main.vars[-1].name = name
                main.vars[-1].persistable = name in stored
                if name in feeds:
                    main.vars[-1].type.dense.tensor.dims[:] = feeds[name].shape
        for name, kind in (("feed", _FEED_LIST), ("fetch", _FETCH_LIST)):
            main.vars.add(name=name, type={"kind": kind}, persistable=True)
        _renumber(program, numbers)
        return program.SerializeToString()

    def _set_aside(self, copies: Sequence[Any], kept: Sequence[Instruction], feeds: Iterable[str]) -> dict[str, str]:
        """Rename what a new feed's variable held up to its last write, since that write is the tensor being fed."""
        order = {id(op): index for index, op in enumerate(self.instructions)}
        last = {name: index for index, op in enumerate(self.instructions) for name in op.writes}
        aliases = {name: f"{name}.replaced" for name in feeds if name in last}
        for copy, op in zip(copies, kept, strict=True):
            for slot in (*copy.inputs, *copy.outputs):
                slot.arguments[:] = [
                    aliases[name] if name in aliases and order[id(op)] <= last[name] else name
                    for name in slot.arguments
                ]
        return aliases


def _value(value: Any, field: str) -> Any:
    if field.startswith("scalar"):
        numbers = [(one.b, one.i, one.r)[min(one.kind, 3) - 1] for one in (value if field == "scalars" else [value])]
        return numbers if field == "scalars" else numbers[0]
    return value if isinstance(value, int | float | str | bytes) else list(value)


def _port(kind: str, source: str, target: str, column: int) -> Any:
    slots = {"inputs": [{"name": "X", "arguments": [source]}], "outputs": [{"name": "Out", "arguments": [target]}]}
    return MESSAGES["Op"](type=kind, attrs=[{"name": "col", "kind": 0, "i": column}], **slots)


def _renumber(program: Any, numbers: Mapping[int, int]) -> None:
    for block in program.blocks:
        block.index, block.parent = numbers[block.index], numbers.get(block.parent, -1)
        for attribute in (attribute for op in block.ops for attribute in op.attrs):
            attribute.blocks[:] = [numbers[index] for index in attribute.blocks]
            if attribute.HasField("block"):
                attribute.block = numbers[attribute.block]
