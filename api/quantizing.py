"""`quantir.quantize` and `quantir.calibrate`."""

from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.errors import QuantirError
from ..frontends.data import batches
from ..passes.canonicalize_softmax import CanonicalizeSoftmax
from ..passes.execution.native import runnable_copy
from ..passes.quantize import Quantize
from ..passes.quantizer.calibration import Statistics
from ..passes.quantizer.calibration.observations import collect_everything
from ..passes.simplify import Simplify
from .config import QConfig

__all__ = ["Statistics", "calibrate", "quantize"]


def quantize(module: ModuleOp, calibration: Any, config: str | QConfig = "default") -> ModuleOp:
    """The integer form of a float model. `calibration` is data, or the `Statistics` of data."""
    if not isinstance(config, str | QConfig):
        raise QuantirError(f"config must be a preset's name or a QConfig, not {type(config).__name__}")
    config = QConfig(config) if isinstance(config, str) else config
    module = runnable_copy(module)
    if calibration is not None and not isinstance(calibration, Statistics):
        calibration = batches(calibration, graph.main(module))
    Quantize(config=config, data=calibration).apply(Context(), module)
    return module


def calibrate(module: ModuleOp, data: Any) -> Statistics:
    """Statistics with which `quantize` needs no data, whatever its options."""
    module = runnable_copy(module)
    data = batches(data, graph.main(module))
    for step in (Simplify(), CanonicalizeSoftmax()):
        step.apply(Context(), module)
    return collect_everything(graph.main(module), data)
