"""Whole networks, in tiny random configurations, and the canonical form that `simplify` gives them."""

import numpy as np
import pytest
import torch
import transformers
from support.torch_models import Lambda, assert_matches, census, randomized, simplified
from torch import nn
from torch.export import Dim

import quantir

TEXT = {"vocab_size": 50, "max_position_embeddings": 256, "bos_token_id": 0, "eos_token_id": 0}
ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
SIZES = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}


def tokens(batch, length):
    mask = torch.arange(length) < torch.randint(1, length + 1, (batch, 1))
    return {"input_ids": torch.randint(50, (batch, length)), "attention_mask": mask.long()}


def distilbert(**options):
    config = transformers.DistilBertConfig(
        **TEXT, dim=16, n_layers=2, n_heads=2, hidden_dim=24, initializer_range=0.2, **options
    )
    return randomized(transformers.DistilBertForSequenceClassification(config))


def gpt2(**options):
    config = transformers.GPT2Config(
        **TEXT, n_embd=16, n_layer=1, n_head=2, use_cache=False, initializer_range=0.2, **options
    )
    return randomized(transformers.GPT2LMHeadModel(config))


def llama(**options):
    config = transformers.LlamaConfig(
        **TEXT, **ENCODER, num_key_value_heads=1, use_cache=False, initializer_range=0.2, **options
    )
    return randomized(transformers.LlamaForCausalLM(config))


@pytest.mark.parametrize(
    ("build", "implementation", "wanted"),
    [
        (distilbert, "sdpa", {"attention": 2, "matmul": 14, "gelu": 2, "transpose": 0, "gather_nd": 0, "broadcast": 0}),
        (gpt2, "eager", {"attention": 1, "matmul": 7, "gelu": 1, "transpose": 0}),
        (llama, "eager", {"attention": 1, "matmul": 8, "silu": 1}),
    ],
)
def test_language_model_with_dynamic_batch_and_length(build, implementation, wanted):
    module = build(attn_implementation=implementation)
    model = quantir.from_torch(module, tokens(2, 5), {"input_ids": SIZES, "attention_mask": SIZES})
    simple = simplified(model)
    assert {name: census(simple)[name] for name in wanted} == wanted
    for inputs in (tokens(1, 1), tokens(3, 9)):
        assert_matches(model, module, inputs)
        assert_matches(simple, module, inputs)


def vit():
    config = transformers.ViTConfig(**ENCODER, image_size=32, patch_size=8, initializer_range=0.2)
    return transformers.ViTForImageClassification(config)


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    return transformers.ResNetForImageClassification(config)


@pytest.mark.parametrize(
    ("build", "wanted"),
    [(vit, {"attention": 1, "matmul": 7, "transpose": 1}), (resnet, {"conv": 9, "add": 2, "mul": 0})],
)
def test_vision_model_with_dynamic_batch(build, wanted):
    module = randomized(build())
    model = simplified(quantir.from_torch(module, (torch.randn(2, 3, 32, 32),), ({0: Dim.DYNAMIC},)))
    assert {name: census(model)[name] for name in wanted} == wanted
    assert_matches(model, module, (torch.randn(3, 3, 32, 32),))


def test_unet_with_dynamic_image_size():
    def unet(x, down, up, head):
        low = down(nn.functional.max_pool2d(x, 2))
        low = low * nn.functional.hardsigmoid(low.mean((2, 3), keepdim=True))
        return head(torch.cat([up(low), nn.functional.interpolate(low, scale_factor=2.0, mode="bilinear")], 1))

    down = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Hardswish(inplace=True))
    up = nn.Sequential(nn.ConvTranspose2d(4, 2, 2, 2), nn.BatchNorm2d(2), nn.SiLU())
    module = randomized(Lambda(unet, down, up, nn.Conv2d(6, 1, 1)))
    model = simplified(quantir.from_torch(module, torch.randn(1, 3, 8, 12), ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)))
    assert census(model)["adaptive_pool"] == 1 and not census(model)["batch_norm"]
    assert_matches(model, module, (torch.randn(1, 3, 15, 6),))


@pytest.mark.parametrize("batch", [1, 3])
def test_torchs_own_transformer_layers_lose_their_views(batch):
    def encode(x, layer, attention):
        x = layer(x, src_key_padding_mask=x[..., 0] > 1)
        return attention(x, x, x, attn_mask=torch.ones(5, 5, dtype=torch.bool).triu(1))[0]

    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
    module, inputs = (
        randomized(Lambda(encode, layer, nn.MultiheadAttention(8, 2, batch_first=True))),
        (torch.randn(batch, 5, 8),),
    )
    with torch.no_grad():
        model = simplified(quantir.from_torch(module.requires_grad_(False), inputs))
    assert [census(model)[name] for name in ("attention", "matmul", "transpose", "slice")] == [2, 10, 0, 1]
    assert_matches(model, module, inputs)


def sqnr(module, run, inputs):
    with torch.no_grad():
        expected = module(**inputs).logits.numpy()
    (found,) = run({name: x.numpy() for name, x in inputs.items()})
    return 10 * np.log10(np.square(expected).sum() / np.square(found - expected).sum())


def test_quantized_once_runs_at_any_batch():
    module = randomized(resnet())
    model = quantir.from_torch(module, torch.randn(2, 3, 32, 32), ({0: Dim.DYNAMIC},))
    int8 = quantir.quantize(model, torch.randn(32, 3, 32, 32).numpy(), "fast")
    assert census(int8)["quant.qconv"] == 9
    for batch in (1, 3, 16):
        assert sqnr(module, quantir.compile(int8, "reference"), {"pixel_values": torch.randn(batch, 3, 32, 32)}) > 25


def test_calibrated_on_mixed_lengths_runs_at_any_length():
    module = distilbert()
    model = quantir.from_torch(module, tokens(2, 5), {"input_ids": SIZES, "attention_mask": SIZES})
    int8 = quantir.quantize(model, (tokens(8, length) for length in (5, 40)), "fast")
    assert census(int8)["quant.qmatmul"] >= 12
    for length in (7, 64, 200):
        assert sqnr(module, quantir.compile(int8, "reference"), tokens(4, length)) > 20
