"""TVM, untyped: its nodes are made through an FFI that type checkers cannot follow."""

import importlib
from typing import Any

tvm: Any = importlib.import_module("tvm")
tirx: Any = tvm.tirx
