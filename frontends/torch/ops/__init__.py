"""The table of ATen ops. One converter serves all overloads of an op, and its in-place form.

A converter takes the type that torch declares for the first result, and then the op's arguments as in its schema.
What it returns is cast to the declared element types.
"""

from . import attention, creation, elementwise, indexing, layers, movement, reductions, spatial
from .operands import Converters

OPS: Converters = {
    f"aten.{name}": converter
    for family in (attention, creation, elementwise, indexing, layers, movement, reductions, spatial)
    for name, converter in family.OPS.items()
}

_AUGMENTED = {"__iand__": "__and__", "__ior__": "__or__", "__ixor__": "__xor__"}
_CHANGES_NO_ELEMENT = ("detach_", "requires_grad_", "squeeze_", "unsqueeze_", "transpose_", "t_")


def _split(op: str) -> tuple[str, str]:
    namespace, name, *_ = [*op.split("."), ""]
    return namespace, name


def op_key(op: str) -> str:
    """Where to find an op such as "aten.add_.Tensor" in the table."""
    namespace, name = _split(op)
    return f"{namespace}.{_AUGMENTED.get(name, name) if name.endswith('__') else name.removesuffix('_')}"


def writes_in_place(op: str) -> bool:
    namespace, name = _split(op)
    return op_key(op) != f"{namespace}.{name}" and name not in _CHANGES_NO_ELEMENT
