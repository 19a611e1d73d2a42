"""The `nn` dialect: the tensor graph that every frontend produces."""

from .elementwise import *
from .movement import *
from .products import *
from .reductions import *
from .sources import *
from .windows import *
