"""Relax modules, against TVM's own results and against torch."""

import numpy as np
import pytest
import torch
import tvm
from support.relay import assert_matches, normal, run
from tvm import relax
from tvm.relax import op as R
from tvm.relax.frontend.torch import from_exported_program

import quantir
from quantir.dialects import graph, nn
from quantir.dialects.names import input_names

X, G = normal(2, 4, 5, 6), relax.const(normal(4))
INDICES = relax.const(np.int64([[1, 3], [0, 2]]), "int64")

CASES = {
    "round": lambda x: R.round(R.round(x * relax.const(4.0)) / relax.const(2.0)),
    "activations": lambda x: R.nn.selu(x) + R.nn.silu(x) + R.nn.softplus(x, 2.0, 1.0) + R.nn.prelu(x, G),
    "ceil pool": lambda x: R.nn.max_pool2d(x, 2, 2, 1, ceil_mode=True),
    "avg pool": lambda x: R.nn.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=True, layout="NHWC"),
    "pad": lambda x: R.nn.pad(
        R.nn.pad(x, [0, 0, 0, 0, 1, 2, 0, 1], "replicate"), [0, 1, 0, 0, 0, 0, 2, 0], pad_value=3
    ),
    "nearest": lambda x: R.image.resize2d(x, (8, 3), method="nearest_neighbor"),
    "nearest ties": lambda x: R.image.resize2d(x, (2, 4), None, "NCHW", "nearest_neighbor", "asymmetric"),
    "cubic": lambda x: R.image.resize2d(x, (8, 9), method="cubic"),
    "layer norm": lambda x: R.nn.layer_norm(x, G, G, [1]),
    "rms norm": lambda x: R.nn.rms_norm(x, relax.const(normal(6))),
    "group norm": lambda x: R.nn.group_norm(x, G, G, 2, 1, [2, 3]),
    "instance norm": lambda x: R.nn.instance_norm(x, G, G, 1, [2, 3]),
    "attention": lambda x: R.nn.attention(x, x, x, causal_mask="TopLeft"),
    "statistics": lambda x: R.std(x, [1], True) + R.variance(x),
    "indexing": lambda x: R.gather_nd(x, INDICES) + R.index_tensor(x, [relax.const(np.int64([1, 0]))] * 2),
    "sorting": lambda x: R.topk(R.sort(x, 1, True), 2, largest=False)[0],
    "movement": lambda x: R.tile(R.repeat(R.flip(x, 2), 2, 3), [1, 2]),
    "split": lambda x: R.triu(R.split(x, [1, 3], 1)[1], 1),
    "einsum": lambda x: R.einsum([x, x], "abik,abjk->aij"),
    "quantize": lambda x: R.dequantize(
        R.quantize(x, relax.const(np.float32([0.1, 0.2])), zeros := relax.const(np.int8([1, -3])), 0),
        relax.const(np.float32([0.5, 0.25])),
        zeros,
        0,
    ),
}


def module_of(build):
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType(X.shape, "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(build(x))
    return builder.get()


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    irmodule = module_of(CASES[name])
    compiled = tvm.compile(irmodule, "llvm")
    expected = relax.VirtualMachine(compiled, tvm.cpu())["main"](tvm.runtime.tensor(X)).numpy()
    assert_matches(run(quantir.from_relax(irmodule), X)[0], expected)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = torch.nn.Conv2d(4, 6, 2), torch.nn.BatchNorm2d(6), torch.nn.Hardswish(), torch.nn.MaxPool2d(2)
        self.stem = torch.nn.Sequential(*layers, torch.nn.Flatten(2))
        self.encoder = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, activation="gelu")

    def forward(self, x):
        return self.encoder(self.stem(x)).mean(1).softmax(-1)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = Network().eval()
    program = torch.export.export(network, (torch.from_numpy(X),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    return network, from_exported_program(program, keep_params_as_input=True)


@pytest.mark.parametrize("form", ["attached", "detached", "fused"])
def test_a_torch_network_with_a_dynamic_batch(network, form):
    network, irmodule = network
    params = None
    if form != "attached":
        irmodule, params = relax.frontend.detach_params(irmodule)
    if form == "fused":
        pattern = relax.dpl.is_op("relax.add")(relax.dpl.wildcard(), relax.dpl.wildcard())
        irmodule = relax.transform.FuseOpsByPattern([("sum", pattern)])(irmodule)
    module = quantir.from_relax(irmodule, params)
    assert input_names(graph.main(module)) == ["x"]
    for x in (X, normal(3, 4, 5, 6)):
        assert_matches(run(module, x)[0], network(torch.from_numpy(x)).detach().numpy())


def test_an_unknown_op_is_opaque():
    module = quantir.from_relax(module_of(lambda x: R.abs(R.cumprod(x, 0))))
    assert [op.op for op in module.walk() if isinstance(op, nn.OpaqueOp)] == ["cumprod"]


def test_mistakes(network):
    with pytest.raises(quantir.QuantirError, match=r"expected a tvm\.IRModule, but got str"):
        quantir.from_relax("model.json")
    with pytest.raises(quantir.QuantirError, match="has 16 parameters, but 1 arrays were given"):
        quantir.from_relax(network[1], [X])
