"""`transformers`' own pretrained models, at full size. Select these with `-m hub`."""

import pytest
import torch
import transformers
from support.torch_models import assert_matches, census, simplified
from torch.export import Dim

import quantir

pytestmark = pytest.mark.hub


@pytest.mark.parametrize(("name", "attentions"), [("microsoft/resnet-50", 0), ("google/vit-base-patch16-224", 12)])
def test_image_classifier(name, attentions):
    torch.manual_seed(0)
    module = transformers.AutoModelForImageClassification.from_pretrained(name)
    model = simplified(quantir.from_torch(module, torch.randn(2, 3, 224, 224), ({0: Dim.DYNAMIC},)))
    assert census(model)["attention"] == attentions
    assert_matches(model, module, (torch.randn(1, 3, 224, 224),))


@pytest.mark.parametrize(
    ("kind", "name", "options", "attentions"),
    [
        ("AutoModelForSequenceClassification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", {}, 6),
        ("AutoModelForCausalLM", "openai-community/gpt2", {"use_cache": False}, 12),
    ],
)
def test_language_model(kind, name, options, attentions):
    torch.manual_seed(0)
    module = getattr(transformers, kind).from_pretrained(name, **options)
    example, inputs = (
        {"input_ids": torch.randint(1000, 9000, shape), "attention_mask": torch.ones(shape, dtype=torch.long)}
        for shape in ((2, 8), (3, 11))
    )
    inputs["attention_mask"][0, 7:] = 0
    model = simplified(quantir.from_torch(module, example, dict.fromkeys(example, (Dim.DYNAMIC, Dim.DYNAMIC))))
    assert census(model)["attention"] == attentions
    assert_matches(model, module, inputs)
