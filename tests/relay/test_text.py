"""The forms that Relay text takes, and the message for each mistake in it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.relay import assert_matches, evaluate, normal, program, run

import quantir
from quantir.api.loading import parse
from quantir.dialects import graph, nn
from quantir.dialects.names import input_names, names_of
from quantir.dialects.tensors import info, is_typed
from quantir.dialects.text import parse_text, print_text

HEAD = Path(__file__).parents[1] / "data/softmax_head"
X = normal(2, 3)
T = "Tensor[(2, 3), float32]"

DOUBLINGS = {
    "bare function": f"fn (%x: {T}) {{ add(%x, %x) }}",
    "bare expression": f"free_var %x: {T};\n%0 = add(%x, %x);\n%0",
    "no spaces": "def @main(%x:Tensor[(2,3),float32])->Tensor[(2,3),float32]{let %y:Tensor[(2,3),float32]=%x;%y+%x}",
    "type in a comment": f"def @main(%x /* ty={T} */) {{ %x * 2f }}",
    "comments": f"// def @old\n/* a\ndef @older( */\ndef @main(%x: {T}) {{ // ;\n%x/* b */ * 2f }} /* c */",
    "operators": f"def @main(%x: {T}) {{ %x - -1f * (%x + %x) / 2f }}",
    "tuples": f"def @main(%x: {T}) {{ let %t = ((%x,), %x); %t.0.0 + (0f, %t.1).1 }}",
    "a dotted name beside a tuple": f"def @main(%x: {T}) {{ %t = (0f, %x); %t.0 = %x; %t.0 + %t.1 }}",
    "helpers": f"def @main(%x: {T}) {{ @sum(%x, @same(%x)) }}\ndef @sum(%a, %b) {{ %a + %b }}\ndef @same(%a) {{ %a }}",
    "fused": f'def @main(%x: {T}) {{ %1 = fn (%p0: {T}, Primitive=1, hash="a") -> {T} {{ %p0 + %x }}; %1(%x) }}',
    "shadowing": f"def @main(%x: {T}) {{ let %f = fn (%a) {{ %a + %x }}; let %y = %x; let %x = 0f; %f(%y) + %x }}",
    "constant condition": f"def @main(%x: {T}) {{ if (False) {{ unknown(%x) }} else {{ %x * 2f }} }}",
    "computed condition": f"def @main(%x: {T}) {{ if (max(%x) > 99f) {{ %x }} else {{ %x * 2f }} }}",
    "prelude": f"""#[version = "0.0.5"]
        type List[A] {{
          Cons(A, List[A]),
          Nil,
        }}
        def @hd[A](%xs: List[A]) -> A {{ match? (%xs) {{ Cons(%x: A, _) => {{ %x }}, }} }}
        def @map[A, B](%f: fn (A) -> B, %xs: List[A]) -> List[B] {{ match (%xs) {{ Nil => {{ Nil }}, }} }}
        def @main(%x: {T}) {{ %x * 2f }}""",
    "log lines": f"[12:00:01] WARNING: type 'x' (\nIn [3]: print(mod)\nOut[3]: def @main(%x: {T}) {{ %x * 2f }}",
    "a logger's prefix": f"2024-05-01 12:00:01 - INFO:root:fn (%x: {T}) {{ %x * 2f }}",
    "colours": f"\x1b[32;01mdef\x1b[39;00m @main(%x: {T}) {{ %x * 2f }}",
}


@pytest.mark.parametrize("form", DOUBLINGS)
def test_form(form):
    assert_matches(run(parse(DOUBLINGS[form]), {"x": X})[0], 2 * X)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("  ", "\t"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "  \n\n"),
    ],
    ids=["crlf", "byte-order mark", "tabs", "no final newline", "blanks"],
)
@pytest.mark.parametrize("name", ["7_realized.relay", "7_realized.json"])
def test_a_file_as_people_save_it(tmp_path, name, change):
    path = tmp_path / f"mein Modell 模型{Path(name).suffix.upper()}"
    path.write_bytes(change((HEAD / name).read_text()).encode())
    assert print_text(quantir.load(path)) == print_text(quantir.load(HEAD / name))


@pytest.mark.parametrize("name", ["input:0", "onnx::Conv_1", "v/model.0/conv", "a-b", "layers.0.输入", "x.0", "a;b/c"])
def test_name(name):
    module = parse(f"def @main(%{name}: {T}) {{ %0 = abs(%{name}); %0 - %{name} }}")
    assert input_names(graph.main(parse_text(print_text(module)))) == [name]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-inff", np.float32("-inf")),
        ("nanf", np.float32("nan")),
        ("1e-05f", np.float32(1e-5)),
        ("1.5f16", np.float16(1.5)),
        ("0.1f64", np.float64(0.1)),
        ("-3i64", np.int64(-3)),
        ("3000000000", np.int64(3_000_000_000)),
        ("18446744073709551615u64", np.uint64(2**64 - 1)),
        ("[[1i8], [-2i8]]", np.int8([[1], [-2]])),
        ("True", np.True_),
    ],
)
def test_literal(text, expected):
    assert_matches(evaluate(text), np.asarray(expected), 0)


def test_the_last_tensor_of_a_span_keeps_its_plain_name():
    body = "%0 = abs(%x) /* span=aten::a_0:0:0 */;\n%y = exp(%0) /* span=aten::a_0:0:0 */;\nlog(%y) /* span=b:1:2 */"
    names = [names_of(op.results[0]) for op in program(body, x=X).walk() if op.results]
    assert names == [["aten::a_0#1", "0"], ["aten::a_0", "y"], ["b"]]


def test_a_tuple_parameter_is_one_input_for_each_field():
    assert input_names(graph.main(parse(f"def @main(%s: ({T}, float32)) {{ %s.0 * %s.1 }}"))) == ["s.0", "s.1"]


def test_unknown_dimensions_are_independent_until_shapes_fix_them():
    text = "def @main(%a: Tensor[(?, 3), float32], %b: Tensor[(?, 3), float32]) { concatenate((%a, %b)) }"
    assert run(parse(text), {"a": X, "b": X[:1]})[0].shape == (3, 3)
    (output,) = graph.outputs(graph.main(parse(text, shapes={"a": (4, 3), "b": (1, 3)})))
    assert info(output).shape == (5, 3)


def test_a_shape_types_an_opaque_result():
    text = f"def @main(%x: {T}) {{ %0 = mystery(%x); %1 = %0.1; abs(%1) }}"
    assert not is_typed(graph.outputs(graph.main(parse(text)))[0])
    (output,) = graph.outputs(graph.main(parse(text, shapes={"1": (5,)})))
    assert isinstance(output.owner, nn.AbsOp)
    assert (info(output).shape, output.owner.input.owner.output) == ((5,), 1)


def test_a_loop_is_opaque():
    body = "let %loop = fn (%a) { if (max(%a) < 9f) { %loop(%a + 1f) } else { %a } }; %loop(%x)"
    assert "recursion" in [op.op for op in program(body, x=X).walk() if isinstance(op, nn.OpaqueOp)]


def test_a_registered_op_takes_keywords_and_defaults():
    assert_matches(evaluate("quant.quantize([0.5f, 300f], 1f, 0)"), np.int8([0, 127]))
    assert_matches(evaluate('quant.quantize([0.5f], 1f, 0, out_dtype="uint8", ties="away")'), np.uint8([1]))


MISTAKES = {
    "abs(%y)": "2:5: %y is not defined",
    "%0 = abs(%x)\n%0": "3:1: unexpected '%0'; expected",
    "abs(%x $)": "2:8: unexpected character '$'",
    "add(%x)": "2:1: add: takes 2 operands, but got 1",
    "add(%x, 1)": "2:1: add: element types differ: float32 and int32",
    "add(%x, (%x, %x))": "2:1: add: 'rhs' must be a tensor",
    "clip(%x, a_min=0f)": "2:1: clip: attribute 'a_max' is missing",
    'nn.softmax(%x, axis="last")': "2:1: nn.softmax: 'axis' must be an integer",
    "nn.softmax(%x, axis=0, axis=1)": "2:1: an attribute is given twice",
    "reshape(%x, newshape=[4, -1])": "2:1: reshape: cannot reshape [2, 3] to [4, 1]",
    "nn.dense(%x, %x, units=3)": "2:1: nn.dense: units is 3, but the weight gives 2",
    "(%x,).1": "2:2: a tuple of 1 has no item .1",
    "%x.0": "2:1: only a tuple has an item .0",
    "%x + 300i8": "2:6: 300 does not fit int8",
    "%x + [1f, 2]": "2:7: the items of a list must have one shape and one type",
    "%x + meta[relay.Constant][0]": "2:6: there is no #[metadata] section",
    "@absent(%x)": "2:1: @absent is not defined",
    "quant.quantize(%x, 1f, 0, tie='even')": "2:1: quant.quantize: there is no parameter 'tie'; did you mean 'ties'?",
    "abs(" * 101 + "%x" + ")" * 101: "nested past the limit of 100 levels",
    "zeros(shape=[100000, 100000], dtype='int8')": "past the limit of 8,589,934,592 elements",
    "expand_dims(%x, axis=0, num_newaxis=999999999999)": "rank 19 is past the limit of 16",
    "%t = (%x, %x);" + "%t = (%t, %t);" * 60 + "%t": "a tuple is past the limit of 65,536 fields",
    "%f0 = fn (%a) { %a };"
    + "".join(f"%f{n + 1} = fn (%a) {{ (%f{n}(%a), %f{n}(%a)).0 }};" for n in range(24))
    + "%f24(%x)": "inlining the functions goes past the limit",
}


@pytest.mark.parametrize("body", MISTAKES, ids=lambda body: body[:30])
def test_mistake(body):
    with pytest.raises(quantir.QuantirError, match=re.escape(MISTAKES[body])) as raised:
        program(body, x=X)
    assert str(raised.value).startswith("test.relay:")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"log\n  def @main(%x: {T}) -> float32 {{ %x }}", "f:11:7: the result is declared float32[], but is"),
        ("def @main(%x) { %x }", "f:10:11: %x needs a tensor type"),
        (f"def @main(%x: {T}) {{\n  abs(%x", "f:11:9: the text ends too early"),
        ("def @a() { 1 }\ndef @a() { 2 }", "f:11:5: @a is defined twice"),
        ('def @main() { 1 }\n#[metadata]\n{\n"root": 1,', "f:13:11: the JSON is truncated or damaged"),
        ("def @main() { meta[relay.Constant][0] }\n#[metadata]\n{}", "f:11:1: the JSON is not as TVM writes it"),
        ('{"nodes": [{"op": "null"}]}', "this JSON holds no Relay"),
    ],
)
def test_mistake_in_a_part_of_a_file(text, message):
    with pytest.raises(quantir.QuantirError, match=re.escape(message)):
        parse(text, "f", first_line=10)


def test_json_with_a_long_chain_a_let_and_object_attributes():
    nodes = [{"type_key": ""}]

    def add(kind, data=None, text=None, **fields):
        attrs = {"attrs": {name: str(value) for name, value in fields.items()}} if fields else {}
        nodes.append({"type_key": kind, **attrs, **({"repr_str": text} if text else {"data": data or []})})
        return len(nodes) - 1

    def integers(*values):
        return add("Array", [add("IntImm", value=value) for value in values])

    def variable(**fields):
        return add("relay.Var", vid=add("relay.Id", name_hint=add("runtime.String", text="x")), **fields)

    def call(op, *operands, attrs=0):
        return add("relay.Call", op=add("Op", text=op), args=add("Array", list(operands)), attrs=attrs)

    x = value = variable(type_annotation=add("relay.TensorType", dtype="float32", shape=integers(2, 3)))
    for _ in range(2001):
        value = call("negative", value)
    inner = variable()
    total = call("sum", call("subtract", x, inner), attrs=add("relay.attrs.ReduceAttrs", axis=integers(1), keepdims=1))
    root = add("relay.Function", params=add("Array", [x]), body=add("relay.Let", var=inner, value=value, body=total))
    assert_matches(run(parse(json.dumps({"root": root, "nodes": nodes})), X)[0], 2 * X.sum(1, keepdims=True))
