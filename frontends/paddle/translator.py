"""The walk over a Paddle program."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects import graph, nn
from ...dialects.base import Operand
from ...dialects.dims import Dim, symbols
from ...dialects.errors import QuantirError
from ...dialects.nn import build
from ...dialects.shapes import specialize
from ...dialects.tensors import Array, Tensor, info, require, tensor_type
from ..lowering.importer import Declared, Importer, Results
from ..lowering.symbols import Symbols
from ..lowering.unsupported import Unsupported
from .call import Call, Form
from .files import Weight, read_weights
from .ops import PIR_FORMS, PROTOBUF_FORMS
from .program import Instruction, Program, Variable

Shapes = Mapping[str, Sequence[int]]


def translate(program: Program, shapes: Shapes) -> ModuleOp:
    """An image whose declared size Paddle does not enforce may have any size, if the model's ops allow that."""
    weights = read_weights(program)
    module = _Translator(program, weights, shapes).translate(())
    declared = [(name, program.variables[name].shape) for name in program.unchecked_feeds - shapes.keys()]
    images = {name: shape for name, shape in declared if len(shape) == 4 and shape[1] <= 4 < min(shape[2:])}
    if not images:
        return module
    try:
        loose = _Translator(program, weights, shapes).translate(images)
        trial = graph.main(loose).clone()
        sizes = {s: 1 for x in trial.args for dim in info(x).shape for s in symbols(dim)}
        for name, argument in zip(program.feeds, trial.args, strict=False):
            sizes |= {str(info(argument).shape[axis]): 2 * images[name][axis] for axis in (2, 3) if name in images}
        specialize(trial, sizes)
    except QuantirError:
        return module
    return loose if _opaque_count(loose) <= _opaque_count(module) else module


def _opaque_count(module: ModuleOp) -> int:
    return sum(isinstance(op, nn.OpaqueOp) for op in module.walk())


class _Translator:
    def __init__(self, program: Program, weights: Mapping[str, Weight], shapes: Shapes) -> None:
        self.program, self.weights, self.shapes = program, weights, shapes
        self.importer, self.symbols = Importer(shapes), Symbols()
        self.values: dict[str, list[SSAValue]] = {}

    def translate(self, any_size: Collection[str]) -> ModuleOp:
        program = self.program
        try:
            require(program.fetches, "the program has no outputs; export it as an inference model")
            for name in (*program.feeds, *(name for name in program.weights if name not in self.weights)):
                self._input(name, name in any_size)
            for name, weight in self.weights.items():
                self.values[name] = self.importer.lower(
                    "parameter", partial(_array, weight), [], [name], (), program.place
                )
            for instruction in program.instructions:
                self._instruction(instruction)
            outputs = [self._read([name])[0] for _, name in program.fetches]
            return self.importer.finish(outputs, [label for label, _ in program.fetches])
        except (VerifyException, IndexError) as error:
            raise QuantirError(str(error), program.place) from None

    def _input(self, name: str, is_any_size: bool) -> None:
        variable = self.program.variables.get(name, Variable((), None))
        shape = self.shapes.get(name, (*variable.shape[:2], -1, -1) if is_any_size else variable.shape)
        tensor = self._declared(name, variable._replace(shape=tuple(shape)))
        if not isinstance(tensor, Tensor) or name in self.values:
            raise VerifyException(f"input {name!r} is declared twice, or has a type that is not supported")
        require(
            tensor.rank == len(variable.shape), f"input {name!r} has shape {list(variable.shape)}, not {list(shape)}"
        )
        self.values[name] = [self.importer.input(name, tensor_type(*tensor))]

    def _declared(self, name: str, variable: Variable | None) -> Declared:
        if variable is None or variable.dtype is None:
            return None
        shape: list[Dim] = [
            size if size >= 0 else self.symbols[f"{name}_{axis}"] for axis, size in enumerate(variable.shape)
        ]
        return Tensor(tuple(shape), variable.dtype)

    def _read(self, names: Sequence[str]) -> list[SSAValue]:
        for name in names:
            require(name in self.values, f"tensor {name!r} is read, but nothing computes it")
        return [value for name in names for value in self.values[name]]

    def _instruction(self, op: Instruction) -> None:
        if op.type in ("builtin.combine", "builtin.split", "builtin.slice"):
            return self._regroup(op)
        form = (PROTOBUF_FORMS if self.program.has_named_slots else PIR_FORMS).get(op.type)
        results = [name for slot in form.results for name in op.outputs.get(slot, ())] if form else op.writes
        members = [self._members(name) for name in results]
        names = [name for group in members for name in group]
        declared = [self._declared(*member) for group in members for member in group.items()]
        operands = self._read([name for name in op.reads if name in self.values]) if not form else self._read(op.reads)
        convert = form and partial(self._convert, form, op, declared)
        values = iter(self.importer.lower(op.type, convert, operands, names, declared, self.program.place))
        self.values |= {name: [next(values) for _ in group] for name, group in zip(results, members, strict=True)}
        for name in op.updates if results else ():
            self.values[name] = self.values[results[0]]

    def _members(self, name: str) -> dict[str, Variable | None]:
        if name in self.program.lists:
            return {f"{name}.{index}": member for index, member in enumerate(self.program.lists[name])}
        return {name: self.program.variables.get(name)}

    def _regroup(self, op: Instruction) -> None:
        """PIR's ops that make a list of tensors, or take one apart."""
        members = self._read(op.reads)
        if op.type == "builtin.combine":
            self.values[op.writes[0]] = members
            return
        for name, member in zip(op.writes, members[op.attributes.get("index", 0) :], strict=False):
            self.values[name] = [self.importer.named(member, name, self.program.place)]

    def _convert(self, form: Form, op: Instruction, declared: Sequence[Declared]) -> list[Operand]:
        inputs = {slot: self._read(names) for slot, names in op.inputs.items()}
        results: Results = form.convert(Call(form.arguments(inputs, op.attributes), op.attributes, len(declared)))
        # Before Paddle had scalars, a vector of one stood for them.
        return [
            build.reshape(result, [1])
            if isinstance(type, Tensor) and type.shape == (1,) and not build.shape_of(result)
            else result
            for result, type in zip(results if isinstance(results, Sequence) else [results], declared, strict=False)
        ]


def _array(weight: Weight) -> Array:
    if weight.array is None:
        raise Unsupported("its element type is not supported")
    return weight.array
