"""In-place ops on views, such as `y[:, 0] += 1`, made into new values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.nn import build
from ...dialects.tensors import is_typed
from ..lowering.unsupported import Unsupported
from .ops.movement import embed


class Origin(NamedTuple):
    """How a view comes from its parent. Some ops give a view of some inputs, and a copy of others."""

    parent: Variable
    derive: Callable[[SSAValue], SSAValue]
    is_shared: Callable[[], bool]


@dataclass(eq=False)
class Variable:
    """A torch tensor, whose value changes when it, or another view of its memory, is written."""

    value: SSAValue
    origin: Origin | None = None
    views: list[Variable] = field(default_factory=list["Variable"])
    is_stale: bool = False

    def __post_init__(self) -> None:
        if self.origin:
            self.origin.parent.views.append(self)

    def read(self) -> SSAValue:
        stale, variable = [], self
        while variable.is_stale and variable.origin:
            stale.append((variable, variable.origin))
            variable = variable.origin.parent
        for variable, origin in reversed(stale):
            variable.value, variable.is_stale = _derived(origin), False
        return self.value

    def write(self, value: SSAValue) -> Variable:
        """Returns the variable that owns the memory."""
        variable: Variable = self
        written: dict[Variable, SSAValue] = {variable: value}
        while variable.origin and variable.origin.is_shared():
            value, variable = _written_back(variable.origin, value), variable.origin.parent
            written[variable] = value
        pending = [variable]
        while pending:
            fresh = [view for view in pending.pop().views if view.origin and not view.is_stale]
            for view in fresh:
                if view.origin and view.origin.is_shared():
                    view.is_stale = True
                    pending.append(view)
        for changed, value in written.items():
            changed.value, changed.is_stale = value, False
        return variable


def _derived(origin: Origin) -> SSAValue:
    parent = origin.parent.value
    return origin.derive(parent) if is_typed(parent) else nn.OpaqueOp(parent, op="aten.alias", blocked=True).result


def _written_back(origin: Origin, value: SSAValue) -> SSAValue:
    """The parent, once `value` stands in the part of it that the view covers."""
    parent = origin.parent.read()
    if not is_typed(parent) or not is_typed(value):
        return nn.OpaqueOp(parent, value, op="aten.copy", blocked=True).result
    try:
        view = origin.derive(parent)
        while view is not parent:
            match op := view.owner:
                case nn.ReshapeOp():
                    value = build.reshape(value, build.shape_of(op.input))
                case nn.TransposeOp():
                    value = build.transpose(value, [op.axes.index(axis) for axis in range(len(op.axes))])
                case nn.SliceOp():
                    value = embed(op, value)
                case _:
                    raise Unsupported("it writes through a view that is no reshape, transpose or slice")
            view = op.input
    except Unsupported as reason:
        return nn.OpaqueOp(parent, value, op="aten.copy", reason=str(reason), type=parent.type).result
    return value
