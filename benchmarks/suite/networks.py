"""The networks in plain torch. Each reads its structure from the tensor names of its checkpoint."""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Checkpoint(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.paths = set[str]()
        for key, tensor in weights.items():
            *parents, leaf = key.split(".")
            holder: nn.Module = self
            for depth, name in enumerate(parents, 1):
                if (path := ".".join(parents[:depth])) not in self.paths:
                    self.paths.add(path)
                    holder.add_module(name, nn.Module())
                holder = holder.get_submodule(name)
            holder.register_parameter(leaf, nn.Parameter(tensor, requires_grad=False))

    def numbered(self, prefix: str, first: int = 0) -> Iterator[str]:
        return itertools.takewhile(self.paths.__contains__, (f"{prefix}{number}" for number in itertools.count(first)))

    def affine(self, path: str) -> tuple[Tensor, Tensor | None]:
        return self.get_parameter(f"{path}.weight"), getattr(self.get_submodule(path), "bias", None)

    def linear(self, x: Tensor, path: str) -> Tensor:
        return F.linear(x, *self.affine(path))

    def conv(self, x: Tensor, path: str, norm: str | None = None, stride: int = 1) -> Tensor:
        weight, bias = self.affine(path)
        outputs, inputs, kernel, _ = map(int, weight.shape)
        x = F.conv2d(x, weight, bias, stride, kernel // 2, groups=outputs if inputs == 1 else 1)
        if norm is None:
            return x
        moments = (self.get_parameter(f"{norm}.running_{moment}") for moment in ("mean", "var"))
        return F.batch_norm(x, *moments, *self.affine(norm))


class ResNet(Checkpoint):
    def forward(self, data: Tensor) -> Tensor:
        x = F.max_pool2d(self.conv(data, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage in self.numbered("layer", 1):
            for block in self.numbered(f"{stage}."):
                x = self.residual(x, block, 2 if block.endswith(".0") and stage != "layer1" else 1)
        return self.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), "fc")

    def residual(self, x: Tensor, block: str, stride: int) -> Tensor:
        y, convs = x, list(self.numbered(f"{block}.conv", 1))
        for path in convs:
            y = self.conv(y, path, path.replace("conv", "bn"), stride if path == convs[-2] else 1)
            y = y if path == convs[-1] else y.relu()
        if f"{block}.downsample" in self.paths:
            x = self.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return (x + y).relu()


class MobileNetV2(Checkpoint):
    HALVING_STAGES = (1, 2, 3, 5)

    def activation(self, stage: int) -> Callable[[Tensor], Tensor]:
        return F.relu6

    def features(self, data: Tensor) -> Tensor:
        x = self.activation(-1)(self.conv(data, "conv_stem", "bn1", 2))
        for number, stage in enumerate(self.numbered("blocks.")):
            for block in self.numbered(f"{stage}."):
                stride = 2 if block.endswith(".0") and number in self.HALVING_STAGES else 1
                y = self.inverted(x, block, stride, self.activation(number))
                x = x + y if y.shape == x.shape else y
        return x

    def inverted(self, x: Tensor, block: str, stride: int, activation: Callable[[Tensor], Tensor]) -> Tensor:
        if f"{block}.conv" in self.paths:
            return activation(self.conv(x, f"{block}.conv", f"{block}.bn1"))
        norms, last = self.numbered(f"{block}.bn", 1), f"{block}.conv_pw"
        if f"{block}.conv_pwl" in self.paths:
            x, last = activation(self.conv(x, last, next(norms))), f"{block}.conv_pwl"
        x = activation(self.conv(x, f"{block}.conv_dw", next(norms), stride))
        if f"{block}.se" in self.paths:
            squeezed = self.conv(x.mean((2, 3), keepdim=True), f"{block}.se.conv_reduce").relu()
            x = x * F.hardsigmoid(self.conv(squeezed, f"{block}.se.conv_expand"))
        return self.conv(x, last, next(norms))

    def forward(self, data: Tensor) -> Tensor:
        x = F.relu6(self.conv(self.features(data), "conv_head", "bn2"))
        return self.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), "classifier")


class MobileNetV3(MobileNetV2):
    def activation(self, stage: int) -> Callable[[Tensor], Tensor]:
        return F.relu if 0 <= stage <= 2 else F.hardswish

    def forward(self, data: Tensor) -> Tensor:
        x = F.hardswish(self.conv(F.adaptive_avg_pool2d(self.features(data), 1), "conv_head"))
        return self.linear(x.flatten(1), "classifier")


