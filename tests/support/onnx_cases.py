"""The onnx package's node tests, run through the frontend."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from quantir.dialects.errors import QuantirError
from quantir.frontends.onnx import OPS
from quantir.frontends.onnx.node import DTYPES
from quantir.frontends.onnx.translator import Translator
from quantir.passes.execution import Runner

BOUND = {
    "AffineGrid": [1], "BlackmanWindow": [0], "CenterCropPad": [1], "ConstantOfShape": [0], "CumSum": [1],
    "Dropout": [1, 2], "Expand": [1], "HammingWindow": [0], "HannWindow": [0], "If": [0], "LogCumSumExp": [1],
    "OneHot": [1], "Pad": [1, 3], "Range": [0, 1, 2], "Reshape": [1], "Resize": [1, 2, 3], "Slice": [1, 2, 3, 4],
    "Split": [1], "Squeeze": [1], "Tile": [1], "TopK": [1], "Unsqueeze": [1], "Upsample": [1],
    **{name: [1] for name in OPS if name.startswith("Reduce")},
}  # fmt: skip
"""The inputs that give shapes, axes or modes, which are bound as constants."""


@cache
def node_cases():
    """The cases of one node, by op. The others repeat these with a function's body written out."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    by_op = {}
    for case in cases:
        if len(case.model.graph.node) == 1 and "_expanded" not in case.name:
            by_op.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return by_op


def has_supported_types(case):
    graph = case.model.graph
    return all(port.type.tensor_type.elem_type in DTYPES for port in (*graph.input, *graph.output))


def imported(case):
    """The module, its inputs and the expected outputs."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    (node,), (inputs, outputs) = model.graph.node, case.data_sets[0]
    arrays = {port.name: _array(value) for port, value in zip(model.graph.input, inputs, strict=True)}
    for index, name in enumerate(node.input):
        if name and index in BOUND.get(node.op_type, ()):
            model.graph.initializer.append(numpy_helper.from_array(arrays.pop(name), name))
    return Translator(model, Path(case.name), OPS, {}).translate(), arrays, [_array(value) for value in outputs]


def outcome(case, backend="reference"):
    """ "pass", "skip" for an unsupported element type, or "refused" with a clear error. A wrong result raises."""
    if not has_supported_types(case):
        return "skip"
    module, inputs, expected = imported(case)
    try:
        run = Runner(module, backend)
    except QuantirError:
        return "refused"
    assert_outputs(case, run(inputs), expected)
    return "pass"


def assert_outputs(case, results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), case.name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, case.rtol, case.atol, err_msg=case.name)
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=case.name)


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
