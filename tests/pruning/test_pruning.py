import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.onnx_runtime import assert_all_match, write_model
from support.relay import normal, run

import quantir
from quantir.api.loading import parse
from quantir.api.pruning import prune_file
from quantir.dialects import graph
from quantir.dialects.names import input_names, output_names
from quantir.dialects.tensors import info

RESIDUAL = """def @main(%x: Tensor[(2, 3), float32], %unused: Tensor[(1), float32]) {
  %0 = exp(%x);
  %1 = nn.relu(%0);
  %2 = add(%1, %x);
  tanh(%2)
}"""


def ports(module):
    graph.verify(module)
    return input_names(graph.main(module)), output_names(graph.main(module))


def test_a_part_computes_what_the_whole_did():
    module, x = parse(RESIDUAL), normal(2, 3)
    before = str(module)
    part = quantir.prune(module, inputs=["%0", "x"], outputs=["2", "%1"])
    assert ports(part) == (["0", "x"], ["2", "1"])
    assert_all_match(run(part, {"0": x * 2, "x": x}), [np.maximum(x * 2, 0) + x, np.maximum(x * 2, 0)])
    assert str(module) == before


def test_dead_inputs_go():
    assert ports(quantir.prune(parse(RESIDUAL), outputs="1")) == (["x"], ["1"])


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"inputs": ["unusd"]}, "no tensor 'unusd'; did you mean 'unused'"),
        ({"outputs": ["nothing like it"]}, "`quantir inspect` lists the names"),
        ({"inputs": ["1"]}, "do not determine the outputs, which also need 'x'"),
        ({"shapes": {"x": (3, 3)}}, r"has shape \[3, 3\]"),
    ],
)
def test_bad_cuts(cut, message):
    with pytest.raises(quantir.QuantirError, match=message):
        quantir.prune(parse(RESIDUAL), **cut)


@pytest.fixture
def pyramid(tmp_path):
    text = """main (float[n, 2, h, 4] x) => (float[] merged, float[] rows, float[] full) {
        fine = MaxPool<kernel_shape = [3, 1], strides = [2, 1], pads = [1, 0, 1, 0]>(x)
        coarse = MaxPool<kernel_shape = [3, 1], strides = [2, 1], pads = [1, 0, 1, 0]>(fine)
        size = Shape(fine)
        up = Resize(coarse, , , size)
        merged = Add(up, fine)
        flat = Flatten<axis = 3>(x)
        rows = Tile(flat, twice)
        whole = Shape(x)
        full = Resize(coarse, , , whole)
    }"""
    return quantir.load(write_model(tmp_path / "pyramid.onnx", text, twice=np.array([1, 2])))


@pytest.mark.parametrize(
    ("inputs", "output"), [(["fine"], "merged"), (["coarse", "fine"], "merged"), (["flat"], "rows")]
)
def test_a_new_input_gets_its_own_dynamic_size(pyramid, inputs, output):
    part = quantir.prune(pyramid, inputs, [output])
    for height in (6, 9, 12):
        *fed, wanted = run(quantir.prune(pyramid, outputs=[*inputs, output]), {"x": normal(2, 2, height, 4)})
        assert_all_match(run(part, dict(zip(inputs, fed, strict=True))), [wanted])


def test_a_size_that_the_new_inputs_do_not_tell(pyramid):
    with pytest.raises(quantir.QuantirError, match=r"the size 'h'.*add 'x' to the inputs, or fix its shape"):
        quantir.prune(pyramid, ["coarse"], ["full"])
    assert ports(quantir.prune(pyramid, ["coarse", "x"], ["full"]))[0] == ["coarse", "x"]
    part = quantir.prune(pyramid, ["coarse"], ["full"], shapes={"x": (1, 2, 9, 4)})
    assert info(graph.outputs(graph.main(part))[0]).shape == (1, 2, 9, 4)


