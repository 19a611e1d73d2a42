"""The way from a model of static shapes to the form that the native backend runs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .cpu_channels_last import CpuChannelsLast
from .cpu_expand import CpuExpand
from .cpu_expand_ascend import CpuExpandAscend
from .cpu_fuse import CpuFuse
from .fold_constants import FoldConstants


@dataclass(frozen=True)
class CpuLower(ModulePass):
    """Layout, expansion and fusion for the CPU."""

    name = "cpu-lower"

    def passes(self) -> list[ModulePass]:
        return [CpuExpandAscend(), FoldConstants(), CpuChannelsLast(), CpuExpand(), CpuFuse()]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)
