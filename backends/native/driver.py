"""The one native call of an inference: every thread walks the table of steps, and they meet after each.

A call's whole state is a block of int64 words: `Control`'s fields, then the address of each base. The table holds,
for each step, where its record is; a record is the kernel's number, then a base and an offset for each argument.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from .code import Cell, Function, Memory, Value, constant, loop, otherwise, when
from .code.flow import call, effect, while_loop
from .isa import Isa

SPINS = 1000
"""Before a waiting thread starts to yield its core, as it must when there are more threads than cores."""
FLAG_WORDS = 16
"""Each thread's flag has cache lines of its own, at the start of its scratch."""


class Control(IntEnum):
    TABLE, FIRST, STOP, THREADS, SCRATCH, SCRATCH_SIZE, BASES = range(7)


class Base(IntEnum):
    CONSTANTS, ARENA, PORTS = range(3)


def pause_function(isa: Isa) -> Any:
    """It is compiled apart, so that LLVM must read a flag again after each call."""
    function = Function("quantir_pause", 0)
    with function.body():
        if isa.architecture == "x86_64":
            effect("llvm.x86.sse2.pause")
    return function.tir


def launch(control: Memory) -> None:
    """Run the steps that the control block names, on TVM's threads."""
    address, threads = control.address, control.load(Control.THREADS)
    with when(threads.equals(1)):
        call("quantir_work", address, 0)
    with otherwise():
        with loop(threads) as thread:
            Memory.at_address(_flag(control, thread), np.int32).store(0, constant(0, np.int32))
        with loop(threads, parallel=True) as thread:
            call("quantir_work", address, thread)


def work_function(isa: Isa, symbols: Sequence[str]) -> Any:
    function = Function("quantir_work", 2)
    with function.body() as (address, thread):
        if symbols:  # with none, the table would be unused, and LLVM rejects TVM's debug information for it
            _walk(isa, symbols, address, thread)
    return function.tir


def _walk(isa: Isa, symbols: Sequence[str], address: Value, thread: Value) -> None:
    control = Memory.at_address(address, np.int64)
    table_address, first, stop, threads = (control.load(field) for field in list(Control)[:4])
    table, scratch = Memory.at_address(table_address, np.int64), _flag(control, thread) + 8 * FLAG_WORDS
    with loop(first, stop) as step:
        with when((step > first) & (threads > 1)):
            _meet(isa, control, thread, threads, step.cast(np.int32))
        record = table.load(step)
        number = table.load(record)
        for index, symbol in enumerate(symbols):
            with when(number.equals(index)):
                call(symbol, thread, threads, scratch, table_address + 8 * (record + 1), address + 8 * Control.BASES)


def _flag(control: Memory, thread: Value) -> Value:
    return control.load(Control.SCRATCH) + thread * control.load(Control.SCRATCH_SIZE)


def _meet(isa: Isa, control: Memory, thread: Value, threads: Value, step: Value) -> None:
    """A barrier. TVM's own makes a system call each time it looks, and small layers take only microseconds."""

    def order_memory() -> None:
        if isa.architecture == "aarch64":  # x86 keeps stores, and loads, in order by itself
            effect("llvm.aarch64.dmb", 11)

    order_memory()
    Memory.at_address(_flag(control, thread), np.int32).store(0, step)
    with loop(threads) as other:
        spins, flag = Cell(constant(0)), Memory.at_address(_flag(control, other), np.int32)
        with while_loop(lambda: flag.load() < step):
            call("quantir_pause")
            spins.value = spins.value + 1
            with when(spins.value > SPINS):
                call("sched_yield")
    order_memory()
