"""The whole quantizer: a float model and calibration data in, an integer model out."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from . import get_all_passes
from .quantizer.base import CalibratingPass, QuantizerPass
from .quantizer.config import QConfig


def _steps(config: QConfig) -> list[str]:
    def is_on(option: str) -> bool:
        return getattr(config, option) or any(options.get(option) for options in config.layers.values())

    is_ascend, is_realized = config.target == "ascend", not config.do_simulation
    steps = {
        "simplify": True,
        "canonicalize-softmax": True,
        "quant-partition": True,
        "quant-annotate": True,
        "quant-calibrate": True,
        "quant-equalize": is_on("equalize"),
        "quant-widen-inputs": is_on("widen_inputs") and config.target == "cpu",
        "quant-token-scales": is_on("token_scales") and config.target == "cpu" and not config.integer_only,
        "quant-search-precision": config.target_sqnr is not None,
        "quant-align-scales": is_ascend and config.lossless_packing,
        "quant-round-weights": is_on("round_weights"),
        "quant-correct-bias": is_on("correct_bias"),
        "quant-keep-outlier-rows": config.quantize_embeddings and not config.integer_only,
        "quant-realize": is_realized,
        "quant-fuse-softmax": is_realized,
        "quant-lower-requantize": is_realized and config.arithmetic == "shifts",
        "merge-duplicates": is_realized,
        "quant-lower-to-ascend": is_realized and is_ascend,
        "quant-fold-trans-quant-param": is_realized and is_ascend,
        "quant-check-accuracy": config.warn_sqnr > float("-inf"),
        "quant-partition-conversions": is_realized and config.partition_conversions != "disabled",
    }
    return [name for name, is_wanted in steps.items() if is_wanted]


@dataclass(frozen=True)
class Quantize(CalibratingPass):
    name = "quantize"

    def passes(self) -> list[ModulePass]:
        config, known = self.options(), get_all_passes()
        calibration = self.calibration()

        def build(name: str) -> ModulePass:
            step = known[name]()
            if issubclass(step, CalibratingPass):
                return step(config=config, data=calibration)
            if issubclass(step, QuantizerPass):
                return step(config=config)
            rounding = {"round_mode": "nearest" if config.lossless_packing else "truncate"}
            return step(**rounding if name == "quant-lower-to-ascend" else {})

        return [build(name) for name in _steps(config)]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)
