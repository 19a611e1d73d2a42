"""A model of static shapes, handed to the native backend."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from .support import require_runnable

if TYPE_CHECKING:
    from ...backends.native.isa import Isa
    from ...backends.native.program import Plan, Program


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rewriting makes so many objects that sweeping them would take a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def runnable_copy(module: ModuleOp) -> ModuleOp:
    """`@main` alone, without its dead ops."""
    function = graph.main(module).clone()
    graph.remove_dead_ops(function)
    copy = ModuleOp([function], dict(module.attributes))
    require_runnable(copy)
    return copy


@_without_garbage_collection()
def simplify_if_float(module: ModuleOp) -> None:
    """Simplifying moves float roundings, which in a quantized model could change an integer."""
    from ..simplify import Simplify

    if all(op.dialect_name() == "nn" for op in list(graph.main(module).body.block.ops)[:-1]):
        Simplify().apply(Context(), module)


@_without_garbage_collection()
def native_plan(module: ModuleOp, threads: int | None = None, isa: Isa | None = None) -> Plan:
    """Changes `module`."""
    from ...backends.native.program import Plan
    from ..cpu_lower import CpuLower

    CpuLower().apply(Context(), module)
    return Plan.of(graph.main(module), threads, isa)


def native_program(module: ModuleOp, threads: int | None = None) -> Program:
    from ...backends.native.program import Program

    return Program(native_plan(module, threads))
