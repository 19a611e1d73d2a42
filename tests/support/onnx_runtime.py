"""ONNX Runtime as a reference, and small ONNX models from text."""

import onnx
import onnxruntime
from onnx import numpy_helper
from support.relay import assert_matches


def session(path, optimized=None):
    """`optimized` is where to save the graph that it really runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if optimized:
        options.optimized_model_filepath = str(optimized)
    return onnxruntime.InferenceSession(str(path), options)


def run_onnx(path, inputs):
    return session(path).run(None, inputs)


def assert_all_match(results, expected, **tolerance):
    for index, pair in enumerate(zip(results, expected, strict=True)):
        print("output", index)
        assert_matches(*pair, **tolerance)


def write_model(path, text, opset=17, **weights):
    """`text` is a graph, and any functions after it, in ONNX's own syntax."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header}\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path)
    return path