DETECTOR = """main (float[1, 3, 8, 8] image) => (float[] result) {
    warped = GridSample(image, grid)
    "it's $(boxes)" = Conv(warped, w)
    boxes = Reshape("it's $(boxes)", shape)
    "-scores" = ReduceMax<axes = [2]>(boxes)
    scores = Transpose<perm = [0, 2, 1]>("-scores")
    "kept boxes" = NonMaxSuppression(boxes, scores)
    small = Resize<mode = "linear", antialias = 1>("it's $(boxes)", , half)
    result = local.Draw("kept boxes", small, "-scores")
}"""


def test_one_error_lists_every_unsupported_op_and_a_command_that_works(tmp_path):
    weights = {"grid": normal(1, 8, 8, 2), "w": normal(4, 3, 1, 1), "half": np.float32([1, 1, 0.5, 0.5])}
    path = write_model(tmp_path / "my model.onnx", DETECTOR, **weights, shape=np.array([1, 64, 4]))
    with pytest.raises(quantir.QuantirError) as error:
        quantir.compile(quantir.load(path))
    assert all(word in str(error.value) for word in ("GridSample", "NonMaxSuppression", "antialias is 1", "local.Draw"))
    (command,) = [line for line in str(error.value).splitlines() if line.startswith("  quantir prune")]
    environment = os.environ | {"PATH": str(Path(sys.executable).parent)}
    subprocess.run(command, shell=True, cwd=tmp_path, env=environment, check=True)
    part = quantir.load(tmp_path / shlex.split(command)[-1])
    assert ports(part) == (["warped"], ["it's $(boxes)", "boxes", "-scores", "scores"])
    assert run(part, {"warped": normal(1, 3, 8, 8)})[1].shape == (1, 64, 4)


def test_a_model_without_a_file_gets_a_python_call():
    module = parse("def @main(%x: Tensor[(2), float32]) { %0 = exp(%x); my.op(%0) }")
    with pytest.raises(quantir.QuantirError, match=r"quantir\.prune\(module, outputs=\['0'\]\)"):
        quantir.compile(module)


def test_cutting_after_an_op_of_unknown_type_needs_its_shape(tmp_path):
    text = "main (uint8[n] jpeg) => (float[] y) { pixels = local.Decode(jpeg) y = Relu(pixels) }"
    path, part = write_model(tmp_path / "model.onnx", text), tmp_path / "part.mlir"
    with pytest.raises(quantir.QuantirError, match=r"ops after 'pixels' could not be read"):
        quantir.compile(quantir.load(path))
    with pytest.raises(quantir.QuantirError, match=r"shape of 'pixels' is not known.*--shape"):
        prune_file(path, part, inputs=["pixels"])
    prune_file(path, part, inputs=["pixels"], shapes={"pixels": (2, 3)})
    assert_all_match(run(quantir.load(part), {"pixels": normal(2, 3)}), [np.maximum(normal(2, 3), 0)])


@pytest.mark.parametrize("op", ["Neg", "Identity"])
def test_a_long_chain(op, tmp_path):
    nodes = "\n".join(f"t{index + 1} = {op}(t{index})" for index in range(3000))
    module = quantir.load(write_model(tmp_path / "chain.onnx", f"main (float[2] t0) => (float[2] t3000) {{ {nodes} }}"))
    part = parse(str(quantir.prune(module, ["t100"], ["t2900"])))
    assert_all_match(run(part, {"t100": normal(2)}), [normal(2)])


def test_a_wrong_type_declared_for_an_unsupported_op_does_not_stop_the_cut(tmp_path):
    text = """main (float[2, 3] x) => (float[] y) <float kept> {
        scores = Relu(x)
        kept = local.Filter(scores)
        y = Softmax<axis = 1>(kept)
    }"""
    part = quantir.prune(quantir.load(write_model(tmp_path / "model.onnx", text)), outputs="scores")
    assert ports(part) == (["x"], ["scores"])


def test_a_tensor_that_was_folded_away_is_not_mistaken_for_its_weight():
    digits = Path(__file__).parents[2] / "examples" / "digits"
    int8 = quantir.quantize(quantir.load(digits / "digits.relay"), digits / "calibration.npz", "fast")
    with pytest.raises(quantir.QuantirError, match="prune the source model"):
        quantir.prune(int8, outputs=["0"])
