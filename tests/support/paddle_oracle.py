"""Real Paddle, as a script: it builds models in both formats, and runs them.

It runs in the environment that `make paddle` creates, on the newest Python for which Paddle is built.
"""

import json
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import static
from support import paddle_graphs

FORMATS = {"pir": paddle.pir_utils.IrGuard, "protobuf": paddle.pir_utils.OldIrGuard}


def build(folder):
    image = np.random.default_rng(0).normal(size=(2, 4, 7, 9)).astype("float32")
    for model in ("many_ops", "unsupported_ops"):
        for format, guard in FORMATS.items():
            with guard(), paddle.utils.unique_name.guard(), static.scope_guard(static.Scope()):
                program, startup, executor = static.Program(), static.Program(), static.Executor(paddle.CPUPlace())
                with static.program_guard(program, startup):
                    results = getattr(paddle_graphs, f"{format}_{model}")(x := static.data("x", [-1, 4, 7, 9]))
                executor.run(startup)
                prefix = Path(folder, model, format, "inference")
                static.save_inference_model(str(prefix), [x], list(results.values()), executor, program=program)
            np.savez(prefix.with_name("case.in.npz"), x=image)
            outputs = run(prefix.parent, {"x": image})
            np.savez(prefix.with_name("case.out.npz"), **dict(zip(results, outputs, strict=True)))


def run(folder, inputs, names=None):
    """The model's outputs, or the tensors `names`."""
    text = Path(folder, "inference.json")
    with FORMATS["pir" if text.exists() else "protobuf"](), static.scope_guard(static.Scope()):
        executor = static.Executor(paddle.CPUPlace())
        program, feeds, fetches = static.load_inference_model(str(Path(folder, "inference")), executor)
        assert sorted(feeds) == sorted(inputs)
        if names and text.exists():
            ops = json.loads(text.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
            numbers = [[op["O"]] if op["#"] == "p" else op["O"] for op in ops if op["#"] != "1.fetch"]
            loaded = [op for op in program.global_block().ops if op.name() != "pd_op.fetch"]
            values = {
                str(number["%"]): value
                for results, op in zip(numbers, loaded, strict=True)
                for number, value in zip(results, op.results(), strict=True)
            }
            names = [values[name] for name in names]
            for op in program.global_block().ops[len(loaded) :]:
                op.erase()
        return executor.run(program, feed=inputs, fetch_list=names or fetches)


def predict(folder, inputs):
    """The outputs from Paddle Inference, as a deployment runs a model."""
    program = next(path for path in Path(folder).iterdir() if path.suffix in (".json", ".pdmodel"))
    config = paddle.inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(inputs[name])
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def compare(jobs):
    """For each original, its pruned folder, and the tensors at the cut: the original's values, and the part's."""
    for original, pruned, inputs, outputs in json.loads(jobs):
        values = run(original, dict(np.load(Path(original, "case.in.npz"))), [*inputs, *outputs])
        fed = dict(zip(inputs, values, strict=False))
        results = {"original": values[len(inputs) :], "executor": run(pruned, fed), "predictor": predict(pruned, fed)}
        for name, arrays in results.items():
            np.savez(Path(pruned, f"{name}.npz"), *arrays)


if __name__ == "__main__":
    paddle.enable_static()
    paddle.seed(0)
    {"build": build, "compare": compare}[sys.argv[1]](sys.argv[2])
