"""A function of static shapes, compiled."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp

from ...dialects.names import error_at
from ...dialects.tensors import Array
from .. import reference
from . import building, threads
from .arena import plan_arena
from .driver import FLAG_WORDS, Base, Control
from .isa import UINT8, Isa, host_isa
from .lowering import Lowering, Step
from .views import Buffer, View, aligned_empty


class Plan:
    """The steps, their code and their memory; all but what belongs to one call."""

    def __init__(self, isa: Isa, threads: int, steps: list[Step], inputs: list[View], outputs: list[View]) -> None:
        self.isa, self.threads, self.steps, self.inputs, self.outputs = isa, threads, steps, inputs, outputs
        self.offsets, self.arena_size = plan_arena(self.steps)
        self._routines = [step.call and step.call.routine(self.isa) for step in self.steps]
        self._numbers = {routine: index for index, routine in enumerate(dict.fromkeys(filter(None, self._routines)))}
        self.code = building.build(list(self._numbers), self.isa)
        self.scratch_size = self.code.scratch_size + 8 * FLAG_WORDS

    @staticmethod
    def of(function: FuncOp, thread_count: int | None = None, isa: Isa | None = None) -> Plan:
        lowering = Lowering(function, isa or host_isa(), thread_count or threads.available_threads())
        return Plan(lowering.isa, lowering.threads, lowering.steps, lowering.inputs, lowering.outputs)

    def table(self, constant_offset: Callable[[Array], int]) -> Array:
        """The driver's table of steps."""

        def locate(view: View) -> tuple[int, int]:
            buffer, offset = view.buffer, view.offset * view.dtype.itemsize
            if buffer.data is not None:
                return Base.CONSTANTS, constant_offset(buffer.data) + offset
            if buffer.port is not None:
                return Base.PORTS + buffer.port, offset
            return Base.ARENA, self.offsets[buffer] + offset

        records = [
            [self._numbers[routine], *itertools.chain(*map(locate, step.call.arguments.values()))]
            if routine and step.call
            else []
            for step, routine in zip(self.steps, self._routines, strict=True)
        ]
        starts = list(itertools.accumulate(map(len, records), initial=len(records)))[:-1]
        return np.array([*starts, *itertools.chain(*records), 0], np.int64)


class Workspace:
    """The memory of one call at a time."""

    def __init__(self, plan: Plan, table: Array) -> None:
        self.arena = aligned_empty((plan.arena_size + plan.threads * plan.scratch_size,), UINT8)
        self.fault = np.zeros(3, np.int64)
        self.control = np.zeros(Control.BASES + Base.PORTS + len(plan.inputs) + len(plan.outputs) + 1, np.int64)
        self.address = self.control.ctypes.data
        self.control[Control.TABLE] = table.ctypes.data
        self.control[Control.SCRATCH] = self.arena.ctypes.data + plan.arena_size
        self.control[Control.SCRATCH_SIZE] = plan.scratch_size
        self.control[Control.BASES + Base.ARENA] = self.arena.ctypes.data
        self.control[-1] = self.fault.ctypes.data
        self.words = self.control.data  # quicker than NumPy for single elements
        self.ports: list[Array] = []


class Program:
    """Call it with the inputs in order, from any number of threads at once."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._table = plan.table(lambda data: data.ctypes.data)
        self._run = building.load(plan.code)
        self._idle: list[Workspace] = []
        self._stretches = []
        for is_native, steps in itertools.groupby(enumerate(plan.steps), lambda entry: entry[1].call is not None):
            numbers = [number for number, _ in steps]
            self._stretches += [(numbers[0], numbers[-1] + 1)] if is_native else [(n, n + 1) for n in numbers]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        workspace = self.begin(inputs)
        for first, stop in self._stretches:
            self.run(workspace, first, stop)
        outputs, workspace.ports = workspace.ports[len(inputs) :], []
        self._idle.append(workspace)
        return outputs

    def begin(self, inputs: Sequence[Array]) -> Workspace:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self.plan, self._table)
        outputs = [np.empty(view.shape, view.dtype) for view in self.plan.outputs]
        workspace.ports = [*map(np.ascontiguousarray, inputs), *outputs]
        for index, array in enumerate(workspace.ports, Control.BASES + Base.PORTS):
            workspace.words[index] = array.ctypes.data
        workspace.words[Control.THREADS] = threads.claim(self.plan.threads)
        return workspace

    def run(self, workspace: Workspace, first: int, stop: int) -> None:
        """Steps that are all native, or one that is not."""
        step = self.plan.steps[first]
        if step.call is None:
            *operands, result = (view.array(self._memory(workspace, view.buffer)) for view in step.views)
            result[...] = reference.evaluate(step.ops[0], operands)
            return
        workspace.words[Control.FIRST], workspace.words[Control.STOP] = first, stop
        self._run(workspace.address)
        if workspace.fault[0]:
            number, index, size = workspace.fault
            op = next(op for op in self.plan.steps[number - 1].ops if getattr(op, "checked", False))
            raise error_at(op, f"index {index} is outside an axis of {size}")

    def _memory(self, workspace: Workspace, buffer: Buffer) -> Array:
        if buffer.data is not None:
            return buffer.data
        return workspace.arena[self.plan.offsets[buffer] :] if buffer.port is None else workspace.ports[buffer.port]
