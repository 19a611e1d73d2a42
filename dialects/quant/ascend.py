"""Ascend's packed requantization words, and the layers that consume them.

The verifiers refuse what the device would refuse at run time, with the vendor's error codes.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def

from .. import params
from ..base import Operand, TensorOp, tensor_op
from ..dims import Shape
from ..nn.products import MatmulLikeOp
from ..nn.sources import ConstantOp
from ..nn.windows import ConvLikeOp
from ..tensors import Tensor, info, may_equal, may_match, require
from .words import unpack

MISSING_ARGUMENT, INVALID_ARGUMENT = 161001, 161002
ROUND_MODES = "truncate", "nearest"


def _require_valid(condition: object, message: str) -> None:
    require(condition, f"{message} (Ascend error {INVALID_ARGUMENT})")


def _require_type(role: str, tensor: Tensor, *names: str) -> None:
    _require_valid(tensor.dtype.name in names, f"{role} must be {' or '.join(names)}, but is {tensor.dtype}")


def _require_shape(role: str, tensor: Tensor, *allowed: Shape) -> None:
    shapes = " or ".join(dict.fromkeys(str(list(shape)) for shape in allowed))
    fits = any(may_match(tensor.shape, shape) for shape in allowed)
    _require_valid(fits, f"{role} must have shape {shapes}, not {list(tensor.shape)}")


def word_shape(scale: Tensor, offset: Tensor | None) -> Shape:
    """The shape of the words that a scale and an offset make, if they are valid."""
    for role, tensor in {"the scale": scale, "the offset": offset}.items():
        if tensor is not None:
            _require_type(role, tensor, "float32")
            _require_valid(tensor.rank in (1, 2), f"{role} must have rank 1 or 2, not {tensor.rank}")
            _require_valid(0 not in tensor.shape, f"{role} must not be empty")
            is_row = offset is None or tensor.rank == 1 or may_equal(tensor.shape[0], 1)
            _require_valid(
                is_row, f"with an offset, {role} must have shape [1], [n] or [1, n], not {list(tensor.shape)}"
            )
    if offset is None or offset.shape[-1] == 1:
        return scale.shape
    if scale.shape == (1,):
        return offset.shape[-1:]
    fits = may_equal(scale.shape[-1], offset.shape[-1])
    _require_valid(fits, f"a scale of {list(scale.shape)} does not fit an offset of {list(offset.shape)}")
    return scale.shape


@tensor_op
class TransQuantParamOp(TensorOp):
    """Packs float32 scales, and offsets if any, into 64-bit words, as aclnnTransQuantParamV2 and V3 do.

    Bits 13-31 are the scale's top 19 bits, truncated (V2) or the `nearest`, with ties to even and subnormals as
    zero (V3). Bits 37-45 are clip(round(offset), -256, 255), with ties to even. Bit 46 is set. NaN and infinity are
    errors. The result is ui64, or i64 if `dtype` or its declared type says so.
    """

    name = "quant.trans_quant_param"
    scale = operand_def()
    offset = opt_operand_def()
    round_mode = params.choice(*ROUND_MODES)
    dtype = params.dtype("uint64")

    NO_RESULT_NOTE: ClassVar[str] = f" (Ascend error {MISSING_ARGUMENT})"

    def infer(self, scale: Tensor, offset: Tensor | None = None) -> Tensor:
        result = Tensor(word_shape(scale, offset), self.dtype)
        _require_type("the result", result, "uint64", "int64")
        return result

    def _inferred(self, operands: Sequence[SSAValue]) -> Tensor:
        require(operands, f"the scale is missing (Ascend error {MISSING_ARGUMENT})")
        return super()._inferred(operands)

    def verify_(self) -> None:
        inferred, declared = self._inferred(self.operands), info(self.result)
        _require_type(
            "the result", declared, *([self.dtype.name] if "dtype" in self.properties else ["uint64", "int64"])
        )
        _require_shape("the result", declared, inferred.shape)

    def rebuilt(self, *operands: Operand | None, **changes: Any) -> Self:
        return super().rebuilt(*operands, **({"dtype": info(self.result).dtype} | changes))


class PackedOp(TensorOp):
    """A layer on int8 tensors whose last operands are the words and an optional bias.

    `input_scale` (0 if unknown) and `input_zero_point` say how its input is quantized. The bias accounts for the zero
    point already.
    """

    dtype = params.dtype()
    input_scale = params.real(0.0)
    input_zero_point = params.integer(0)

    if TYPE_CHECKING:  # IRDL would take these for fields
        words: Any
        bias: Any

    def packed(self, shape: Shape, input: Tensor, weight: Tensor, words: Tensor, bias: Tensor | None) -> Tensor:
        result = Tensor(shape, self.dtype)
        _require_type("the input", input, "int8")
        _require_type("the weight", weight, "int8")
        _require_type("the packed scale", words, "uint64", "int64")
        _require_type("the result", result, "int8", "float16")
        if bias is not None:
            _require_type("with a packed scale, the bias", bias, "int32")
        _require_valid(-128 <= self.input_zero_point <= 127, f"the zero point {self.input_zero_point} is no int8")
        return result

    def verify_(self) -> None:
        super().verify_()
        producer = self.words.owner
        is_folded_offset = isinstance(producer, ConstantOp) and unpack(producer.array)[1].any()
        if is_folded_offset or (isinstance(producer, TransQuantParamOp) and producer.offset):
            self.require_offset_allowed()

    def require_offset_allowed(self) -> None:
        _require_valid(self.dtype == np.int8, f"an offset needs an int8 result, not {self.dtype}")


@tensor_op
class AscendMatmulOp(PackedOp, MatmulLikeOp):
    """QuantMatmul: y = float32(lhs @ rhs + bias) * scale, with a word for all n columns or for each.

    An int8 result is clip(clip(round(y), -256, 255) + offset, -128, 127), with ties to even. A float16 result is y,
    saturated. The bias is [n], or [batch..., 1, n].
    """

    name = "quant.ascend_matmul"
    words = operand_def()
    bias = opt_operand_def()

    def infer(self, lhs: Tensor, rhs: Tensor, words: Tensor, bias: Tensor | None = None) -> Tensor:
        *batch, rows, columns = self.product_shape(lhs, rhs, None)
        result = self.packed((*batch, rows, columns), lhs, rhs, words, bias)
        _require_shape("the packed scale", words, (1,), (columns,), (1, columns))
        if bias is not None:
            _require_shape("the bias", bias, (columns,), *([(*batch, 1, columns)] if batch else []))
        return result


@tensor_op
class AscendGroupedMatmulOp(PackedOp, MatmulLikeOp):
    """GroupedMatmul, split along m: group i multiplies rows [ends[i - 1], ends[i]) of lhs by rhs[i].

    Its arithmetic is that of `quant.ascend_matmul`, with row i of the words and of the bias. `ends` is int64, must not
    fall, and must finish at m.
    """

    name = "quant.ascend_grouped_matmul"
    ends = operand_def()
    words = operand_def()
    bias = opt_operand_def()

    def infer(self, lhs: Tensor, rhs: Tensor, ends: Tensor, words: Tensor, bias: Tensor | None = None) -> Tensor:
        _require_valid((lhs.rank, rhs.rank) == (2, 3), "the input must have rank 2, and the weight rank 3")
        groups, rows, columns = self.product_shape(lhs, rhs, None)
        result = self.packed((rows, columns), lhs, rhs, words, bias)
        _require_type("the group list", ends, "int64")
        _require_shape("the group list", ends, (groups,))
        _require_shape("the packed scale", words, (groups,), (groups, 1), (groups, columns))
        if bias is not None:
            _require_shape("the bias", bias, (groups, columns))
        return result

    def require_offset_allowed(self) -> None:
        _require_valid(False, "a grouped matmul takes no offset")


@tensor_op
class AscendConvOp(PackedOp, ConvLikeOp):
    """QuantConv2D (float16) and ExtendConv2D (int8): y = float32(conv(x, weight) + bias) * scale.

    The input is padded with `input_zero_point`, which the bias accounts for. Each output channel has a
    word, and the result follows from y as in `quant.ascend_matmul`.
    """

    name = "quant.ascend_conv"
    words = operand_def()
    bias = opt_operand_def()

    def infer(self, input: Tensor, weight: Tensor, words: Tensor, bias: Tensor | None = None) -> Tensor:
        result = self.packed(self.convolved_shape(input, weight, None), input, weight, words, bias)
        _require_shape("the packed scale", words, weight.shape[:1])
        if bias is not None:
            _require_shape("the bias", bias, weight.shape[:1])
        return result
