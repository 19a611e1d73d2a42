"""`quant.qsoftmax` beside torch's float32 softmax and ONNX Runtime's QLinearSoftmax, each through its Python call."""

import argparse
import os
import statistics
import time
from collections.abc import Callable

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime
import torch

import quantir
from quantir.dialects.text import parse_text

SHAPES = (2364, 197), (6144, 512), (512, 1000), (8, 50257)
ROUNDS, SECONDS, REST = 3, 0.15, 0.2


def contenders(x: np.ndarray, input_scale: float, threads: int) -> dict[str, Callable[[], object]]:
    rows, length = x.shape
    tensor = f"tensor<{rows}x{length}xi8>"
    ours = parse_text(f"""func.func @main(%x: {tensor} {{nn.name = "x"}}) -> {tensor} {{
      %y = quant.qsoftmax %x {{
        dtype = i8, axis = 1, input_scale = {input_scale:f}, scale = 0.00390625, zero_point = -128}}
      func.return %y : {tensor}
    }}""")
    theirs = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 13, "com.microsoft": 1]>
      softmax (int8[{rows}, {length}] x) => (int8[{rows}, {length}] y)
      <float xs = {{{input_scale:f}}}, int8 xz = {{0}}, float ys = {{0.00390625}}, int8 yz = {{-128}}>
      {{ y = com.microsoft.QLinearSoftmax <axis = -1, opset = 13> (x, xs, xz, ys, yz) }}""")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(theirs.SerializeToString(), options)
    run, feed, real = quantir.compile(ours, threads=threads), {"x": x}, torch.from_numpy(x * np.float32(input_scale))
    reused = torch.empty_like(real)  # spares torch the page faults of a new result
    exact = (torch.softmax(real.double(), -1).numpy() * 256 - 128).clip(-128, 127)
    if np.abs(run(feed)[0] - exact).max() > 0.55:
        raise SystemExit("qsoftmax is outside its bound")
    return {
        "quantir": lambda: run(feed),
        "torch": lambda: torch.softmax(real, -1, out=reused),
        "ort": lambda: session.run(None, feed),
    }


def times(call: Callable[[], object]) -> list[float]:
    time.sleep(REST)  # until the threads of the library before have stopped spinning
    found, end = [], time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        call()
        found.append(time.perf_counter() - start)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--input-scale", type=float, default=0.05)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(f"G elements/s, median, {arguments.threads} threads\n{'':12} quantir   torch     ort  x torch   x ort")
    for shape in SHAPES:
        x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
        calls = contenders(x, arguments.input_scale, arguments.threads)
        rounds = [[times(call) for call in calls.values()] for _ in range(ROUNDS)]
        ours, float32, ort = (
            x.size / 1e9 / statistics.median(np.concatenate(own)) for own in zip(*rounds, strict=True)
        )
        print(f"{shape[0]:>5}x{shape[1]:<6}{ours:8.2f}{float32:8.2f}{ort:8.2f}{ours / float32:9.2f}{ours / ort:8.1f}")


if __name__ == "__main__":
    main()
