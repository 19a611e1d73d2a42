"""One call of an op, as `nn` and `quant` ops: through its converter, as a registered op, or as an opaque op."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects import base, nn, params
from ...dialects.errors import suggest
from ...dialects.nn import build
from ...dialects.tensors import is_typed, require
from ..lowering.unsupported import Unsupported
from .converters import MAX_FIELDS, OPS, convert, element

_DEFAULTS = {"dtype": "int8", "axis": -1, "min": -127, "max": 127, "zero_point": 0}
"""What a call of a registered op may leave out, although MLIR text must spell it."""


class Opaque(Exception):
    """The call must become an opaque op with these parameters."""


def call_op(name: str, operands: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    """A value, or a tuple of them. Raises VerifyException for an invalid call."""
    if name not in OPS and name not in base.OPS:
        raise Opaque({"reason": suggest(name, [*OPS, *base.OPS]).removeprefix("; ")})
    if not all(is_typed(value) for value in flatten(operands) if isinstance(value, SSAValue)):
        raise Opaque({"blocked": True})
    try:
        if name in OPS:
            result = convert(OPS[name], operands, attributes)
        else:
            result = _call_registered(base.OPS[name], operands, attributes)
    except Unsupported as reason:
        raise Opaque({"reason": str(reason)}) from None
    except (ArithmeticError, LookupError, ValueError, TypeError) as error:
        # What no op's verifier gets to see, such as a block size of 0.
        raise VerifyException(f"its attributes do not fit its operands ({error})") from None
    return tuple(map(base.as_value, result)) if isinstance(result, tuple | list) else base.as_value(result)


def opaque(name: str, operands: Sequence[Any], type: Attribute | None, **details: Any) -> SSAValue:
    tensors = [value for value in flatten(operands) if isinstance(value, SSAValue)]
    return nn.OpaqueOp(*tensors, op=name, type=type, **details).result


def flatten(values: Sequence[Any]) -> Iterator[Any]:
    pending, seen = list(reversed(values)), 0
    while pending:
        if isinstance(value := pending.pop(), tuple):
            pending += reversed(value)
            seen += len(value)
            require(seen <= MAX_FIELDS, f"a tuple is past the limit of {MAX_FIELDS:,} fields")
        else:
            yield value


def _call_registered(op: type[base.TensorOp], operands: Sequence[Any], attributes: Mapping[str, Any]) -> base.TensorOp:
    tensors, known = list(flatten(operands)), op.parameters()
    require(all(isinstance(value, SSAValue) for value in tensors), "every operand must be a tensor")
    values = {"dtype" if name == "out_dtype" and name not in known else name: v for name, v in attributes.items()}
    for name, param in known.items():
        if values.get(name) is None and param.default is params.REQUIRED:
            values[name] = param.choices[0] if param.choices else _DEFAULTS.get(name)
        if param.codec is params.ELEMENT and values.get(name) is not None:
            values[name] = element(values[name])
    if tensors and isinstance(axis := values.get("axis"), int) and axis < 0:
        values["axis"] = build.positive_axis(axis, len(build.shape_of(tensors[0])))
    return op(*tensors, **values)
