"""How each contender quantizes and runs a model. Heavy imports happen in `import_libraries`, outside the timing."""

import importlib
import pkgutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np

import quantir
from quantir.tools.main import WithoutTorch

from . import sources
from .cases import Case
from .samples import Arrays

type Run = Callable[[Arrays], np.ndarray]

PEERS = ("ort-static", "openvino", "ort-dynamic", "ort-percentile")
REFERENCE = "ort-float"


@dataclass(frozen=True)
class Contender:
    name: str
    SUFFIX: ClassVar[str]
    LIBRARIES: ClassVar[tuple[str, ...]]

    @property
    def is_float(self) -> bool:
        return self.name.endswith("-float")

    def file(self, case: Case) -> Path:
        return case.file("onnx" if self.is_float else f"{self.name}.{self.SUFFIX}")

    def import_libraries(self, to_quantize: bool) -> None:
        """The first library runs models; the others are needed only to quantize."""
        # TVM and NNCF import torch if they find it, which would count toward their memory.
        if getattr(self, "source", None) != "torch":
            sys.meta_path.insert(0, WithoutTorch())
        for library in self.LIBRARIES[: None if to_quantize else 1]:
            importlib.import_module(library)

    def quantize(self, case: Case, batches: list[Arrays]) -> None:
        raise NotImplementedError

    def load(self, case: Case) -> Callable[[int], Run]:
        """Read the model. What this returns compiles it for a number of threads."""
        raise NotImplementedError


class OnnxRuntime(Contender):
    """Static is QDQ with weights by channel, uint8 activations, and min-max or percentile ranges."""

    SUFFIX = "onnx"
    LIBRARIES = ("onnxruntime", "onnxruntime.quantization")

    def quantize(self, case: Case, batches: list[Arrays]) -> None:
        from onnxruntime import quantization as ort

        with tempfile.TemporaryDirectory(dir=case.folder) as folder:
            prepared, result, remaining = Path(folder, "prepared.onnx"), Path(folder, "int8.onnx"), iter(batches)
            ort.quant_pre_process(case.file("onnx"), prepared, skip_symbolic_shape=True)
            if self.name == "ort-dynamic":
                ort.quantize_dynamic(prepared, result, per_channel=True)
            else:
                method = ort.CalibrationMethod["Percentile" if self.name == "ort-percentile" else "MinMax"]
                settings = {"per_channel": True, "activation_type": ort.QuantType.QUInt8, "calibrate_method": method}
                ort.quantize_static(
                    prepared, result, SimpleNamespace(get_next=lambda: next(remaining, None)), **settings
                )
            result.replace(self.file(case))

    def load(self, case: Case) -> Callable[[int], Run]:
        import onnxruntime

        def compile(threads: int) -> Run:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 3
            session = onnxruntime.InferenceSession(self.file(case), options)
            return lambda inputs: session.run(None, inputs)[0]

        return compile


class OpenVino(Contender):
    SUFFIX = "xml"
    LIBRARIES = ("openvino", "nncf", "nncf.openvino.quantization.quantize_model")

    def quantize(self, case: Case, batches: list[Arrays]) -> None:
        import nncf
        import openvino

        kind = nncf.ModelType.TRANSFORMER if case.model.is_transformer else None
        model = openvino.Core().read_model(case.file("onnx"))
        quantized = nncf.quantize(model, nncf.Dataset(batches), subset_size=len(batches), model_type=kind)
        openvino.save_model(quantized, self.file(case), compress_to_fp16=False)

    def load(self, case: Case) -> Callable[[int], Run]:
        import openvino

        def compile(threads: int) -> Run:
            settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
            request = openvino.Core().compile_model(self.file(case), "CPU", settings).create_infer_request()
            return lambda inputs: request.infer(inputs, share_inputs=True)[0]

        return compile


@dataclass(frozen=True)
class Quantir(Contender):
    preset: str = "default"
    source: str = "onnx"
    SUFFIX = "mlir"
    LIBRARIES = ("tvm.relax", "onnx", "scipy.linalg", "scipy.special")

    def import_libraries(self, to_quantize: bool) -> None:
        super().import_libraries(to_quantize)
        for package in ("quantir.passes", "quantir.backends.native"):
            for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
                importlib.import_module(module.name)

    def quantize(self, case: Case, batches: list[Arrays]) -> None:
        quantir.save(quantir.quantize(sources.load(case, self.source), batches, self.preset), self.file(case))

    def load(self, case: Case) -> Callable[[int], Run]:
        module = quantir.load(self.file(case))

        def compile(threads: int) -> Run:
            run = quantir.compile(module, threads=threads)
            return lambda inputs: run(inputs)[0]

        return compile


def peer(name: str) -> Contender:
    return OpenVino(name) if name == "openvino" else OnnxRuntime(name)


def ours(preset: str, source: str = "onnx") -> Contender:
    return Quantir(f"quantir-{preset}" + f"-{source}" * (source != "onnx"), preset, source)
