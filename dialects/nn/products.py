"""Matrix products."""

from xdsl.irdl import operand_def, opt_operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..dims import Expr, Shape
from ..tensors import (
    Tensor,
    broadcast,
    common_dtype,
    may_equal,
    may_match,
    require,
    require_broadcasts_to,
    require_kind,
)


class MatmulLikeOp(TensorOp):
    """lhs is [batch..., m, k]. rhs is [batch..., k, n], or [batch..., n, k] with `transpose_rhs`."""

    lhs = operand_def()
    rhs = operand_def()
    transpose_rhs = params.flag()

    def product_shape(self, lhs: Tensor, rhs: Tensor, bias: Tensor | None) -> Shape:
        require(min(lhs.rank, rhs.rank) >= 2, "both matrices must have rank 2 or more")
        columns, depth = rhs.shape[-2:] if self.transpose_rhs else rhs.shape[:-3:-1]
        require(may_equal(lhs.shape[-1], depth), f"rows of {lhs.shape[-1]} cannot meet columns of {depth}")
        require(bias is None or may_match(bias.shape, (columns,)), f"the bias must have shape [{columns}]")
        return (*broadcast(lhs.shape[:-2], rhs.shape[:-2]), lhs.shape[-2], columns)


@tensor_op
class MatmulOp(MatmulLikeOp):
    """lhs @ rhs + bias, with batch axes broadcast. A linear layer has an [n, k] rhs and `transpose_rhs`."""

    name = "nn.matmul"
    bias = opt_operand_def()

    def infer(self, lhs: Tensor, rhs: Tensor, bias: Tensor | None = None) -> Tensor:
        require_kind("the input", lhs, "f")
        return Tensor(self.product_shape(lhs, rhs, bias), common_dtype(lhs, rhs, bias))


class AttentionLikeOp(TensorOp):
    """Query, key and value are [batch, tokens, heads * width], just as linear layers give and take them."""

    query = operand_def()
    key = operand_def()
    value = operand_def()
    heads = params.integer()

    def attended_shape(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Shape:
        require(query.rank == key.rank == value.rank == 3, "query, key and value must have rank 3")
        batch, rows, width = query.shape
        agree = may_match(key.shape, (batch, value.shape[1], width)) and may_equal(value.shape[0], batch)
        require(agree, f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)} disagree")
        widths = (width, value.shape[2])
        divides = self.heads > 0 and all(not isinstance(w, Expr) and w % self.heads == 0 for w in widths)
        require(divides, f"widths {list(widths)} do not split into {self.heads} heads")
        if mask is not None:
            require_kind("the mask", mask, "f")
            require_broadcasts_to("the mask", mask, (batch, self.heads, rows, key.shape[1]))
        return batch, rows, value.shape[2]


@tensor_op
class AttentionOp(AttentionLikeOp):
    """softmax(scale * query @ key^T + mask) @ value in each head, on [batch, tokens, heads * width] tensors.

    The mask broadcasts to [batch, heads, query tokens, key tokens]. A row that is all -inf gives zeros.
    """

    name = "nn.attention"
    mask = opt_operand_def()
    scale = params.real()

    def infer(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        require_kind("the input", query, "f")
        return Tensor(self.attended_shape(query, key, value, mask), common_dtype(query, key, value, mask))
