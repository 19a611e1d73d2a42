import numpy as np

from quantir.dialects import graph, nn, quant
from quantir.dialects.text import parse_text
from quantir.passes.rewriting.matching import constant, is_op, maybe, scalar, through, wildcard


def values(body):
    """Both arguments, then the result of each line of `body`."""
    text = f"func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) {{\n{body}\nfunc.return\n}}"
    function = graph.main(parse_text(text))
    return [*function.args, *(result for op in function.body.block.ops for result in op.results)]


def test_commutative_operands_backtrack_until_repeated_wildcards_agree():
    x, y, _, difference = values("%0 = nn.mul %x, %y\n%1 = nn.sub %0, %y")
    a, b = wildcard(), wildcard()
    found = (a * b - a).match(difference)
    assert (found[a], found[b]) == (y, x)
    assert (a - a * b).match(difference) is None
    assert (a * a - b).match(difference) is None


def test_constants_match_within_their_tolerance():
    *_, product = values("%0 = nn.constant dense<0.707107> : tensor<f32>\n%1 = nn.mul %0, %x")
    factor = scalar()
    assert (wildcard() * 0.5**0.5).match(product)
    assert not (wildcard() * 0.7).match(product)
    assert (wildcard() * scalar(0.7, tolerance=0.02)).match(product)
    assert (wildcard() * factor).match(product).number(factor) == np.float32(0.707107)


def test_a_vector_is_a_constant_but_no_scalar():
    *_, vector = values("%0 = nn.constant dense<[1.0, 2.0]> : tensor<2xf32>")
    positive = constant(lambda array: (array > 0).all())
    assert positive.match(vector).array(positive).tolist() == [1, 2]
    assert not scalar().match(vector)
    assert not constant(lambda array: array.ndim == 2).match(vector)


def test_guards_and_alternatives():
    *_, clipped = values("%0 = nn.clip %x {min = 0.0, max = 6.0}")
    relu, clip = is_op(nn.ReluOp), is_op(nn.ClipOp, wildcard(), min=0)
    found = (relu | clip).match(clipped)
    assert relu not in found and found.op(clip).max == 6
    assert not is_op(nn.ClipOp, min=1).match(clipped)
    assert not is_op(nn.ClipOp, where=lambda op: op.max < 6).match(clipped)


def test_operand_counts_must_agree_unless_left_open():
    *_, joined = values("%0 = nn.concat %x, %y {axis = 0}")
    assert not is_op(nn.ConcatOp, wildcard()).match(joined)
    assert is_op(nn.ConcatOp, wildcard(), ...).match(joined)


def test_optional_ops_and_chains_of_marks():
    x, _, relu, _, marked = values("%0 = nn.relu %x\n%1 = quant.stop_fusion %0\n%2 = quant.stop_fusion %1")
    source = wildcard()
    assert through(source, quant.StopFusionOp).match(marked)[source] is relu
    assert maybe(nn.ReluOp, source).match(relu)[source] is x
    assert maybe(nn.ReluOp, source).match(marked)[source] is marked


def test_used_once():
    *_, total = values("%0 = nn.relu %x\n%1 = nn.abs %x\n%2 = nn.neg %0\n%3 = nn.add %0, %1")
    assert (is_op(nn.ReluOp) + is_op(nn.AbsOp).used_once()).match(total)
    assert not (is_op(nn.ReluOp).used_once() + is_op(nn.AbsOp)).match(total)
