# RUN: python %s | quantir-opt --load %s -p find-softsign --check-numerics | filecheck %s
# RUN: python %s | quantir-opt --load %s --find-softsign --quantize='preset=relay set=calibrate_mode=global_scale' \
# RUN:   | filecheck %s --check-prefix=INT8
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantir.backends.reference import define
from quantir.dialects import nn
from quantir.dialects.base import tensor_op
from quantir.passes.quantizer.rules import Table, register
from quantir.passes.rewriting import replace, rewrite
from quantir.passes.rewriting.matching import is_op, wildcard


@tensor_op
class SoftsignOp(nn.UnaryOp):
    name = "my.softsign"


define(SoftsignOp)(lambda op, x: x / (1 + abs(x)))
register(SoftsignOp, Table())


class Recognise(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        x = wildcard()
        if found := (x / (1 + is_op(nn.AbsOp, x))).match(op):
            replace(rewriter, op, SoftsignOp(found[x]))


class FindSoftsign(ModulePass):
    name = "find-softsign"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, Recognise())


if __name__ == "__main__":
    print("""def @main(%x: Tensor[(1, 2), float32]) {
      %0 = nn.dense(%x, [[1f, 2f], [3f, -4f]]);
      nn.dense(divide(%0, add(abs(%0), 1f)), [[0.5f, -1f]])
    }""")
# CHECK: nn.matmul
# CHECK-NEXT: my.softsign
# INT8: quant.lookup
# INT8: quant.qmatmul
