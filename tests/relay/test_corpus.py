"""Programs that TVM printed, against the outputs that TVM computed."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support.relay import assert_matches, case_inputs, check_case, run

import quantir
from quantir.dialects import graph
from quantir.dialects.names import input_names
from quantir.dialects.tensors import info
from quantir.dialects.text import print_text

DATA = Path(__file__).parents[1] / "data"
HEAD = DATA / "softmax_head"
STAGES = sorted(path.name.removesuffix(".in.npz") for path in HEAD.glob("*.in.npz"))
NETWORKS = ["efficientnet-lite4-11", "lstm-for-pldi-pattern", "mobilenet", "resmlp", "resnet", "transformer"]


def cases(folder):
    return pytest.mark.parametrize("path", sorted((DATA / folder).glob("*.relay")), ids=lambda path: path.stem)


@cases("edges")
def test_edge_case(path, backend):
    check_case(path, backend)


@cases("hard")
def test_hard_case(path):
    check_case(path, "reference")


@pytest.mark.parametrize("form", [".relay", ".json"])
@pytest.mark.parametrize("stage", STAGES)
def test_softmax_head(stage, form, backend):
    path = HEAD / f"{stage}{form}"
    (output,) = run(quantir.load(path), case_inputs(path), backend)
    expected = np.load(HEAD / f"{stage}.out.npz")["out0"]
    if stage[0] in "68":
        np.testing.assert_allclose(output, expected, rtol=0, atol=1.001 / 817.149)  # one output step
    else:
        assert_matches(output, expected)


@pytest.mark.parametrize("path", sorted(HEAD.glob("*.printed.txt")), ids=lambda path: path.stem)
def test_a_bare_print_has_the_same_ops_and_a_parameter_for_its_weight(path):
    bare, whole = quantir.load(path), quantir.load(HEAD / path.name.replace(".printed.txt", ".relay"))
    ops = [[op.name for op in module.walk() if op.name != "nn.constant"] for module in (bare, whole)]
    assert ops[0] == ops[1]
    assert input_names(graph.main(bare)) == ["data", "constant_0"]
    assert input_names(graph.main(whole)) == ["data"]


def test_json_names_its_tensors_as_the_text_does():
    names = [
        re.findall(r"loc\(.*", print_text(quantir.load(HEAD / f"7_realized{form}"))) for form in (".relay", ".json")
    ]
    assert names[0] == names[1]


@pytest.mark.parametrize("params", ["0_unbound.params", "0_unbound.params.npz"])
@pytest.mark.parametrize("model", ["0_unbound.relay", "0_unbound.json"])
def test_weights_from_a_file(model, params):
    (output,) = run(quantir.load(HEAD / model, HEAD / params), case_inputs(HEAD / "1_float"))
    assert_matches(output, np.load(HEAD / "1_float.out.npz")["out0"])


@pytest.mark.parametrize("part", range(4))
def test_graphs_from_tvms_own_tests(corpus, backend, part):
    paths = sorted((corpus / "relay/ops").glob("*.relay"))[part::4]
    assert paths
    for path in paths:
        print(path.name)
        check_case(path, backend, may_round=bool(re.search(r"qnn\.|round\(", path.read_text())))


@pytest.mark.parametrize("name", NETWORKS)
def test_third_party_network(corpus, backend, name):
    fill = runpy.run_path(str(corpus.parent / "tools/fill.py"))["fill"]
    path = corpus / f"relay/third_party/{name}.relay"
    function = graph.main(quantir.load(path))
    arrays = {
        key: fill(key, info(argument).shape, info(argument).dtype)
        for key, argument in zip(input_names(function), function.args, strict=True)
    }
    inputs = {key: arrays.pop(key) for key in list(arrays)[:1]}
    (output,) = run(quantir.load(path, arrays), inputs, backend)
    assert_matches(output, np.load(path.with_suffix(".out.npz"))["out0"], 1e-3)
