import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import quantir

QUANTIZE = "quantize digits.relay --calib calibration.npz -o out.mlir"


def outputs(path, samples):
    run = quantir.compile(quantir.load(path))
    return np.concatenate([run(sample[None])[0] for sample in samples]).astype("float64")


def sqnr(samples, path):
    exact, found = outputs("digits.relay", samples), outputs(path, samples)
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - found) ** 2))


def test_the_summary_says_what_it_measured_on(cli):
    text = cli(QUANTIZE)
    assert f"{sqnr(np.load('calibration.npz')['data'][:32], 'out.mlir'):.1f} dB on 32 calibration samples" in text
    assert re.search(r"Size +\S+ kB -> \S+ kB, 3.\d times smaller\n +Work in int8 +100.0%", text)
    text = cli(f"{QUANTIZE} --eval eval.npz --labels eval_labels.npy")
    assert f"{sqnr(np.load('eval.npz')['data'], 'out.mlir'):.1f} dB on 497 evaluation samples" in text
    assert "Top-1" in text


def test_a_collapse_names_the_layer_and_keeps_the_old_output(cli):
    name = re.findall(r"(\S+) +quant.qconv +int8 ", cli("inspect int8.mlir"))[1]
    Path("bad.toml").write_text(f'[layers."{name}"]\ncalibrate_mode = "global_scale"\nglobal_scale = 1e-3\n')
    Path("out.mlir").write_text("old")
    error = cli(f"{QUANTIZE} --config bad.toml", status=1)
    assert "below 15 dB" in error
    assert "[layers." in error
    assert Path("out.mlir").read_text() == "old"
    assert "Layers at fault" in cli(f"{QUANTIZE} --config bad.toml --accept-low-sqnr")
    quantir.load("out.mlir")


def test_saved_statistics_replace_the_data(cli):
    cli(f"{QUANTIZE} --save-stats digits.stats")
    cli("quantize digits.relay --stats digits.stats --eval eval.npz -o again.mlir")
    samples = np.load("eval.npz")["data"][:20]
    np.testing.assert_array_equal(outputs("again.mlir", samples), outputs("out.mlir", samples))


def test_pictures_and_their_preprocessing(cli):
    Path("pictures").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8), "uint8")
    for index, picture in enumerate(pixels):
        Image.fromarray(picture).save(f"pictures/{index}.png")
    line = "quantize digits.relay --calib pictures --mean 0.4 --eval eval.npz --accept-low-sqnr -o out.mlir"
    assert "(pixel / 255 - 0.4) / 0.226" in cli(line)
    assert "(pixel / 255 - 0.5) / 2" in cli("run digits.relay --input pictures --mean 0.5 --std 2 -o out.npy")
    np.testing.assert_allclose(
        np.load("out.npy"), outputs("digits.relay", (pixels[:, None] / 255 - 0.5) / 2), atol=1e-5
    )


def test_run_keeps_every_sample_and_no_padding(cli, backend):
    Path("pair.relay").write_text("def @main(%x: Tensor[(4, 2), float32]) { (negative(%x), sum(%x, axis=[1])) }")
    np.save("x.npy", x := np.arange(14).reshape(7, 2))
    cli(f"run pair.relay --input x.npy --backend {backend} -o", "résultat final")
    found = np.load("résultat final")
    assert (found["out0"].tolist(), found["out1"].tolist()) == ((-x).tolist(), x.sum(1).tolist())


def test_run_refuses_padding_that_would_change_a_result(cli):
    Path("total.relay").write_text("def @main(%x: Tensor[(4, 2), float32]) { sum(%x) }")
    np.save("x.npy", np.ones((7, 2)))
    assert "a multiple of 4" in cli("run total.relay --input x.npy -o out.npz", status=1)


def test_run_on_mixed_lengths(cli):
    Path("open.relay").write_text("def @main(%x: Tensor[(1, ?), float32]) { negative(%x) }")
    Path("rows").mkdir()
    for length in (2, 10):
        np.save(f"rows/{length}.npy", np.ones(length))
    cli("run open.relay --input rows -o out.npz --backend reference")
    assert {name: array.shape for name, array in np.load("out.npz").items()} == {"out0_0": (1, 2), "out0_1": (1, 10)}
    assert "--shape" in cli("bench open.relay", status=1)


def test_compare_prints_tables_json_and_a_page(cli):
    line = "compare digits.relay int8.mlir --input eval.npz --labels eval_labels.npy --layer-samples 4"
    found = json.loads(cli(f"{line} --json"))
    classes = outputs("int8.mlir", np.load("eval.npz")["data"]).argmax(1)
    assert found["top1"]["quantized"] == np.mean(classes == np.load("eval_labels.npy"))
    text = cli(f"{line} --html page.html --json found.json")
    assert json.loads(Path("found.json").read_text())["layers"] == found["layers"]
    assert text.split()[-3:] == ["precision", "=", '"float"']
    assert all(layer["name"] in text and layer["name"] in Path("page.html").read_text() for layer in found["layers"])


def test_prune_takes_lists_of_names_that_inspect_shows(cli):
    first, second = re.findall(r"^  ([^ ,]+).* nn.relu +float32", cli("inspect digits.relay"), re.MULTILINE)[:2]
    cli("prune digits.relay --outputs", first, second, "-o", "part.mlir")
    assert cli("inspect part.mlir").partition("Outputs")[2].count("float32[") == 2


def test_export_runs_elsewhere(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    cli("export digits.relay --to onnx -o digits.onnx")
    samples = np.load("eval.npz")["data"][:1]
    found = onnxruntime.InferenceSession("digits.onnx").run(None, {"data": samples})[0]
    np.testing.assert_allclose(found, outputs("digits.relay", samples), atol=1e-5)


def test_inspect_decodes_ascend_words(cli):
    Path("word.relay").write_text(f"def @main() {{ [{0x40003C23C000}u64] }}")
    assert "0x000040003c23c000 = scale 0.00999451, offset 0" in cli("inspect word.relay")


def test_bench_and_its_profile(cli):
    text = cli("bench int8.mlir --seconds 0 --profile")
    assert re.search(r"Latency +[\d.]+ ms", text)
    assert "of limit" in text
