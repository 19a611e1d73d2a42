import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

QUANTIR = Path(sys.executable).with_name("quantir")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("quantize cut.relay --calib calibration.npz", r"cut.relay:"),
        ("quantize absent.relay --calib calibration.npz", "absent.relay: cannot read"),
        ("quantize digits.relay --calib absent.npz", "absent.npz: there is no such file"),
        ("quantize digits.relay --calib empty.npy", "empty.npy: the data holds no samples"),
        ("quantize digits.relay --calib nan.npy", "nan.npy: input 'data' holds NaN in sample 0"),
        ("quantize digits.relay --calib calibration.npz --config absent.toml", "absent.toml"),
        ("run digits.relay --input eval_labels.npy", "stack the samples"),
        ("prune digits.relay --outputs nothing", "nothing"),
    ],
)
def test_a_failure_is_one_message_and_changes_no_file(cli, line, message):
    Path("cut.relay").write_text(Path("digits.relay").read_text()[:900])
    np.save("empty.npy", np.zeros((0, 1, 8, 8)))
    np.save("nan.npy", np.full((2, 1, 8, 8), np.nan))
    before = contents()
    assert message in cli(f"{line} -o int8.mlir", status=1)
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "quantize digits.relay --calib calibration.npz -o digits.relay",
        "quantize digits.relay --calib calibration.npz -o link",
        "quantize digits.relay --calib calibration.npz -o new.mlir --save-stats calibration.npz",
        "run digits.relay --input eval.npz -o ./folder/../eval.npz",
        "run digits.relay --input folder -o folder/x.npy",
        "run digits.relay --params calibration.npz --input eval.npz -o calibration.npz",
        "run int8.mlir --input eval.npz -o WEIGHTS",
        "compare digits.relay int8.mlir --input eval.npz --html int8.mlir",
        "prune int8.mlir --outputs out0 -o int8.mlir",
        "export digits.relay --to relay -o digits.relay",
        "export digits.relay --params model.safetensors --to ascend -o model",
    ],
)
def test_no_input_is_overwritten(cli, line):
    Path("link").symlink_to("digits.relay")
    Path("folder").mkdir()
    np.save("folder/x.npy", np.zeros((1, 1, 8, 8)))
    Path("model.safetensors").touch()
    line = line.replace("WEIGHTS", next(Path().glob("*.weights")).name)
    assert "is an input of this command" in cli(line, status=1)


def test_the_external_data_of_an_onnx_model_is_an_input(cli):
    onnx = pytest.importorskip("onnx")
    cli("export digits.relay --to onnx -o inline.onnx")
    onnx.save(onnx.load("inline.onnx"), "split.onnx", save_as_external_data=True, location="tensors")
    assert "is an input" in cli("export split.onnx --to relay -o tensors", status=1)
    cli("export split.onnx --to onnx -o inline.onnx")


@pytest.mark.parametrize(("output", "message"), [("absent/out.mlir", "cannot write"), (".", "is a folder")])
def test_the_output_is_checked_before_the_model_is_read(cli, output, message):
    assert message in cli("quantize absent.relay --calib calibration.npz -o", output, status=1)


@pytest.mark.parametrize(
    "line",
    [
        "quantize digits.relay -o out.mlir",
        "quantize digits.relay --calib calibration.npz -o out.mlir --preset best",
        "quantize digits.relay --stats digits.stats -o out.mlir",
        "run digits.relay --input eval.npz -o out.npz --mean grey",
        "inspect digits.relay --shape 1x2",
        "export digits.relay --to tflite -o out",
        "quantise",
    ],
)
def test_wrong_usage(cli, line):
    assert "Usage:" in cli(line, status=2)


def test_control_characters_in_names_are_spelled_out(cli):
    Path("odd.mlir").write_text(r"""
      func.func @main(%x: tensor<1x2xf32> {nn.name = "a\1B[2J\07"}) -> tensor<1x2xf32> {
        %y = nn.relu %x loc("b\0Dc\C2\9B")
        func.return %y : tensor<1x2xf32>
      }""")
    text = cli("inspect odd.mlir") + cli("run odd.mlir --input eval.npz -o out.npz", status=1)
    assert text.count(r"a\x1b[2J\x07") == 2
    assert text.replace("\n", "").isprintable()


def test_ctrl_c_ends_a_command_without_a_traceback(cli):
    os.mkfifo("slow.relay")
    process = subprocess.Popen(
        [QUANTIR, "inspect", "slow.relay"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open("slow.relay", "w"):  # returns once the command is reading
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b""
    assert process.returncode == -signal.SIGINT


def test_the_demo_loses_at_most_one_sample(cli):
    text = subprocess.run([sys.executable, "demo.py"], capture_output=True, text=True, check=True).stdout
    exact, quantized = (int(word.removesuffix("/497")) for word in text.split() if word.endswith("/497"))
    assert quantized >= exact - 1 > 450
