"""`from_torch` and `.pt2` files as users meet them: names, modes, and what must be refused."""

import json
import subprocess
import sys
import zipfile

import pytest
import torch
from support.torch_models import Lambda, assert_matches, census, randomized
from torch import nn
from torch.export import Dim

import quantir
from quantir.dialects import graph
from quantir.dialects.names import names_of
from quantir.dialects.tensors import info


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout())
        self.relu, self.head = nn.ReLU(inplace=True), nn.Linear(4, 2)
        self.register_buffer("gain", torch.tensor([0.5, 3]).bfloat16(), persistent=False)
        self.table = torch.arange(12.0).reshape(3, 4).T[1:3]

    def forward(self, image):
        pooled = self.relu(self.stem(image)).mean((2, 3))
        return self.relu(self.head(pooled) * self.gain.float()) @ self.table


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, path = randomized(Net()), tmp_path_factory.mktemp("pt2") / "my modèle.pt2"
    program = torch.export.export(module, (torch.randn(2, 3, 5, 5),), dynamic_shapes=({0: Dim("n")},))
    with pytest.warns(UserWarning, match="complete tensor"):
        torch.export.save(program, path)
    return module, program, path


def edited(path, folder, suffix, edit):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(folder / "edited.pt2", "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, edit(source.read(name)) if name.endswith(suffix) else source.read(name))
    return folder / "edited.pt2"


def test_file_runs_at_any_batch(saved, backend):
    module, _, path = saved
    for batch in (1, 3):
        assert_matches(quantir.load(path), module, (torch.randn(batch, 3, 5, 5),), backend)


def test_shapes_fix_a_files_batch(saved):
    assert info(graph.main(quantir.load(saved[2], shapes={"image": (7, 3, 5, 5)})).args[0]).shape == (7, 3, 5, 5)


@pytest.mark.filterwarnings("ignore")
def test_program_decomposed_to_core_aten(saved):
    module, program, _ = saved
    assert_matches(quantir.from_torch(program.run_decompositions()), module, (torch.randn(3, 3, 5, 5),))


def test_tensors_have_module_paths_and_parameter_names(saved):
    ops = list(graph.main(quantir.load(saved[2])).body.block.ops)[:-1]
    names = {name: op.name for op in ops for name in names_of(op.result)}
    wanted = {"stem.0": "nn.conv", "stem.1": "nn.batch_norm", "stem": "nn.batch_norm", "head": "nn.matmul"}
    wanted |= {"relu": "nn.relu", "relu@1": "nn.relu", "stem.0.weight": "nn.constant", "/mean": "nn.reduce"}
    assert wanted.items() <= names.items()


def test_reading_a_file_needs_neither_torch_nor_its_pickles(saved, tmp_path):
    path = edited(saved[2], tmp_path, ".pt", lambda _: b"not a pickle")
    code = "import sys, quantir; quantir.load(sys.argv[1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_module_is_traced_in_eval_mode_and_left_as_it_was():
    module, inputs = Net(), (torch.randn(2, 3, 5, 5),)
    module.head.eval()
    model = quantir.from_torch(module, inputs)
    assert module.stem[1].training and not module.head.training and module.stem[1].num_batches_tracked == 0
    before = quantir.compile(model, backend="reference")(inputs[0].numpy())[0]
    assert_matches(model, module.eval(), inputs)
    module.head.weight.data.zero_()
    assert (quantir.compile(model, backend="reference")(inputs[0].numpy())[0] == before).all()


@pytest.mark.parametrize(
    ("suffix", "edit", "message"),
    [
        ("weights_config.json", lambda text: text.replace(b'"use_pickle": false', b'"use_pickle": true'), "is pickled"),
        ("weight_0", lambda data: data[:-4], "'stem.0.weight' lies outside its data"),
        ("weights_config.json", lambda text: text.replace(b"weight_0", b"../../../outside"), "it lacks"),
        ("model.json", lambda text: text[:-9], "no valid .pt2"),
        ("model.json", lambda text: text.replace(b'"major": 8', b'"major": 9'), "version 9"),
        ("model.json", lambda text: text.replace(b"Symbol(", b"print('x').y("), "no valid .pt2"),
        ("model.json", lambda text: json.dumps({**json.loads(text), "graph_module": []}).encode(), "no valid .pt2"),
        ("byteorder", lambda _: b"big", "big-endian"),
        ("weight_0", lambda _: bytes(10**7), "unpacks to over"),
    ],
)
def test_bad_file_gives_one_error(saved, tmp_path, suffix, edit, message):
    with pytest.raises(quantir.QuantirError, match=f"edited.pt2: .*{message}"):
        quantir.load(edited(saved[2], tmp_path, suffix, edit))


def test_other_files_are_refused(saved, tmp_path):
    (tmp_path / "cut.pt2").write_bytes(saved[2].read_bytes()[:999])
    torch.save(saved[0].state_dict(), tmp_path / "state.pt2")
    for name, message in (("cut.pt2", "no valid .pt2"), ("state.pt2", "without unpickling")):
        with pytest.raises(quantir.QuantirError, match=message):
            quantir.load(tmp_path / name)


def test_untraceable_and_stateful_modules_are_refused():
    with pytest.raises(quantir.QuantirError, match="cannot trace"):
        quantir.from_torch(Lambda(lambda x: x if x.sum() > 0 else -x), torch.ones(2))
    with pytest.raises(quantir.QuantirError, match=r"changes its own tensor 'layers.0.running_mean'"):
        quantir.from_torch(Lambda(lambda x, norm: norm.running_mean.add_(x), nn.BatchNorm1d(2)), torch.ones(2))
    with pytest.raises(quantir.QuantirError, match=r"tensor 'layers.0.weight' is not supported: its element type"):
        quantir.from_torch(Lambda(lambda x, fc: x + fc.weight.real, nn.Linear(2, 2, dtype=torch.cfloat)), torch.ones(2))
    with pytest.raises(quantir.QuantirError, match="not dict"):
        quantir.from_torch({}, ())


def test_what_is_not_supported_becomes_opaque(tmp_path):
    def write_diagonal(x):
        y = x + 1
        y.diagonal().zero_()
        return y

    for function in (write_diagonal, lambda x: x[x > 0] + 1):
        torch.export.save(torch.export.export(Lambda(function), (torch.ones(2, 2),)), tmp_path / "model.pt2")
        model = quantir.load(tmp_path / "model.pt2")
        assert census(model)["opaque"]
        with pytest.raises(quantir.QuantirError, match="aten"):
            quantir.compile(model)
