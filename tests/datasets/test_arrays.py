import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.signatures import signature

from quantir import QuantirError
from quantir.dialects import graph
from quantir.dialects.text import parse_text
from quantir.frontends.data import batches

X = np.arange(40, dtype="float32").reshape(10, 4)


def real(data, name="x"):
    return np.concatenate([batch.arrays[name][: batch.real] for batch in data])


@given(st.lists(st.integers(0, 7), min_size=1).filter(any), st.integers(1, 6))
def test_any_chunks_give_every_sample_once_in_order(sizes, size):
    samples = np.arange(sum(sizes) * 2, dtype="float32").reshape(-1, 2)
    found = list(batches(iter(np.split(samples, np.cumsum(sizes)[:-1])), signature(x=(size, 2))))
    assert {batch.arrays["x"].shape for batch in found} == {(size, 2)}
    assert all(batch.real == size for batch in found[:-1])
    np.testing.assert_array_equal(real(found), samples)


def test_a_short_batch_repeats_its_samples():
    *_, last = batches(X, signature(x=(8, 4)))
    assert (last.real, last.size) == (2, 8)
    np.testing.assert_array_equal(last.arrays["x"], X[[8, 9] * 4])


def write_folder(path):
    for index, sample in enumerate(X):
        np.save(path / f"sample {index * 5}.npy", sample)
    (path / "notes.txt").write_text("stray")
    (path / "._sample 0.npy").write_text("stray")
    return path


FORMS = {
    "npy": lambda path: np.save(path / "é.npy", X) or path / "é.npy",
    "by columns": lambda path: np.save(path / "x.npy", np.asfortranarray(X)) or str(path / "x.npy"),
    "big-endian": lambda path: np.save(path / "x.npy", X.astype(">f8")) or path / "x.npy",
    "npz with labels": lambda path: np.savez(path / "x.npz", x=X, y=np.array([None])) or path / "x.npz",
    "compressed, unnamed": lambda path: np.savez_compressed(path / "x.npz", X) or path / "x.npz",
    "folder": write_folder,
    "float64": lambda _: {"x": X.astype("float64")},
    "integers": lambda _: X.astype("int64"),
    "single samples": lambda _: list(X),
    "batches of one": lambda _: X[:, None],
    "stack of batches": lambda _: X.reshape(2, 5, 4),
    "labelled": lambda _: [(X[:3], np.zeros(3)), ({"x": X[3:]}, np.zeros(7))],
    "nested lists": lambda _: {"x": X.tolist()},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [1, 4, "n"])
def test_every_form_gives_the_same_samples(form, size, tmp_path):
    data = batches(FORMS[form](tmp_path), signature(x=(size, 4)))
    assert data.total == 10
    for _ in range(2):
        np.testing.assert_array_equal(real(data), X, strict=True)


def test_a_data_loader_with_and_without_labels():
    torch = pytest.importorskip("torch")
    samples = torch.tensor(X, requires_grad=True)
    for dataset in (samples, torch.utils.data.TensorDataset(samples, torch.arange(10)), [{"x": x} for x in samples]):
        data = batches(torch.utils.data.DataLoader(dataset, batch_size=3), signature(x=(4, 4)))
        assert data.total == 10
        np.testing.assert_array_equal(real(data), X)


def test_a_generator_may_reuse_its_buffer():
    def refill(buffer):
        for buffer[:] in X:
            yield buffer

    np.testing.assert_array_equal(real(list(batches(refill(np.empty(4, "float32")), signature(x=(4, 4))))), X)


def test_mixed_lengths_stay_apart():
    data = [{"ids": np.ones(n, int), "mask": np.ones(n)} for n in (3, 3, 3, 5)]
    found = batches(data, signature(ids=("b", "n", np.int32), mask=("b", "n")), batch_size=2)
    assert [batch.arrays["ids"].shape for batch in found] == [(2, 3), (1, 3), (1, 5)]


