"""The converters. Importing a family registers its ops for both formats."""

from ..call import PIR_FORMS, PROTOBUF_FORMS
from . import elementwise, layers, movement, reductions, sources, windows

__all__ = [
    "OPS",
    "PIR_FORMS",
    "PROTOBUF_FORMS",
    "elementwise",
    "layers",
    "movement",
    "reductions",
    "sources",
    "windows",
]

OPS = PROTOBUF_FORMS | PIR_FORMS
