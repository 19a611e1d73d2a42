"""The `quant` dialect: annotations for the quantizer, and the integer ops that it produces."""

from .annotations import *
from .ascend import *
from .conversions import *
from .layers import *
from .norms import *
from .softmax import *
