"""Each family of ATen ops against torch, before and after `simplify`."""

import pytest
import torch
from support.torch_models import Lambda, assert_matches, census, randomized, simplified
from torch import nn
from torch.nn import functional as F

import quantir
from quantir.frontends.torch import live

ROWS, COLUMNS = torch.tensor([[0], [-1]]), torch.tensor([2, 0, 3])


def arithmetic(x):
    whole, flag = (x * 5).long(), x > 0
    return [
        *(x + 1, 2 - x, torch.add(x, whole, alpha=3), x * flag, whole / 2, whole * 0.5, x**2, 2**x, x.abs() ** 0.3),
        *(whole // 3, whole % 3, torch.fmod(x, 0.3), torch.div(whole, 3, rounding_mode="trunc"), x // 0.3),
        *(torch.div(x, 0.3, rounding_mode="trunc"), x.reciprocal(), x.sign(), (x * 3).round(), x.floor(), x.trunc()),
        *(x.sin(), x.atan(), x.expm1(), x.exp().log1p(), x.abs().rsqrt(), x.erf(), whole.cos(), -x, x.lerp(-x, 0.2)),
        *(whole > 0.5, whole == 1, x <= whole, flag & (x < 1), flag | ~flag, flag ^ (x > 1), flag + flag, flag == 1),
        *(torch.logical_not(whole), torch.logical_and(whole, x), torch.where(flag, x, 0.0), x.masked_fill(flag, -9)),
        *(x.clamp(min=0.1), x.clamp(-x.abs() / 2, None), whole.clamp(-2, 2), x.clamp_max(0), torch.max(x, -x)),
        *(x.log().nan_to_num(1.0), (x / flag).nan_to_num(0, 2, -2), x.log().isnan(), (x / flag).isinf()),
        *(x.double(), x.to(torch.int8), whole.type_as(x)),
    ]


def activations(x, prelu):
    x = x * 3
    return [
        *(F.relu6(x), F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.hardswish(x), F.hardsigmoid(x)),
        *(F.leaky_relu(x, 0.2), F.elu(x, 0.5), F.selu(x), F.celu(x, 2.0), F.mish(x), F.softplus(x, 2.0), F.glu(x)),
        *(F.softplus(x, 1, 2), F.hardtanh(x), F.logsigmoid(x), F.threshold(x, 0.5, 7), F.hardshrink(x), prelu(x)),
        *(F.softshrink(x), F.softsign(x), F.softmax(x, 1), F.log_softmax(x, -1), F.normalize(x), x.tanh().sigmoid()),
    ]


def reductions(x):
    return [
        *(x.sum(), x.sum((1, 3), True), (x > 0).sum(-1), x.mean((2, 3)), x.prod(1), x.amax(1), x.amin((0, 1))),
        *(x.max(), *x.max(1), *x.min(-1, True), x.argmax(), x.argmin(2, True), (x > 1).any(1), (x > -2).all()),
        *(x.var(1), x.var((2, 3), unbiased=False, keepdim=True), x.std(), x.norm(dim=-1), x.norm(1, 1)),
        *(x.logsumexp(2), x.cumsum(1), *x.sort(1, True), x.argsort(), *x.topk(2), x.diff(dim=2, prepend=x[:, :, :1])),
    ]


def movement(x):
    return [
        *(x.flatten(1), x.view(-1, 8), x.unflatten(1, (2, 2)), x[:, None].squeeze(1), x.permute(3, 0, 2, 1), x.mT),
        *(x.transpose(0, 2), x[0, 0].T, x.movedim((0, 1), (3, 0)), x[:, :1].expand(-1, 3, -1, -1), x[..., 1::3]),
        *(x[:, -3:-1], x[:, 2:99], x[:, 3:1], x[:, -1], x.narrow(2, -2, 2), *x.chunk(3, 3), *x.split([1, 3], 1)),
        *(*x.unbind(0), torch.cat([x, x.long()], 2), torch.stack([x, -x], -1), x.repeat(2, 1, 1, 1, 2), x.flip(1, 3)),
        *(x.repeat_interleave(2, 1), x.roll((1, -2), (2, 3)), x.roll(3), x.tril(1), x.triu(), x.unfold(3, 3, 2)),
        *(F.pad(x, (1, -1, 0, 2), value=3), *(F.pad(x, (1, 2, 2, 1), m) for m in ("reflect", "replicate", "circular"))),
        *(F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2)),
        *torch.meshgrid(x[0, 0, 0], x[0, 0, :, 0], indexing="xy"),
    ]


def indexing(x):
    order = x.argsort(1)[:, :2]
    return [
        *(x[0, 0][torch.arange(3)[:, None], torch.arange(5)], x[0, 0][torch.arange(3), torch.arange(3)]),
        *(x[:, COLUMNS], x[:, :, ROWS, COLUMNS], x[:, ROWS, :, COLUMNS], x.index_select(3, COLUMNS)),
        *(x.gather(1, order), x.scatter(1, order, -x), x.scatter(1, order, 2.0), x.scatter_add(1, order, x)),
        *(F.one_hot(order, 5), F.embedding(order, x[0, 0]), x.index_put((ROWS, COLUMNS), x[0, 0], accumulate=True)),
        *(torch.arange(2, 9, 3), torch.arange(0, 1, 0.3), torch.linspace(0, 1, 4), torch.eye(2, 3), x.new_ones(3)),
        *(torch.full_like(x, 2), torch.zeros(2, dtype=torch.bool), torch.full((2,), 1.5)),
    ]


