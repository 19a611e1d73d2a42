"""Exact sums from AVX2's fastest dot product, which adds each pair of byte products in 16 bits and saturates.

A kernel looks at each band of activations as it runs. If they are small, as after a ReLU, it uses them as they are;
otherwise it centres them. Either way, it keeps adding in 16 bits for as many steps as is certain to be safe.
"""

from .blocks import BLOCK_STEPS, add_block, block_limits, pinned
from .guard import Guard, goes_by_blocks

__all__ = ["BLOCK_STEPS", "Guard", "add_block", "block_limits", "goes_by_blocks", "pinned"]
