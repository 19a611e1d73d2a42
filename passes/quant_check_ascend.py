"""Check that an Ascend chip supports the model's use of packed words, folded or not. It changes nothing.

The chips are 950pr, 950dt, a3, a2, inference, 200i-a2, 500-a2 and training; their full product names work too.
"""

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import quant
from ..dialects.errors import QuantirError
from ..dialects.names import error_at
from ..dialects.tensors import info


class Chip(NamedTuple):
    product: str
    packs: bool = True
    packs_groups: bool = False
    longest_row: float = 65_535


CHIPS = {
    "950pr": Chip("Ascend 950PR", packs_groups=True, longest_row=float("inf")),
    "950dt": Chip("Ascend 950DT", packs_groups=True, longest_row=float("inf")),
    "a3": Chip("Atlas A3"),
    "a2": Chip("Atlas A2"),
    "inference": Chip("Atlas inference series"),
    "200i-a2": Chip("Atlas 200I A2", packs=False),
    "500-a2": Chip("Atlas 500 A2", packs=False),
    "training": Chip("Atlas training series", packs=False),
}


def find_chip(name: str) -> Chip:
    def bare(text: str) -> str:
        return re.sub(r"ascend|atlas|series|/500|[\W_]", "", text.lower())

    for key, chip in CHIPS.items():
        if bare(key) == bare(name):
            return chip
    raise QuantirError(f"there is no Ascend chip '{name}'; choose from {', '.join(CHIPS)}")


@dataclass(frozen=True)
class QuantCheckAscend(ModulePass):
    name = "quant-check-ascend"
    PROMISE: ClassVar[str] = "exact"

    chip: str

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chip = find_chip(self.chip)
        for user in op.walk():
            if isinstance(user, quant.TransQuantParamOp | quant.PackedOp) and not chip.packs:
                raise error_at(user, f"{chip.product} does not support packed quantization words; use a2 or later")
            if isinstance(user, quant.AscendGroupedMatmulOp) and not chip.packs_groups:
                raise error_at(user, f"{chip.product} does not support packed words in a grouped matmul; use a 950")
            if isinstance(user, quant.AscendMatmulOp | quant.AscendGroupedMatmulOp):
                for size in (info(operand).shape[-1] for operand in (user.lhs, user.rhs)):
                    if isinstance(size, int) and size > chip.longest_row:
                        limit = f"at most {chip.longest_row:,} on {chip.product}"
                        raise error_at(user, f"an operand's last dimension is {size:,}, but may be {limit}; use a 950")
