"""Ops that move elements and compute nothing. Axes are never negative."""

from xdsl.irdl import operand_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from .. import params
from ..base import TensorOp, tensor_op
from ..dims import Expr, product
from ..tensors import (
    Tensor,
    common_dtype,
    info,
    may_equal,
    may_match,
    replace_dim,
    require,
    require_axes,
    require_broadcasts_to,
    require_kind,
)


@tensor_op
class ReshapeOp(TensorOp):
    """The same elements, row by row, in `shape`."""

    name = "nn.reshape"
    input = operand_def()
    shape = params.dims()

    def infer(self, input: Tensor) -> Tensor:
        fits = may_equal(product(input.shape), product(self.shape))
        require(fits, f"cannot reshape {list(input.shape)} to {list(self.shape)}")
        return Tensor(self.shape, input.dtype)


@tensor_op
class TransposeOp(TensorOp):
    """Axis i of the result is axis `axes[i]` of the input."""

    name = "nn.transpose"
    input = operand_def()
    axes = params.integers()

    def infer(self, input: Tensor) -> Tensor:
        permutes = sorted(self.axes) == list(range(input.rank))
        require(permutes, f"axes {list(self.axes)} are no permutation of {input.rank} axes")
        return Tensor(tuple(input.shape[axis] for axis in self.axes), input.dtype)


@tensor_op
class BroadcastOp(TensorOp):
    """The input, repeated along its missing axes and those of size 1."""

    name = "nn.broadcast"
    input = operand_def()
    shape = params.dims()

    def infer(self, input: Tensor) -> Tensor:
        require_broadcasts_to("the input", input, self.shape)
        return Tensor(self.shape, input.dtype)


@tensor_op
class SliceOp(TensorOp):
    """`shape[a]` elements along each axis a, from `starts[a]` on, `steps[a]` apart (1 by default)."""

    name = "nn.slice"
    input = operand_def()
    starts = params.dims()
    shape = params.dims()
    steps = params.integers(())

    @property
    def all_steps(self) -> tuple[int, ...]:
        return self.steps or (1,) * len(self.starts)

    @property
    def changed_axes(self) -> list[int]:
        cuts = zip(self.starts, self.shape, self.all_steps, info(self.input).shape, strict=True)
        return [axis for axis, (start, size, step, full) in enumerate(cuts) if (start, size, step) != (0, full, 1)]

    def infer(self, input: Tensor) -> Tensor:
        complete = len(self.starts) == len(self.shape) == len(self.all_steps) == input.rank
        require(complete and all(self.steps), "needs a start, a size and a non-zero step for each axis")
        for full, start, size, step in zip(input.shape, self.starts, self.shape, self.all_steps, strict=True):
            ends = (start, start + (size - 1) * step)
            inside = size == 0 or isinstance(full, Expr) or all(isinstance(e, Expr) or 0 <= e < full for e in ends)
            require(inside, f"elements {ends[0]} to {ends[1]} lie outside an axis of {full}")
        return Tensor(self.shape, input.dtype)


@tensor_op
class ConcatOp(TensorOp):
    """The inputs, one after another along `axis`."""

    name = "nn.concat"
    inputs = var_operand_def()
    axis = params.integer()

    def infer(self, *inputs: Tensor) -> Tensor:
        require(inputs, "needs at least one input")
        first = inputs[0].shape
        require_axes([self.axis], len(first))
        for other in inputs[1:]:
            fits = other.rank == len(first) and may_match(
                replace_dim(other.shape, self.axis), replace_dim(first, self.axis)
            )
            require(fits, f"shapes {list(first)} and {list(other.shape)} differ off axis {self.axis}")
        length = sum(input.shape[self.axis] for input in inputs)
        return Tensor(replace_dim(first, self.axis, length), common_dtype(*inputs))


@tensor_op
class PadOp(TensorOp):
    """The input with a border: `padding` holds the widths before each axis, then those after each.

    The border is the scalar `value`, or follows NumPy's mode of the same name.
    """

    name = "nn.pad"
    input = operand_def()
    value = operand_def()
    padding = params.dims()
    mode = params.choice("constant", "edge", "reflect", "symmetric", "wrap")

    def infer(self, input: Tensor, value: Tensor) -> Tensor:
        valid = len(self.padding) == 2 * input.rank and all(isinstance(p, Expr) or p >= 0 for p in self.padding)
        require(valid, "needs two widths for each axis, none of them negative")
        require(value.rank == 0, "the value must be a scalar")
        shape = (dim + self.padding[axis] + self.padding[input.rank + axis] for axis, dim in enumerate(input.shape))
        return Tensor(tuple(shape), common_dtype(input, value))


@tensor_op
class TakeOp(TensorOp):
    """Whole slices along `axis`, picked by the indices, as NumPy's `take`.

    An index outside the axis is clipped to it, or wraps. In mode `checked`, -1 is the last slice, and an
    index further outside is an error when the model runs.
    """

    name = "nn.take"
    input = operand_def()
    indices = operand_def()
    axis = params.integer()
    mode = params.choice("checked", "clip", "wrap")

    def infer(self, input: Tensor, indices: Tensor) -> Tensor:
        require_axes([self.axis], input.rank)
        require_kind("the indices", indices, "iu")
        return Tensor(replace_dim(input.shape, self.axis, *indices.shape), input.dtype)


@tensor_op
class GatherOp(TensorOp):
    """One element for each index: result[i, j] = input[indices[i, j], j] on axis 0. -1 is the last."""

    name = "nn.gather"
    input = operand_def()
    indices = operand_def()
    axis = params.integer()

    def infer(self, input: Tensor, indices: Tensor) -> Tensor:
        require_axes([self.axis], input.rank)
        require_kind("the indices", indices, "iu")
        require(indices.rank == input.rank, "the indices must have the input's rank")
        return Tensor(indices.shape, input.dtype)


def _indexed_shape(input: Tensor, indices: Tensor, batch_axes: int) -> Tensor:
    require_kind("the indices", indices, "iu")
    depth = indices.shape[-1] if 0 <= batch_axes < indices.rank else None
    if not isinstance(depth, int) or batch_axes + depth > input.rank:
        raise VerifyException("the last axis of the indices must be static, and no longer than the input's rank")
    return Tensor(indices.shape[:-1] + input.shape[batch_axes + depth :], input.dtype)


@tensor_op
class GatherNdOp(TensorOp):
    """The slices whose leading coordinates lie along the last axis of the indices, after shared batch axes."""

    name = "nn.gather_nd"
    input = operand_def()
    indices = operand_def()
    batch_axes = params.integer(0)

    def infer(self, input: Tensor, indices: Tensor) -> Tensor:
        return _indexed_shape(input, indices, self.batch_axes)


@tensor_op
class ScatterNdOp(TensorOp):
    """The input, with the updates combined into the slices that `gather_nd` would read."""

    name = "nn.scatter_nd"
    input = operand_def()
    indices = operand_def()
    updates = operand_def()
    combine = params.choice("replace", "add", "mul", "max", "min")

    def infer(self, input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        require_broadcasts_to("the updates", updates, _indexed_shape(input, indices, 0).shape)
        return Tensor(input.shape, common_dtype(input, updates))
