"""The onnx package's own tests of each op."""

import re
from collections import Counter
from pathlib import Path

import pytest
from support.onnx_cases import assert_outputs, imported, node_cases, outcome
from support.onnx_runtime import run_onnx

import quantir

DIFFERENT = re.compile(
    # These ask for 0.1% of results as small as 1e-8, or of float16 sums taken in another order.
    r"test_logsoftmax_small_log_probability|test_sce_small_loss|test_attention_4d_causal_fp16$"
    # ONNX's reference counts the overhang of a ceil mode as padding. ONNX Runtime and torch do not.
    r"|test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)


def checked(case):
    try:
        return outcome(case)
    except AssertionError:
        if not DIFFERENT.match(case.name):
            raise
        return "different"


def test_outcomes_are_those_that_the_manual_gives():
    by_op = {op: Counter(map(checked, cases)) for op, cases in node_cases().items()}
    whole = [op for op, counts in by_op.items() if counts["pass"] and counts.keys() <= {"pass", "skip"}]
    total = sum(by_op.values(), Counter())
    assert len(whole) >= 100
    manual = (Path(__file__).parents[2] / "docs/frontends.md").read_text()
    rows = {"Pass": "pass", "Skipped": "skip", "Refused": "refused", "Different": "different"}
    stated = {name: int(re.search(rf"\| {row} \| ([\d,]+)", manual)[1].replace(",", "")) for row, name in rows.items()}
    assert (stated, int(re.search(r"(\d+) ops pass", manual)[1])) == (total, len(whole))


@pytest.mark.parametrize("op", ["Slice", "Pad", "Resize", "AveragePool", "MaxPool", "ConvTranspose", "Mod", "TopK"])
def test_cases_pass_again_after_an_export(op, tmp_path):
    cases = [case for case in node_cases()[op] if checked(case) == "pass"]
    assert cases
    for case in cases:
        module, inputs, expected = imported(case)
        quantir.export(module, tmp_path / "model.onnx", to="onnx")
        assert_outputs(case, run_onnx(tmp_path / "model.onnx", inputs), expected)
