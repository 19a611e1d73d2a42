"""The whole float clean-up. A model comes out in one form, whichever frontend it came from."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .fold_affine import FoldAffine
from .fold_batch_norm import FoldBatchNorm
from .fold_constants import FoldConstants
from .fold_identities import FoldIdentities
from .fold_padding import FoldPadding
from .fold_views import FoldViews
from .merge_duplicates import MergeDuplicates
from .narrow_to_used_rows import NarrowToUsedRows
from .recompose_activations import RecomposeActivations
from .recompose_attention import RecomposeAttention
from .recompose_global_pool import RecomposeGlobalPool
from .recompose_layer_norm import RecomposeLayerNorm
from .recompose_linear import RecomposeLinear
from .sink_transposes import SinkTransposes


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Fold constants, views and batch norm; recompose activations, norms, linear layers and attention."""

    name = "simplify"

    def passes(self) -> list[ModulePass]:
        return [
            FoldConstants(),
            FoldIdentities(),
            FoldViews(),
            MergeDuplicates(),
            RecomposeActivations(),
            RecomposeLayerNorm(),
            RecomposeLinear(),
            # Before any factor is folded into a weight, so that attention finds its scale.
            RecomposeAttention(),
            # Attention has removed views that stood between the layers.
            RecomposeLinear(),
            FoldBatchNorm(),
            SinkTransposes(),
            FoldPadding(),
            FoldAffine(),
            RecomposeGlobalPool(),
            NarrowToUsedRows(),
            FoldIdentities(),
            MergeDuplicates(),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)
