import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import quantir
from quantir.passes.pipelines.parsing import parse_pipeline
from quantir.passes.pipelines.registry import available_passes
from quantir.tools.opt.driver import run

STAGES = Path(__file__).parents[1] / "data/softmax_head"
MODEL = "def @main(%x: Tensor[(4, 50), float32]) {\n  multiply(%x, 3f)\n}\n"
PLUGIN = """
from dataclasses import dataclass
from quantir.dialects import graph, nn
from xdsl.passes import ModulePass

@dataclass(frozen=True)
class Scale(ModulePass):
    "Multiply the first constant."
    name = "scale"
    factor: float
    file: str | None = None
    axes: tuple[int, ...] = ()
    loud: bool = False

    def apply(self, ctx, op):
        constant = next(found for found in op.walk() if isinstance(found, nn.ConstantOp))
        graph.replace(constant, constant.array * constant.array.dtype.type(self.factor))

class ExactScale(Scale):
    name = "exact-scale"
    PROMISE = "exact"

class StepScale(Scale):
    name = "step-scale"
    PROMISE = "step"
"""


@pytest.fixture
def opt(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugin.py").write_text(PLUGIN)

    def call(text, *flags):
        Path("model.txt").write_text(text)
        return run(["model.txt", "--load", "plugin.py", *flags]), *capsys.readouterr()

    return call


def test_options_follow_their_types(opt):
    text = "builtin.module(func.func(scale{factor=99 file=a/b.npz axes=1,-2 loud}), scale{factor=1e-5 file='a b,}'})"
    first, second = parse_pipeline(text, available_passes(["plugin.py"]))
    assert (first.factor, first.file, first.axes, first.loud) == (99.0, "a/b.npz", (1, -2), True)
    assert (second.factor, second.file) == (1e-5, "a b,}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scal", "did you mean 'scale'"),
        ("scale", "needs an option"),
        ("scale{facto=1}", "did you mean 'factor'"),
        ("scale{factor=x}", "must be a number, not 'x'"),
        ("scale{factor=1", "cannot read the pipeline"),
        ("builtin.module(cse", "closing"),
    ],
)
def test_bad_pipelines(opt, text, message):
    with pytest.raises(quantir.QuantirError, match=message):
        parse_pipeline(text, available_passes(["plugin.py"]))


def test_passes_as_flags_run_in_order_and_are_watched_on_standard_error(opt):
    status, out, err = opt(MODEL, "-cse", "--scale=factor=2", "-p", "dce", "--mlir-print-ir-after-all", "--mlir-timing")
    assert status == 0 and "dense<6.0>" in out and "Dump" not in out
    assert [line.split()[5] for line in err.splitlines() if "IR Dump" in line] == ["cse", "scale", "dce"]
    assert "total" in err
    err = opt(MODEL, "-p", "cse,scale{factor=2}", "--diff")[2]
    assert "cse changed nothing" in err and "-    %0 = nn.constant dense<3.0>" in err
    assert opt(MODEL, "-p", "cse,scale{factor=2}", "--mlir-print-ir-after-change")[2].count("IR Dump") == 1


def test_check_numerics_names_the_first_pass_that_breaks_its_promise(opt):
    assert opt(MODEL, "-p", "scale{factor=1.000001}", "--check-numerics")[0] == 0
    status, _, err = opt(MODEL, "-p", "cse,exact-scale{factor=1.000001},scale{factor=2}", "--check-numerics")
    assert status == 1 and "exact-scale changed the result" in err and err.count("\n") == 1
    np.save("zeros.npy", np.zeros((4, 50), np.float32))
    assert opt(MODEL, "-p", "scale{factor=2}", "--check-numerics", "--input", "zeros.npy")[0] == 0


def test_check_numerics_allows_a_step_that_later_ops_magnify_but_not_two(opt):
    model = MODEL.replace("multiply(%x, 3f)", "sin(round(multiply(%x, 3f)))")
    assert opt(model, "-p", "step-scale{factor=1.02}", "--check-numerics")[0] == 0
    assert opt(model, "-p", "step-scale{factor=1.2}", "--check-numerics")[0] == 1
    assert opt(model, "-p", "scale{factor=1.02}", "--check-numerics")[0] == 1


BAD_MLIR = "func.func @main(%x: tensor<2xi8>) {{\n// {}\n%0 = nn.exp %x : tensor<2xi8>\nfunc.return\n}}"
BAD_RELAY = "def @main(%x: Tensor[(2), int8]) {{\n// {}\nexp(%x)\n}}"


@pytest.mark.parametrize("template", [BAD_MLIR, BAD_RELAY])
@pytest.mark.parametrize(
    ("comment", "complaint"),
    [
        ("expected-error @+1 {{must be float}}", ""),
        ("expected-error-re @below {{must be {{[a-z]{5}}}, but}}", ""),
        ("expected-error @+2 {{must be float}}", "was not produced on line"),
        ("expected-error @+1 {{must be boolean}}", "was not produced"),
        ("expected-warning @+1 {{must be float}}", "was not produced"),
        ("expected-error @+1 must be float", "cannot read this comment"),
        ("nothing", "model.txt:7:1: error: unexpected error"),
    ],
)
def test_verify_diagnostics(opt, template, comment, complaint):
    status, _, err = opt(f"{MODEL}// -----\n{template.format(comment)}", "--split-input-file", "--verify-diagnostics")
    assert status == bool(complaint) and complaint in err


def test_an_expected_error_must_happen(opt):
    assert opt("// expected-error @+1 {{anything}}\n" + MODEL, "--verify-diagnostics")[0] == 1


def test_a_failure_leaves_the_output_file_alone(opt):
    assert opt(MODEL, "-o", "out.mlir")[0] == 0
    assert opt(BAD_RELAY.format(""), "-o", "out.mlir")[0] == 1
    assert "nn.mul" in Path("out.mlir").read_text()


def test_a_faulty_loaded_file_gives_one_line(opt):
    Path("bad.py").write_text("x = 1\nundefined\n")
    status, _, err = opt(MODEL, "--load", "bad.py")
    assert (status, err) == (1, "bad.py:2:1: error: NameError: name 'undefined' is not defined\n")


def test_params_shapes_and_eliding(opt):
    text = (STAGES / "0_unbound.relay").read_text()
    assert "nn.constant elided" in opt(text, "--params", str(STAGES / "0_unbound.params"), "--elide-constants")[1]
    assert "tensor<7x50xf32>" in opt(MODEL.replace("(4,", "(?,"), "--shape", "x=7x50")[1]


def test_the_list_of_passes_has_their_options(opt):
    out = opt("", "--list-passes")[1]
    assert "Multiply the first constant." in out and "factor: a number (required)" in out
    assert "round-mode: truncate or nearest (default truncate)" in out


def test_stock_xdsl_opt_reads_relay_and_pipes_into_quantir_opt():
    tools = Path(sys.executable).parent
    stock = subprocess.check_output([tools / "xdsl-opt", STAGES / "7_realized.relay", "-p", "quant-fuse-softmax,cse"])
    again = subprocess.check_output([tools / "xdsl-opt"], input=stock)
    assert b"quant.qsoftmax" in subprocess.check_output([tools / "quantir-opt"], input=again)
