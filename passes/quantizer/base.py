"""The options that every pass of the quantizer takes."""

import tomllib
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ...dialects import graph
from .calibration import Calibration
from .config import QConfig


@dataclass(frozen=True)
class QuantizerPass(ModulePass):
    PROMISE: ClassVar[str] = "lossy"

    preset: str | None = None
    config: Any = None
    """A TOML file, or a QConfig."""
    set: tuple[str, ...] = ()
    """Options as `name=value`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        config = self.options()
        for function in graph.functions(op):
            self.run(function, config)
            graph.remove_dead_ops(function)

    def run(self, function: FuncOp, config: QConfig) -> None:
        raise NotImplementedError

    def options(self) -> QConfig:
        changes = dict(map(_setting, self.set)) | ({"preset": self.preset} if self.preset else {})
        if self.config is None:
            return QConfig(**changes)
        if isinstance(self.config, QConfig):
            return self.config.replace(**changes)
        return QConfig.load(self.config, **changes)


@dataclass(frozen=True)
class CalibratingPass(QuantizerPass):
    data: Any = None
    """Calibration data, or a `Calibration` that several passes share."""
    statistics: Any = None
    """A file of saved statistics, in place of the data."""

    def calibration(self) -> Calibration:
        return self.data if isinstance(self.data, Calibration) else Calibration(self.data, self.statistics)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value
