"""The float models. The peers read ONNX; quantir reads that too, or the same model from another frontend."""

import warnings
from pathlib import Path
from typing import Any

import quantir
from quantir.backends.files import replacing

from .cases import Case
from .samples import read_batches

SOURCES = ("onnx", "relay", "torch")


def write_onnx(case: Case) -> None:
    if case.model.network == "paddle":
        shapes = {name: array.shape for name, array in read_batches(case, "calib")[0].items()}
        quantir.export(quantir.load(case.in_corpus(case.model.weights), shapes=shapes), case.file("onnx"), to="onnx")
        return
    import torch

    network, inputs = _torch_network(case)
    with replacing(case.file("onnx")) as scratch, warnings.catch_warnings(action="ignore"):
        names = {"input_names": list(inputs), "output_names": ["logits"]}
        torch.onnx.export(network, tuple(inputs.values()), scratch, opset_version=17, dynamo=False, **names)


def load(case: Case, source: str) -> Any:
    if source == "torch":
        network, inputs = _torch_network(case)
        return quantir.from_torch(network, tuple(inputs.values()))
    if source == "relay":
        text = Path(__file__).parent.with_name("models") / case.file("relay").name
        return quantir.load(text, case.from_hub("model.safetensors"))
    return quantir.load(case.file("onnx"))


def _torch_network(case: Case) -> tuple[Any, dict[str, Any]]:
    import torch
    from safetensors.torch import load_file

    from .networks import NETWORKS

    network = NETWORKS[case.model.network](load_file(case.from_hub("model.safetensors"))).eval()
    return network, {name: torch.tensor(array) for name, array in read_batches(case, "calib")[0].items()}