def test_inputs_without_a_batch_axis_are_shared_or_given_for_each_call():
    function = signature(x=(5, 4), w=(4, 2), t=(), state=(2, 3))
    data = {"x": X, "w": np.ones((4, 2)), "t": [7, 8], "state": np.arange(12).reshape(2, 2, 3)}
    first, second = (batch.arrays for batch in batches(data, function))
    assert (first["t"].shape, first["t"], second["t"]) == ((), 7, 8)
    assert (second["w"].shape, second["state"][0, 0], second["x"][0, 0]) == ((4, 2), 6, 20)


@pytest.mark.parametrize(("axis", "calls"), [(0, 1), (1, 10)])
def test_a_dynamic_axis_is_cut_only_if_its_rows_are_independent(axis, calls):
    text = f"""func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {{
      %y = nn.softmax %x {{axis = {axis}}} : tensor<?x4xf32>
      func.return %y : tensor<?x4xf32>
    }}"""
    assert len(list(batches(X, graph.main(parse_text(text))))) == calls


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_large_file_is_streamed(save, tmp_path):
    save(tmp_path / "large", np.zeros((200, 20_000), "float32"))
    tracemalloc.start()
    count = sum(batch.real for batch in batches(tmp_path, signature(x=(1, 20_000))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200
    assert peak < 2e6


def test_infinities_pass_and_nan_only_when_allowed():
    assert np.isinf(real(batches(np.full((2, 4), -np.inf), signature(x=(1, 4))))).all()
    assert np.isnan(real(batches(np.full((2, 4), np.nan), signature(x=(1, 4)), allow_nan=True))).all()


@pytest.mark.parametrize(
    ("data", "inputs", "message"),
    [
        (X[:0], {"x": (1, 4)}, "holds no samples"),
        (iter([]), {"x": (1, 4)}, "holds no samples .a generator"),
        (np.where(X == 25, np.nan, X), {"x": (4, 4)}, "input 'x' holds NaN in sample 6"),
        (np.ones((2, 8, 8, 3)), {"x": (1, 3, "h", "w")}, r"data is channels-last.*transpose\(0, 3, 1, 2\)"),
        (np.ones((3, 8, 8)), {"x": (1, 8, 8, 3)}, r"data is channels-first.*transpose\(1, 2, 0\)"),
        (X, {"x": (1, 5)}, r"each sample must have shape \[5\]"),
        (X, {"x": (1, 2, 3, 4)}, "stack the samples"),
        (X + 0.5, {"x": (1, 4, np.int32)}, "cannot hold 0.5"),
        (np.array([["a"]]), {"x": (1, 1)}, "must hold numbers"),
        ({"x": [[1], [1, 2]]}, {"x": (1, "n")}, "differ in shape"),
        (X, {"x": (1, 4), "y": (1, 4)}, "give them by name"),
        ({"x": X, "maks": X}, {"x": (1, 4), "mask": (1, 4)}, "did you mean 'maks'"),
        ({"x": X, "y": X[:1]}, {"x": (1, 4), "y": (1, 4)}, "'x' has 10, 'y' has 1"),
        ({"x": X, "t": [1, 2]}, {"x": (1, 4), "t": ()}, "2 values for 10 calls"),
        ([list(X)], {"x": (1, 4)}, "a list of 10 arrays"),
        (None, {"x": (1, 4)}, "not NoneType"),
        ("absent.npz", {"x": (1, 4)}, "absent.npz: there is no such file"),
    ],
)
def test_bad_data(data, inputs, message):
    with pytest.raises(QuantirError, match=message):
        list(batches(data, signature(**inputs)))


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_every_truncation_is_one_error(name, tmp_path):
    path = tmp_path / name
    (np.save if name == "x.npy" else np.savez)(path, X)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(QuantirError, match=f"{name}: is no whole NumPy file"):
            list(batches(path, signature(x=(1, 4))))


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    with pytest.raises(QuantirError, match="pickled"):
        list(batches(tmp_path / "x.npy", signature(x=(1,))))
