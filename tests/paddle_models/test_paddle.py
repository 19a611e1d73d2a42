import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import quantir
from quantir.api.pruning import prune_file
from quantir.dialects import graph, nn, quant
from quantir.dialects.names import input_names
from quantir.frontends.paddle.files import open_program

TESTS = Path(__file__).parents[1]
PADDLE_PYTHON = TESTS.parent / ".venv/paddle/bin/python"
SMALL = TESTS / "data/small_pir"
FORMATS = ["pir", "protobuf"]


def in_paddle(*arguments):
    if not PADDLE_PYTHON.exists():
        pytest.skip("run `make paddle` to install Paddle")
    done = subprocess.run(
        [PADDLE_PYTHON, "-m", "support.paddle_oracle", *arguments], cwd=TESTS, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    in_paddle("build", folder := tmp_path_factory.mktemp("paddle"))
    return folder


def assert_case(folder, backend="reference", tolerance=1e-3):
    results = quantir.compile(quantir.load(folder), backend)(dict(np.load(folder / "case.in.npz")))
    for result, (name, wanted) in zip(results, np.load(folder / "case.out.npz").items(), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), name
        np.testing.assert_allclose(result, wanted, 0, tolerance * np.abs(wanted).max(), err_msg=name)


def test_small_model_matches(backend):
    assert_case(SMALL, backend)


@pytest.mark.parametrize("name", ["ppocr_v2_cls", "ppocr_v3_det"])
def test_ocr_models_match_at_other_sizes_than_they_declare(corpus, name):
    assert_case(corpus / "paddle" / name)


def test_small_model_quantizes():
    inputs, wanted = dict(np.load(SMALL / "case.in.npz")), np.load(SMALL / "case.out.npz")["out1"]
    int8 = quantir.quantize(quantir.load(SMALL), inputs, "fast")
    assert any(isinstance(op, quant.QConvOp) for op in int8.walk())
    np.testing.assert_allclose(quantir.compile(int8, "reference")(inputs)[1], wanted, atol=0.05 * np.abs(wanted).max())


def test_a_model_without_weights_takes_them_as_inputs(corpus):
    module = quantir.load(corpus / "paddle/ppocr_v5_rec_graph_only")
    graph.verify(module)
    assert not any(isinstance(op, nn.OpaqueOp) for op in module.walk())
    assert len(input_names(graph.main(module))) > 100


@pytest.mark.parametrize("format", FORMATS)
def test_ops_match_paddle(built, format):
    assert_case(built / "many_ops" / format, tolerance=1e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_unsupported_ops_are_listed(built, format):
    with pytest.raises(quantir.QuantirError, match=r"(?s)lgamma.*digamma.*quantir prune"):
        quantir.compile(quantir.load(built / "unsupported_ops" / format))


def result_of(folder, type, index=0):
    """The name of what an op of this type gives."""
    return [op for op in open_program(folder).instructions if op.type == type][index].writes[0]


def assert_cuts_in_paddle(cuts, tmp_path):
    jobs = [(str(original), str(tmp_path / str(i)), *names) for i, (original, *names) in enumerate(cuts)]
    for job in jobs:
        prune_file(*job)
    in_paddle("compare", json.dumps(jobs))
    for original, pruned, _, outputs in jobs:
        wanted = np.load(Path(pruned, "original.npz"))
        assert len(wanted) == len(outputs)
        for runner in ("executor", "predictor"):
            for key, result in zip(wanted, np.load(Path(pruned, f"{runner}.npz")).values(), strict=True):
                np.testing.assert_allclose(result, wanted[key], 1e-4, 1e-4 * np.abs(result).max())
        sizes = [Path(folder, "inference.pdiparams").stat().st_size for folder in (pruned, original)]
        assert 0 < sizes[0] < sizes[1]


def test_pruned_models_run_in_paddle(built, tmp_path):
    cuts = [(SMALL, [result_of(SMALL, "hardswish")], [result_of(SMALL, "softmax"), result_of(SMALL, "relu")])]
    for folder in (built / "unsupported_ops" / format for format in FORMATS):
        cuts.append((folder, [result_of(folder, "tanh")], [result_of(folder, "sigmoid")]))
        # One result of an op is fed while the other is computed.
        split = [op for op in open_program(folder).instructions if op.type.endswith("split")][-1]
        cuts.append((folder, [result_of(folder, "tanh"), split.writes[0]], [result_of(folder, "digamma")]))
    assert_cuts_in_paddle(cuts, tmp_path)


def test_pruned_ocr_model_runs_in_paddle(corpus, tmp_path):
    folder = corpus / "paddle/ppocr_v2_cls"
    assert_cuts_in_paddle([(folder, ["hard_swish_0.tmp_0"], ["pool2d_10.tmp_0"])], tmp_path)


def test_a_pruned_model_opens_again(tmp_path):
    middle = result_of(SMALL, "hardswish")
    prune_file(SMALL, tmp_path / "head", outputs=[middle])
    prune_file(SMALL / "inference.json", tmp_path / "tail", inputs=[f"%{middle}"])
    (between,) = quantir.compile(quantir.load(tmp_path / "head"), "reference")(dict(np.load(SMALL / "case.in.npz")))
    results = quantir.compile(quantir.load(tmp_path / "tail/inference.pdiparams"), "reference")({middle: between})
    np.testing.assert_allclose(results[0], np.load(SMALL / "case.out.npz")["out0"], atol=1e-5)


def test_bad_cuts_write_nothing(tmp_path):
    with pytest.raises(quantir.QuantirError, match="did you mean 'image'"):
        prune_file(SMALL, tmp_path / "out", inputs=["imgae"])
    with pytest.raises(quantir.QuantirError, match="also need 'image'"):
        prune_file(SMALL, tmp_path / "out", inputs=[result_of(SMALL, "softmax")])
    with pytest.raises(quantir.QuantirError, match="holds the model itself"):
        prune_file(SMALL, SMALL, outputs=["image"])
    assert not list(tmp_path.iterdir())


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(SMALL, tmp_path / "model"))


@pytest.mark.parametrize("name", ["inference.json", "inference.pdiparams"])
def test_a_file_that_is_cut_short_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:3000])
    with pytest.raises(quantir.QuantirError, match=f"{name}: .*cut short"):
        quantir.load(copy)


def test_other_weights_are_refused(copy):
    (copy / "inference.pdiparams").write_bytes((SMALL / "inference.pdiparams").read_bytes() * 2)
    with pytest.raises(quantir.QuantirError, match="not the weights of"):
        quantir.load(copy)


def test_weights_outside_the_folder_are_not_read(copy):
    (copy / "inference.pdiparams").rename(copy.parent / "elsewhere")
    (copy / "inference.pdiparams").symlink_to(copy.parent / "elsewhere")
    with pytest.raises(quantir.QuantirError, match="outside the model's folder"):
        quantir.load(copy)


def test_a_folder_of_several_models_is_ambiguous(copy):
    shutil.copy(copy / "inference.json", copy / "other.json")
    with pytest.raises(quantir.QuantirError, match=r"inference\.json, other\.json"):
        quantir.load(copy)
