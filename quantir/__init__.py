"""quantir: an int8 quantization compiler on xDSL."""

from .api import __all__ as __all__
from .api import __getattr__ as __getattr__
