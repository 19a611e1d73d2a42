"""The names by which a user picks a layer, and the options that hold for each op."""

from fnmatch import fnmatchcase

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ...dialects import nn
from ...dialects.errors import QuantirError, suggest
from ...dialects.names import names_of
from .config import QConfig
from .marks import tensor_ops, unmarked

KEPT = "quant.kept"
"""The attribute that says why an op is wider than 8 bits."""


def layer_names(op: Operation) -> list[str]:
    """The names of an op's weight, with and without `.weight`, and those of its result."""
    weights: list[str] = []
    if isinstance(op, nn.ConvLikeOp | nn.MatmulLikeOp | nn.TakeOp):
        weight = unmarked(op.operands[0 if isinstance(op, nn.TakeOp) else 1])
        weight = unmarked(weight.owner.lhs) if isinstance(weight.owner, nn.DivOp) else weight
        weights = names_of(weight) if isinstance(weight.owner, nn.ConstantOp) else []
    names = [*weights, *(name.removesuffix(".weight") for name in weights), *names_of(op.results[0])]
    return list(dict.fromkeys(names))


def layer_name(op: Operation) -> str:
    return next(iter(layer_names(op)), op.name)


def note(op: Operation, reason: str) -> None:
    op.attributes[KEPT] = StringAttr(reason)


def config_of(op: Operation, config: QConfig) -> QConfig:
    """`config` with the overrides that match `op`. Later ones win."""
    names = layer_names(op) if config.layers else []
    matching = [options for pattern, options in config.layers.items() if _matches(pattern, names)]
    return config.replace(**dict(item for options in matching for item in options.items())) if matching else config


def require_known_layers(function: FuncOp, config: QConfig) -> None:
    ops = [op for op in tensor_ops(function) if not isinstance(op, nn.ConstantOp)] if config.layers else []
    names = [name for op in ops for name in layer_names(op)]
    for pattern in config.layers:
        if not _matches(pattern, names):
            raise QuantirError(f"option 'layers': the model has no layer '{pattern}'{suggest(pattern, names)}")


def _matches(pattern: str, names: list[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)
