"""Whole ONNX models, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from support.onnx_runtime import assert_all_match, run_onnx, write_model
from support.relay import normal, run

import quantir
from quantir.dialects import graph, nn, quant
from quantir.dialects.tensors import info


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def assert_imports(path, *batches, **tolerance):
    module = quantir.load(path)
    graph.verify(module)
    for inputs in batches:
        assert_all_match(run(module, inputs), run_onnx(path, inputs), **tolerance)
    return module


def integers(*values):
    return np.array(values, np.int64)


def test_shape_arithmetic_stays_symbolic(path):
    text = """main (float[batch, 2, "image height", 6] x) => (float[] flat, float[] half, int64[] rows, float[] ones) {
        shape = Shape(x)
        batch = Gather(shape, zero)
        target = Concat<axis = 0>(batch, rest)
        flat = Reshape(x, target)
        sizes = Cast<to = 1>(shape)
        scaled = Mul(sizes, factors)
        floored = Floor(scaled)
        resized = Cast<to = 7>(floored)
        half = Resize<mode = "linear">(x, , , resized)
        height = Gather(shape, two)
        rows = Range(first, height, two)
        open = Equal(target, rest)
        filled = Where(open, three, target)
        ones = Expand(one, filled)
    }"""
    weights = {"zero": integers(0), "rest": integers(-1), "three": integers(3), "factors": np.float32([1, 1, 0.5, 1.5])}
    write_model(path, text, **weights, two=np.int64(2), first=np.int64(0), one=np.float32(1))
    module = assert_imports(path, {"x": normal(1, 2, 5, 6)}, {"x": normal(3, 2, 8, 6)})
    shapes = [str(list(info(output).shape)) for output in graph.outputs(graph.main(module))]
    assert shapes[0] == "[batch, 12 * image_height]"


def test_windows_on_dynamic_sizes(path):
    text = """main (float[1, 2, h, w] x) => (float[] same, float[] ceil, float[] up) {
        same = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)
        ceil = MaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)
        up = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)
    }"""
    write_model(path, text, w=normal(2, 2, 3, 3))
    assert_imports(path, {"x": normal(1, 2, 7, 8)}, {"x": normal(1, 2, 6, 5)})


def test_functions_branches_and_nodes_out_of_order(path):
    text = """main (float[n, 3] x) => (float[] y) {
        y = local.Scale<by = 3.0>(chosen)
        size = Size(x)
        some = Greater(size, zero)
        chosen = If(some) <
            then_branch = yes () => (float[] a) { a = local.Scale(x) },
            else_branch = no () => (float[] b) { b = Neg(x) }
        >
    }
    <domain: "local", opset_import: ["" : 17]>
    Scale <by: float = 2.0> (x) => (y) { c = Constant<value_float: float = @by>()  y = Mul(x, c) }"""
    write_model(path, text, zero=np.int64(0))
    np.testing.assert_allclose(run(quantir.load(path), {"x": normal(2, 3)})[0], normal(2, 3) * 6, 1e-6)


def test_recurrent_layers_with_lengths(path):
    text = """main (float[4, n, 3] x, int32[n] lengths) => (float[] y, float[] h, float[] c, float[] g) {
        y, h, c = LSTM<direction = "bidirectional", hidden_size = 2>(x, w, r, b, lengths)
        g = GRU<hidden_size = 2, linear_before_reset = 1>(x, gw, gr, gb)
    }"""
    weights = {"w": (2, 8, 3), "r": (2, 8, 2), "b": (2, 16), "gw": (1, 6, 3), "gr": (1, 6, 2), "gb": (1, 12)}
    write_model(path, text, **{name: normal(*shape) for name, shape in weights.items()})
    assert_imports(path, {"x": normal(4, 3, 3), "lengths": np.int32([4, 1, 2])})


def test_fused_ops_of_onnx_runtime(path):
    text = """main (int32[n, t] ids, int32[n, t] mask) => (float[] y, float[] sum, float[] z) {
        e, lengths = com.microsoft.EmbedLayerNormalization(ids, , table, table, , v, v, mask)
        a = com.microsoft.Attention<num_heads = 2>(e, w, b, lengths)
        m = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(a, e, a, b, mask)
        s, , , sum = com.microsoft.SkipLayerNormalization(m, e, v, v, v)
        g = com.microsoft.BiasGelu(s, v)
        f = com.microsoft.FastGelu(g, v)
        q = com.microsoft.QuickGelu(f)
        y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(q, table)
        z = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.001>(q, e, v)
    }"""
    write_model(path, text, table=normal(9, 8), v=normal(8), w=normal(8, 24) / 4, b=normal(24))
    assert_imports(path, {"ids": np.int32([[1, 2, 3], [8, 0, 0]]), "mask": np.int32([[1, 1, 1], [1, 1, 0]])})


@pytest.fixture
def network(tmp_path):
    text = """main (float[n, 4, 8, 8] x) => (float[n, 5] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        r = Relu(c)
        s = Add(r, x)
        t = Sigmoid(s)
        j = Concat<axis = 1>(s, t)
        p = GlobalAveragePool(j)
        f = Flatten(p)
        g = Gemm<transB = 1>(f, d, e)
        y = MatMul(g, m)
    }"""
    weights = {"w": (4, 4, 3, 3), "b": (4,), "d": (6, 8), "e": (6,), "m": (6, 5)}
    return write_model(tmp_path / "float.onnx", text, **{name: normal(*shape) for name, shape in weights.items()})


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_models_run_on_integer_layers(network, form, path):
    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": normal(8, 4, 8, 8)}])

        def get_next(self):
            return next(self.batches, None)

    options = {"reduce_range": True, "weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(network, path, **options)
    else:
        options |= {"activation_type": quantization.QuantType.QUInt8, "quant_format": quantization.QuantFormat[form]}
        quantization.quantize_static(
            network, path, Reader(), per_channel=True, **options | {"weight_type": quantization.QuantType.QInt8}
        )
    kinds = {type(op) for op in assert_imports(path, {"x": normal(3, 4, 8, 8)}, tolerance=0.01).walk()}
    assert {quant.QConvOp, quant.QMatmulOp} <= kinds
    assert not kinds & {nn.ConvOp, nn.MatmulOp}


@pytest.fixture
def external(network, tmp_path):
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder/model.onnx"
    onnx.save(onnx.load(network), path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_external_data(external):
    assert_imports(external, {"x": normal(1, 4, 8, 8)})
    external.with_name("weights").write_bytes(b"1234")
    with pytest.raises(quantir.QuantirError, match="weights is too short"):
        quantir.load(external)
    external.with_name("weights").unlink()
    with pytest.raises(quantir.QuantirError, match="'weights' is missing"):
        quantir.load(external)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_the_folder_is_not_read(external, way, tmp_path):
    outside = external.with_name("weights").rename(tmp_path / "weights")
    external.with_name("link").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = {"relative": "../weights", "absolute": str(outside)}.get(
        way, way
    )
    external.write_bytes(model.SerializeToString())
    with pytest.raises(quantir.QuantirError, match="outside the model's folder"):
        quantir.load(external)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (float[2] y) { y = Relu(z) }", "tensor 'z' is read, but nothing computes it"),
        ("(float[2] x) => (float[2] y) { y = Relu(z) z = Relu(y) }", "is computed from itself"),
        ("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", "Add 'y': shapes .* do not broadcast"),
        ("(float[2] x) => (float[2] y) { y = Concat(x) }", "the attribute 'axis' is missing"),
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "input 'x' has type string"),
        ("(float[] x) => (float[] y) { y = Relu(x) }", "input 'x' has no shape; give it one with --shape"),
        ("(float[99999, 99999, 99999] x) => (float[] y) { y = Relu(x) }", "past the limit"),
        ('(float[2] x) => (float[2] y) { y = local.F(x) } <domain: "local"> F (x) => (y) { y = local.F(x) }', "nest"),
    ],
)
def test_invalid_models(text, message, path):
    with pytest.raises(quantir.QuantirError, match=f"model.onnx: .*{message}"):
        quantir.load(write_model(path, f"main {text}"))


def test_functions_that_multiply_are_refused(path):
    calls = (f'<domain: "local"> F{i} (x) => (y) {{ t = local.F{i + 1}(x) y = local.F{i + 1}(t) }}' for i in range(40))
    with pytest.raises(quantir.QuantirError, match="expand past the limit"):
        quantir.load(write_model(path, f"main (float[2] x) => (float[2] y) {{ y = local.F0(x) }} {' '.join(calls)}"))


def test_damaged_files_give_clean_errors(network, path):
    content, random = np.frombuffer(network.read_bytes(), np.uint8), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        damaged = content[: random.choice([len(content), random.integers(len(content))], p=[0.9, 0.1])].copy()
        damaged[random.integers(0, 400, 2).clip(max=len(damaged) - 1)] = random.integers(0, 256, 2)
        path.write_bytes(damaged.tobytes())
        try:
            graph.verify(quantir.load(path))
        except quantir.QuantirError:
            refused += 1
    assert refused > 100


@pytest.mark.hub
def test_minilm_matches_onnx_runtime(backend):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = quantir.compile(quantir.load(path), backend)
    for shape in ((1, 7), (3, 40)):
        ids = np.random.default_rng(0).integers(0, 30000, shape)
        inputs = {"input_ids": ids, "attention_mask": (ids > 5000).astype(np.int64), "token_type_ids": ids % 2}
        assert_all_match(model(inputs), run_onnx(path, inputs))
