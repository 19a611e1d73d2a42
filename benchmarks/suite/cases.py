"""The models, and the files that belong to one of them at one shape."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple


class Model(NamedTuple):
    title: str
    network: str
    """A key of `networks.NETWORKS`, or "paddle"."""
    weights: str
    """A Hugging Face repository, or a folder of the corpus."""
    data: str = "photos"
    size: int = 224
    """The side of a picture, or the tokens of a sentence."""
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    is_transformer: bool = False
    is_classifier: bool = True


_TEXT = {"data": "sentences", "size": 64, "is_transformer": True}
USUAL = {
    "resnet18": Model("ResNet-18", "resnet", "timm/resnet18.a1_in1k"),
    "resnet50": Model("ResNet-50", "resnet", "timm/resnet50.a1_in1k"),
    "mobilenetv2": Model("MobileNetV2", "mobilenetv2", "timm/mobilenetv2_100.ra_in1k"),
    "distilbert": Model(
        "DistilBERT", "distilbert", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", **_TEXT
    ),
    "vit_base": Model("ViT-B/16", "vit", "google/vit-base-patch16-224", mean=(0.5,), std=(0.5,), is_transformer=True),
}
UNTUNED = {
    "mobilenetv3": Model("MobileNetV3-L", "mobilenetv3", "timm/mobilenetv3_large_100.ra_in1k"),
    "minilm": Model("all-MiniLM-L6", "minilm", "sentence-transformers/all-MiniLM-L6-v2", is_classifier=False, **_TEXT),
    "text_detector": Model("PP-OCRv3 detector", "paddle", "paddle/ppocr_v3_det", "pages", 480, is_classifier=False),
}
MODELS = USUAL | UNTUNED


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    size: int
    folder: Path
    corpus: Path | None

    @property
    def model(self) -> Model:
        return MODELS[self.name]

    @property
    def title(self) -> str:
        unit = "tokens" if self.model.data == "sentences" else "px"
        size = f", {self.size} {unit}" * (self.size != self.model.size)
        return f"{self.model.title}{size}" + f", batch {self.batch}" * (self.batch != 1)

    def file(self, suffix: str) -> Path:
        size, batch = f"-{self.size}" * (self.size != self.model.size), f"-b{self.batch}" * (self.batch != 1)
        return self.folder / f"{self.name}{size}{batch}.{suffix}"

    def data_file(self, suffix: str) -> Path:
        """A file that all batch sizes share."""
        return replace(self, batch=1).file(suffix)

    def in_corpus(self, path: str) -> Path:
        if self.corpus is None:
            raise SystemExit("error: set QUANTIR_CORPUS to the corpus folder")
        return self.corpus / path

    def from_hub(self, file: str) -> str:
        from huggingface_hub import hf_hub_download

        return hf_hub_download(self.model.weights, file)
