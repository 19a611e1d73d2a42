"""Memory for weights. Each inference reads them all, which is a few percent faster from huge pages."""

import threading
import weakref

import numpy as np

from ...dialects.tensors import Array
from .views import ALIGNMENT, aligned_empty

HUGE_PAGE = 2**21
SLAB_BYTES = 8 * HUGE_PAGE
"""NumPy asks the system for huge pages only for large arrays, so the weights of several layers share one."""
SMALL = 2**15
"""Below this, an array would keep a huge page in use for no gain."""

_latest = threading.local()


def in_huge_pages(array: Array) -> Array:
    """An aligned copy. A slab lives as long as any array in it."""
    if array.nbytes < SMALL:
        copy = aligned_empty(array.shape, array.dtype)
    else:
        copy = _carve(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _carve(size: int) -> Array:
    slab = _latest.slab() if hasattr(_latest, "slab") else None
    if slab is None or _latest.used + size > len(slab):
        slab = np.empty(max(size, SLAB_BYTES) + HUGE_PAGE, np.uint8)
        _latest.slab, _latest.used = weakref.ref(slab), -slab.ctypes.data % HUGE_PAGE
    start, _latest.used = _latest.used, _latest.used + size + -size % ALIGNMENT
    return slab[start : start + size]
