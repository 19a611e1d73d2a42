"""Turning a source's ops into `nn` ops one by one, with `nn.opaque` for those that cannot be."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects import graph, nn
from ...dialects.base import Operand, as_value
from ...dialects.errors import Place, QuantirError
from ...dialects.names import names_of
from ...dialects.tensors import DType, Tensor, info, is_typed, tensor_type
from .sizes import folded
from .unsupported import Unsupported

type Results = Operand | Sequence[Operand]
type Declared = Tensor | DType | None
"""What a source says of a tensor's type: all of it, the element type alone, or nothing."""

MOST_NAMES = 16
"""A longer chain of ops that do nothing is given a new tensor, since names nest in a location."""

_MALFORMED = (VerifyException, ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""What a converter raises when an op has operands or attributes that its format does not allow."""


class Importer(graph.ModelBuilder):
    """`shapes` gives, by name, the shapes of opaque results, so that the ops after them can be lowered."""

    def __init__(self, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        super().__init__()
        self.shapes = shapes or {}
        self._doubtful: set[SSAValue] = set()
        """The tensors whose types rest on what the source declares of an opaque op, which may be wrong."""

    def lower(
        self,
        op: str,
        convert: Callable[[], Results] | None,
        operands: Sequence[SSAValue | None],
        names: Sequence[str],
        declared: Sequence[Declared] | Callable[[int], Declared] = (),
        place: Place | None = None,
    ) -> list[SSAValue]:
        """One value for each of `names`, where an empty name marks a result that may be left out.

        `convert` is None for an unknown op, and raises Unsupported for a case that it does not cover.
        `declared` gives each result's type, by index, in case the op is opaque.
        """
        given = [operand for operand in operands if operand is not None]
        reason, blocked, values = "", convert is not None and not all(map(is_typed, given)), []
        try:
            if convert is not None and not blocked:
                results = convert()
                values = [folded(as_value(one)) for one in (results if isinstance(results, Sequence) else [results])]
                if any(names[len(values) :]):
                    reason = f"only {len(values)} of its results can be computed"
        except Unsupported as unsupported:
            reason = str(unsupported)
        except _MALFORMED as error:
            cause = error if isinstance(error, VerifyException) else f"its operands or attributes are invalid ({error})"
            if self._doubtful.isdisjoint(given):
                raise QuantirError(f"{op} {next(filter(None, names), '')!r}: {cause}", place) from None
            reason = str(cause)
        is_doubtful = len(values) < len(names) or not self._doubtful.isdisjoint(given)
        for index in range(len(values), len(names)):
            said = declared(index) if callable(declared) else declared[index] if index < len(declared) else None
            type = self._opaque_type(names[index], said)
            values.append(nn.OpaqueOp(*given, op=op, output=index, reason=reason, blocked=blocked, type=type).result)
        values = [self.named(value, name, place) for value, name in zip(values, names, strict=False)]
        if is_doubtful:
            self._doubtful.update(value for value, name in zip(values, names, strict=True) if name not in self.shapes)
        return values

    def named(self, value: SSAValue, name: str, place: Place | None = None) -> SSAValue:
        """Define `value` so that `name` finds it, even if it is an input under another name."""
        if name and is_typed(value) and (isinstance(value, BlockArgument) or len(names_of(value)) >= MOST_NAMES):
            value = nn.ReshapeOp(value, shape=info(value).shape).result
        return self.define(value, [name] if name else [], place)

    def finish(self, outputs: Sequence[Operand], names: Sequence[str | None] = ()) -> ModuleOp:
        """The model, without what no output needs, such as shape arithmetic that has been evaluated."""
        module = super().finish(outputs, names)
        graph.remove_dead_ops(graph.main(module))
        return module

    def _opaque_type(self, name: str, declared: Declared) -> Attribute | None:
        if name in self.shapes:
            dtype = declared.dtype if isinstance(declared, Tensor) else declared
            return tensor_type(self.shapes[name], np.float32 if dtype is None else dtype)
        return tensor_type(*declared) if isinstance(declared, Tensor) else None