class Transformer(Checkpoint):
    HEADS = 12

    def norm(self, x: Tensor, path: str) -> Tensor:
        return F.layer_norm(x, [int(x.shape[-1])], *self.affine(path), eps=1e-12)

    def attend(self, x: Tensor, paths: list[str], output: str, mask: Tensor | None = None) -> Tensor:
        batch, tokens, width = map(int, x.shape)
        query, key, value = (self.linear(x, path).view(batch, tokens, self.HEADS, -1).transpose(1, 2) for path in paths)
        scores = query @ key.transpose(2, 3) * (width // self.HEADS) ** -0.5
        if mask is not None:
            scores = scores + (1 - mask.float()).view(batch, 1, 1, tokens) * torch.finfo().min
        return self.linear((scores.softmax(-1) @ value).transpose(1, 2).reshape(batch, tokens, width), output)

    def feed_forward(self, x: Tensor, first: str, second: str) -> Tensor:
        return self.linear(F.gelu(self.linear(x, first)), second)

    def embed(self, ids: Tensor, path: str) -> Tensor:
        x = F.embedding(ids, self.get_parameter(f"{path}.word_embeddings.weight"))
        if f"{path}.token_type_embeddings" in self.paths:
            x = x + self.get_parameter(f"{path}.token_type_embeddings.weight")[0]
        positions = self.get_parameter(f"{path}.position_embeddings.weight")[: int(ids.shape[1])]
        return self.norm(x + positions, f"{path}.LayerNorm")


class ViT(Transformer):
    def forward(self, data: Tensor) -> Tensor:
        patches = F.conv2d(data, *self.affine("vit.embeddings.patch_embeddings.projection"), stride=16)
        batch, width, side, _ = map(int, patches.shape)
        first = self.get_parameter("vit.embeddings.cls_token").repeat(batch, 1, 1)
        x = torch.cat([first, patches.view(batch, width, -1).transpose(1, 2)], 1) + self.positions(side)
        for at in self.numbered("vit.encoder.layer."):
            paths = [f"{at}.attention.attention.{role}" for role in ("query", "key", "value")]
            x = x + self.attend(self.norm(x, f"{at}.layernorm_before"), paths, f"{at}.attention.output.dense")
            normed = self.norm(x, f"{at}.layernorm_after")
            x = x + self.feed_forward(normed, f"{at}.intermediate.dense", f"{at}.output.dense")
        return self.linear(self.norm(x, "vit.layernorm")[:, 0], "classifier")

    def positions(self, side: int) -> Tensor:
        """For another picture size, each patch takes the nearest trained position."""
        table = self.get_parameter("vit.embeddings.position_embeddings")
        nearest = [index * 14 // side for index in range(side)]
        return table if side == 14 else table[:, [0, *(1 + 14 * row + column for row in nearest for column in nearest)]]


class DistilBert(Transformer):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        x = self.embed(input_ids, "distilbert.embeddings")
        for at in self.numbered("distilbert.transformer.layer."):
            paths = [f"{at}.attention.{role}_lin" for role in "qkv"]
            x = self.norm(x + self.attend(x, paths, f"{at}.attention.out_lin", attention_mask), f"{at}.sa_layer_norm")
            x = self.norm(x + self.feed_forward(x, f"{at}.ffn.lin1", f"{at}.ffn.lin2"), f"{at}.output_layer_norm")
        return self.linear(self.linear(x[:, 0], "pre_classifier").relu(), "classifier")


class MiniLM(Transformer):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """A sentence's embedding: the mean over its tokens."""
        x = self.embed(input_ids, "embeddings")
        for at in self.numbered("encoder.layer."):
            paths = [f"{at}.attention.self.{role}" for role in ("query", "key", "value")]
            attended = self.attend(x, paths, f"{at}.attention.output.dense", attention_mask)
            x = self.norm(x + attended, f"{at}.attention.output.LayerNorm")
            hidden = self.feed_forward(x, f"{at}.intermediate.dense", f"{at}.output.dense")
            x = self.norm(x + hidden, f"{at}.output.LayerNorm")
        weights = attention_mask.float().unsqueeze(-1)
        return (x * weights).sum(1) / weights.sum(1)


NETWORKS: dict[str, type[Checkpoint]] = {
    "resnet": ResNet,
    "mobilenetv2": MobileNetV2,
    "mobilenetv3": MobileNetV3,
    "vit": ViT,
    "distilbert": DistilBert,
    "minilm": MiniLM,
}
