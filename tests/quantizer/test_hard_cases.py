import numpy as np
import pytest
from support.quantizing import DATA, float_ops, sqnr

import quantir
from quantir.passes.quantizer.report import report

CASES = sorted(path.stem for path in (DATA / "hard").glob("*.relay"))


def check(case, preset, backend):
    base = DATA / "hard" / case
    quantized = quantir.quantize(quantir.load(f"{base}.relay"), f"{base}.calib.npz", preset)
    expected = np.load(f"{base}.out.npz")
    outputs = quantir.compile(quantized, backend)(dict(np.load(f"{base}.in.npz")))
    for index, output in enumerate(outputs):
        assert sqnr(expected[f"out{index}"], output) >= 25
    if "focus" in expected:
        assert sqnr(expected["out0"][expected["focus"]], outputs[0][expected["focus"]]) >= 25
    assert report(quantized).int8_share == 1
    return quantized


@pytest.mark.parametrize("case", CASES)
def test_default(case):
    check(case, "default", "native")


@pytest.mark.parametrize("case", CASES)
def test_integer_only(case):
    assert float_ops(check(case, "integer-only", "reference")) == []
