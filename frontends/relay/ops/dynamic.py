"""The `dyn` ops, which take as operands what their plain forms take as attributes. Those must follow from shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ....dialects.tensors import info, require
from ...lowering.sizes import elements_of
from ..converters import OPS, Rewriting, convert

_ATTRIBUTES: dict[str, tuple[str | None, ...]] = {
    "broadcast_to": (None, "shape"),
    "expand_dims": (None, "axis"),
    "full": (None, "shape"),
    "image.resize2d": (None, "size", "roi"),
    "nn.pad": (None, "pad_width", None),
    "nn.upsampling": (None, "scale_h", "scale_w"),
    "nn.upsampling3d": (None, "scale_d", "scale_h", "scale_w"),
    "one_hot": (None, None, None, "depth"),
    "ones": ("shape",),
    "reshape": (None, "newshape"),
    "squeeze": (None, "axis"),
    "strided_slice": (None, "begin", "end", "strides"),
    "tile": (None, "reps"),
    "topk": (None, "k"),
    "zeros": ("shape",),
}
"""The attribute that each operand stands for."""
_SCALARS = ("expand_dims", "nn.upsampling", "nn.upsampling3d", "one_hot", "topk")


def _as_plain(name: str, operands: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    roles, attributes = _ATTRIBUTES[name], dict(attributes)
    fits = len(operands) == len(roles) and all(isinstance(operand, SSAValue) for operand in operands)
    require(fits, f"takes {len(roles)} tensors")
    for role, operand in zip(roles, operands, strict=True):
        if role:
            elements = elements_of(operand, role)
            if info(operand).rank == 2:
                elements = list(zip(elements[::2], elements[1::2], strict=True))
            attributes[role] = elements[0] if name in _SCALARS else elements
    return convert(OPS[name], [x for role, x in zip(roles, operands, strict=True) if not role], attributes)


OPS.update({f"dyn.{name}": Rewriting(_as_plain, name) for name in _ATTRIBUTES})