def mutation(x):
    y = x * 2
    early_view, copy, repacked = y[1], y.clone(), y.transpose(0, 1).reshape(-1)
    y[:, 0] = 1
    y[..., 1:3] += x[..., :2]
    y[:, :, ::2].sigmoid_()
    y.transpose(1, 2).chunk(2, 1)[1].mul_(3)
    y.view(-1)[5:9] = 0
    y[y > 2] = -1
    y[:, ROWS, :, COLUMNS] = x[:, 0, :, 0]
    repacked.neg_()
    y.contiguous().to(torch.float32).add_(1)
    y.double().add_(1)
    with torch.no_grad():
        copy[0].relu_()
    return y, early_view, copy, repacked


def spatial(x):
    return [
        *(F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x[0], 2, dilation=2), F.max_pool1d(x[0], 2)),
        *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, (3, 2), 2, 1, count_include_pad=False), F.avg_pool3d(x, 2)),
        *(F.avg_pool2d(x, (6, 8)), F.adaptive_avg_pool2d(x, (4, None)), F.adaptive_max_pool2d(x, 1)),
        *(F.interpolate(x, scale_factor=s, mode=m) for m in ("nearest", "nearest-exact", "bilinear") for s in (2, 1.7)),
        *(F.interpolate(x, size, mode="bicubic", align_corners=a) for a in (True, False) for size in ((1, 5), (9, 8))),
        *(F.interpolate(x[0], 5, mode="linear"), F.interpolate(x, (3, 4), mode="area")),
    ]


def products(x):
    heads = x.transpose(1, 2)
    return [
        *(x @ x.mT, x @ x[0, 0, 0], torch.baddbmm(x[0, 0, :, :1], x[0], x[1].mT, beta=2, alpha=3)),
        *(torch.einsum("bchw,bdhw->bcd", x, x), torch.outer(x[0, 0, 0], x[0, 0, 1])),
        F.scaled_dot_product_attention(x, x, x[..., :3], is_causal=True),
        F.scaled_dot_product_attention(x[0], x[1], x[1], x[0, 0, :, :6], scale=0.3),
        F.scaled_dot_product_attention(x[0, 0], x[0, 1], x[0, 2]),
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], x[:, :1, :, :1] > 0, enable_gqa=True),
        F.scaled_dot_product_attention(*[heads.unflatten(1, (2, 3))] * 3, heads[:, :3, :, :4][:, None]),
    ]


def layers():
    return [
        nn.Conv2d(4, 6, (2, 3), padding="same", dilation=(1, 2), groups=2),
        nn.Conv2d(4, 3, 3, 2, 1, padding_mode="reflect", bias=False),
        nn.Conv3d(2, 3, 2),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 1)),
        *(nn.BatchNorm2d(4), nn.BatchNorm2d(4, affine=False), nn.BatchNorm2d(4, track_running_stats=False)),
        *(nn.InstanceNorm2d(4, affine=True), nn.InstanceNorm2d(4, track_running_stats=True), nn.GroupNorm(2, 4)),
        *(nn.LayerNorm((6, 8)), nn.RMSNorm(8), nn.LocalResponseNorm(3), nn.Linear(8, 3), nn.Dropout2d()),
    ]


def recurrent():
    return [
        nn.LSTM(8, 3, 2, bidirectional=True, batch_first=True),
        *(nn.GRU(8, 3, bias=False), nn.RNN(8, 3, nonlinearity="relu")),
    ]


FAMILIES = {
    **{f.__name__: lambda f=f: Lambda(f) for f in (arithmetic, reductions, movement, indexing, mutation, spatial)},
    "products": lambda: Lambda(products),
    "activations": lambda: Lambda(activations, nn.PReLU(4)),
    "layers": lambda: Lambda(lambda x, *parts: [part(x) for part in parts], *layers()),
    "recurrent": lambda: Lambda(lambda x, *parts: [part(x[0, :2, :3]) for part in parts], *recurrent()),
    "cells": lambda: Lambda(lambda x, *parts: [part(x[0, 0]) for part in parts], nn.LSTMCell(8, 3), nn.GRUCell(8, 3)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_torch(family):
    module = randomized(FAMILIES[family]())
    inputs = (torch.randn(2, 4, 6, 8),)
    program = torch.export.export(module, inputs)
    assert live._decomposed(program) is program
    model = quantir.from_torch(program)
    assert_matches(model, module, inputs)
    assert_matches(simplified(model), module, inputs)


def test_op_outside_the_table_is_decomposed():
    module, inputs = (
        Lambda(lambda x: (torch.addcmul(x, x, x), x.hypot(x).shape[0] + F.unfold(x, 2))),
        (torch.randn(1, 2, 3, 3),),
    )
    model = quantir.from_torch(module, inputs)
    assert "opaque" not in census(model)
    assert_matches(model, module, inputs)
