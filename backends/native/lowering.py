"""From a function in CPU form to a list of steps over views."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ...dialects import cpu, graph, nn
from ...dialects.base import TensorOp
from ...dialects.nn.build import array_of
from ...dialects.tensors import info
from . import kernels
from .group import Group, copy_formula
from .isa import INT64, UINT8, Isa
from .kernel import Call
from .kernels.conv import Conv
from .kernels.rows import Map
from .kernels.winograd import Winograd
from .views import View

VIEW_OPS = (nn.ReshapeOp, nn.TransposeOp, nn.SliceOp, nn.BroadcastOp)


@dataclass
class Step:
    """A kernel's call, or without one, an op that runs through its NumPy definition on `views`, its result last."""

    ops: list[Operation]
    call: Call | None
    views: list[View]


class Lowering:
    """Ports are numbered: the inputs, the outputs, and last the three words in which a kernel reports a bad index."""

    def __init__(self, function: FuncOp, isa: Isa, threads: int) -> None:
        self.isa, self.threads = isa, threads
        self.steps: list[Step] = []
        ports = [self._new(value, port) for port, value in enumerate((*function.args, *graph.outputs(function)))]
        self.inputs, self.outputs = ports[: len(function.args)], ports[len(function.args) :]
        self.fault = View.new((3,), INT64, len(ports))
        self.views: dict[SSAValue, View] = dict(zip(function.args, self.inputs, strict=True))
        self.places: dict[SSAValue, View] = {}
        self._dense: dict[View, View] = {}
        *body, end = function.body.block.ops
        for value, output in zip(end.operands, self.outputs, strict=True):
            self._place(value, output)
        for op in reversed(body):
            if isinstance(op, nn.ConcatOp):
                for part, view in zip(op.inputs, self._parts(op), strict=True):
                    self._place(part, view)
        for op in body:
            self._lower(op)
        for value, output in zip(end.operands, self.outputs, strict=True):
            self._copy(self._view(value), output, end)
        self._link_weights()

    def _link_weights(self) -> None:
        """Tell each layer where the next one's weights are, and how far apart the threads start in them."""
        calls = [step.call for step in self.steps if step.call]
        layers = [(call, call.kernel.schedule) for call in calls if isinstance(call.kernel, Conv | Winograd)]
        for (call, _), (following, schedule) in zip(layers, layers[1:] + layers[:1], strict=True):
            weights = following.arguments["weights"]
            share = weights.buffer.size // self.threads if schedule.by_panels else 0
            call.arguments["upcoming"] = View(weights.buffer, UINT8, (), ())
            call.arguments["upcoming_share"] = View.of(np.array(share))

    @staticmethod
    def _new(value: SSAValue, port: int | None = None) -> View:
        return View.new(info(value).sizes, info(value).dtype, port)

    def _place(self, value: SSAValue, view: View) -> None:
        """Ask that `value` be computed right where an output or a concat wants it."""
        while isinstance(value, OpResult) and isinstance(op := value.op, nn.ReshapeOp | nn.TransposeOp):
            is_reshape = isinstance(op, nn.ReshapeOp)
            source = view.reshape(info(op.input).sizes) if is_reshape else view.transpose(np.argsort(op.axes).tolist())
            if source is None or (source.shape and source.shape[-1] > 1 and source.strides[-1] != 1):
                return
            value, view = op.input, source
        self.places.setdefault(value, view)

    def _destination(self, value: SSAValue) -> View:
        if value not in self.places:
            self.places[value] = self._new(value)
        return self.places[value]

    def _parts(self, op: nn.ConcatOp) -> list[View]:
        whole, parts, start = self._destination(op.result), [], [0] * info(op.result).rank
        for part in op.inputs:
            parts.append(whole.slice(start, info(part).sizes))
            start[op.axis] += parts[-1].shape[op.axis]
        return parts

    def _view(self, value: SSAValue) -> View:
        if value not in self.views and (array := array_of(value)) is not None:
            self.views[value] = View.of(array)
        return self.views[value]

    def _lower(self, op: Operation) -> None:
        if isinstance(op, nn.ConstantOp):
            return
        if isinstance(op, VIEW_OPS) and math.prod(info(op.result).sizes):
            self.views[op.result] = self._look(op, self._view(op.input))
            return
        results = [self._destination(result) for result in op.results]
        self.views.update(zip(op.results, results, strict=True))
        if isinstance(op, cpu.KernelOp):
            self._fused(op, results)
        elif isinstance(op, nn.ConcatOp):
            for part, view in zip(op.inputs, self._parts(op), strict=True):
                self._copy(self._view(part), view, op)
        elif math.prod(results[0].shape):
            self.steps.append(Step([op], None, [*map(self._view, op.operands), *results]))

    def _look(self, op: nn.ReshapeOp | nn.TransposeOp | nn.SliceOp | nn.BroadcastOp, source: View) -> View:
        shape = info(op.result).sizes
        if isinstance(op, nn.TransposeOp):
            return source.transpose(op.axes)
        if isinstance(op, nn.SliceOp):
            return source.slice([int(start) for start in op.starts], shape, op.steps)  # pyright: ignore
        if isinstance(op, nn.BroadcastOp):
            return source.broadcast(shape)
        return source.reshape(shape) or self._densify(source, op).as_dense(shape)

    def _densify(self, view: View, op: Operation) -> View:
        if view.is_dense:
            return view
        if view not in self._dense:
            self._dense[view] = View.new(view.shape, view.dtype)
            self._copy(view, self._dense[view], op)
        return self._dense[view]

    def _copy(self, source: View, destination: View, op: Operation) -> None:
        if source != destination and math.prod(source.shape):
            call = Call(Map(copy_formula(source, destination)), {"source": source, "destination": destination})
            self.steps.append(Step([op], call, [source, destination]))

    def _fused(self, kernel: cpu.KernelOp, results: list[View]) -> None:
        *body, end = kernel.body.block.ops
        ops = [op for op in body if isinstance(op, TensorOp)]
        outer = dict[SSAValue, SSAValue](zip(kernel.body.block.args, kernel.inputs, strict=True))
        constants = {inner: array for inner, value in outer.items() if (array := array_of(value)) is not None}
        operands = {inner: self._view(value) for inner, value in outer.items() if inner not in constants}
        stored = dict(zip(end.operands, results, strict=True))
        group = Group(
            self.isa, self.threads, ops, operands, constants, stored, lambda view: self._densify(view, ops[0])
        )
        call = kernels.plan(group)
        if any(isinstance(op, cpu.GatherOp) and op.checked for op in ops):
            call.arguments |= {"fault": self.fault, "step": View.of(np.array(len(self.steps) + 1))}
        self.steps.append(Step(body, call, list(call.arguments.values())))
