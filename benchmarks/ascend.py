"""What packing costs a model: its SQNR for the CPU, and for Ascend with lossless and with truncated scales."""

import argparse

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

import quantir
from quantir.api.quantizing import calibrate
from quantir.dialects import graph, quant
from quantir.dialects.nn.build import array_of
from quantir.frontends.data import batches
from quantir.passes.fold_constants import FoldConstants
from quantir.passes.quant_fold_trans_quant_param import QuantFoldTransQuantParam
from quantir.passes.quantize import Quantize


def first_output(module: ModuleOp, data: str) -> np.ndarray:
    run = quantir.compile(module)
    return np.concatenate([run(batch.arrays)[0][: batch.real] for batch in batches(data, graph.main(module))])


def changed_scales(module: ModuleOp) -> str:
    """Of a module whose words are not folded yet."""
    FoldConstants().apply(Context(), module)
    packings = [op for op in module.walk() if isinstance(op, quant.TransQuantParamOp)]
    scales = np.concatenate([array_of(op.scale) for op in packings] or [np.ones(1, np.float32)])
    changed = np.count_nonzero(quantir.unpack_quant_param(quantir.pack_quant_param(scales))[0] != scales)
    return f"{changed} of {len(scales)} scales changed in {len(packings)} layers" if packings else "no packing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "calibration", "evaluation"):
        parser.add_argument(name)
    parser.add_argument("--params")
    arguments = parser.parse_args()
    model = quantir.load(arguments.model, arguments.params)
    exact, statistics = first_output(model, arguments.evaluation), calibrate(model, arguments.calibration)
    settings = {"cpu": {}, "ascend": {"target": "ascend"}, "truncated": {"target": "ascend", "lossless_packing": False}}
    for name, options in settings.items():
        module, scales = model.clone(), "no packing"
        for step in Quantize(config=quantir.QConfig(**options), data=statistics).passes():
            if isinstance(step, QuantFoldTransQuantParam):
                scales = changed_scales(module.clone())
            step.apply(Context(), module)
        left = sum(isinstance(op, quant.TransQuantParamOp) for op in module.walk())
        result = first_output(module, arguments.evaluation)
        sqnr = 10 * np.log10(np.square(exact).sum() / np.square(result - exact).sum())
        agreement = np.mean(result.argmax(-1) == exact.argmax(-1))
        print(f"{name:10}{sqnr:6.2f} dB  top-1 agreement {agreement:.1%}  {scales}; {left} left to pack", flush=True)


if __name__ == "__main__":
    main()
