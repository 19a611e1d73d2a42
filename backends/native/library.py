"""A compiled model as a shared library that needs only TVM's runtime. It exports two functions:

signature()                          the address of a C string of JSON: the instruction set, inputs and outputs
run(threads, inputs..., outputs...)  fills the outputs
"""

import ctypes
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi

from ...dialects.errors import Place, QuantirError
from ...dialects.names import error_at
from ...dialects.tensors import Array, Tensor
from ..files import replacing
from . import driver, threads
from .building import exported_code
from .code import Cell, Memory, Value, constant, minimum, when
from .code.flow import block, sequence
from .code.memory import pointer
from .code.tir import tirx, tvm
from .driver import Base, Control
from .isa import supported
from .program import Plan
from .views import ALIGNMENT

FORMAT = 1
MOST_DATA = 2**31 - 2**26
"""What position-independent code can reach."""

# LLVM's assembler embeds the data file far faster than any constant in the IR.
_DATA_MODULE = """
module asm ".section .rodata"
module asm ".balign {alignment}"
module asm "quantir_data: .incbin \\22{path}\\22"
@quantir_data = external hidden global i8
define hidden i64 @quantir_data_address() {{ ret i64 ptrtoint (ptr @quantir_data to i64) }}
!llvm.module.flags = !{{!0}}
!0 = !{{i32 2, !"tvm_target", !"{{\\22kind\\22: \\22llvm\\22}}"}}
"""


def write(plan: Plan, input_names: Sequence[str], output_names: Sequence[str], path: str | os.PathLike[str]) -> None:
    for step in plan.steps:
        if step.call is None:
            raise error_at(step.ops[0], "has no native kernel, so a library cannot hold it; cut it off with prune")
    if (linker := shutil.which("cc")) is None:
        raise QuantirError("linking a library needs a C compiler, and there is no `cc` on the PATH")
    signature = {
        "format": FORMAT,
        "isa": plan.isa.name,
        **{
            key: [{"name": n, "shape": v.shape, "dtype": v.dtype.name} for n, v in zip(names, views, strict=True)]
            for key, names, views in (("inputs", input_names, plan.inputs), ("outputs", output_names, plan.outputs))
        },
    }
    with replacing(path) as library, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table_offset = _write_data(plan, json.dumps(signature), folder / "data")
        quoted = "".join(f"\\5C{byte:03o}" for byte in os.fsencode(folder / "data"))
        (folder / "data.ll").write_text(_DATA_MODULE.format(alignment=ALIGNMENT, path=quoted))
        tvm.runtime.load_module(str(folder / "data.ll")).write_to_file(str(folder / "data.o"))
        entry = exported_code([_run_function(plan, table_offset), _signature_function()])
        for index, code in enumerate([entry, *plan.code.objects]):
            (folder / f"{index}.o").write_bytes(code)
        # Kernels bind within the library, so that two models in one process never meet.
        command = [linker, "-shared", "-Wl,-Bsymbolic", "-o", library, *sorted(folder.glob("*.o")), "-lm"]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise QuantirError(f"linking failed: {result.stderr.strip()}", Place(str(path)))


def _write_data(plan: Plan, signature: str, path: Path) -> int:
    """Write the signature, the constants and then the table of steps, and return where that starts."""
    with path.open("wb") as file:
        file.write(signature.encode() + b"\0")
        offsets: dict[tuple[int, int], int] = {}

        def append(data: Array) -> int:
            if (key := (data.ctypes.data, data.nbytes)) not in offsets:
                offsets[key] = file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
                if offsets[key] + data.nbytes > MOST_DATA:
                    raise QuantirError(f"a library holds at most {MOST_DATA / 1e9:.1f} GB of weights")
                file.write(data.reshape(-1).view(np.uint8).data)
            return offsets[key]

        return append(plan.table(append))


def _signature_function() -> Any:
    function = tirx.PrimFunc([], tirx.Return(tirx.call_extern("int64", "quantir_data_address")))
    return function.with_attr("global_symbol", "signature")


def _address(pointer_expr: Any) -> Value:
    return Value(tirx.reinterpret("uint64", pointer_expr), np.uint64).view(np.int64)


def _run_function(plan: Plan, table_offset: int) -> Any:
    asked = tirx.Var("threads", "int64")
    ports = [
        tirx.decl_buffer(view.shape, view.dtype.name, f"tensor{index}", data_alignment=1)
        for index, view in enumerate((*plan.inputs, *plan.outputs))
    ]
    words = Control.BASES + Base.PORTS + len(ports) + 1
    head = -(-(words + 3) * 8 // ALIGNMENT) * ALIGNMENT
    with block() as statements:
        count = Cell(constant(1))
        with when(Value(asked, np.int64) > 1):
            pool = Value(tirx.call_packed("runtime.NumThreads"), np.int32).cast(np.int64)
            count.value = minimum(Value(asked, np.int64), pool)
        size = count.value * plan.scratch_size + (head + plan.arena_size)
        start = _address(tirx.TVMBackendAllocWorkspace(1, 0, size.view(np.uint64).expr, 1, 8))
        data = Value(tirx.call_extern("int64", "quantir_data_address"), np.int64)
        arena, control = start + head, Memory.at_address(start, np.int64)
        fields = [data + table_offset, 0, len(plan.steps), count.value, arena + plan.arena_size, plan.scratch_size]
        bases = [data, arena, *(_address(port.data) for port in ports), start + 8 * words]
        for index, word in enumerate([*fields, *bases, 0]):
            control.store(index, constant(word))
        driver.launch(control)
        fault = control.load(words)
        statements.append(tirx.Evaluate(tirx.TVMBackendFreeWorkspace(1, 0, pointer(start))))
        message = [tvm.ir.StringImm("an index is outside the axis that it picks from")]
        statements.append(tirx.AssertStmt(fault.equals(0).expr, tvm.ir.StringImm("IndexError"), message))
    return tirx.PrimFunc([asked, *ports], sequence(statements)).with_attr("global_symbol", "run")


class Library:
    """A loaded library. Loading one runs its code."""

    def __init__(self, path: str | os.PathLike[str], thread_count: int | None = None) -> None:
        place, self.threads = Place(str(path)), thread_count or threads.available_threads()
        if not Path(path).is_file():
            raise QuantirError("there is no such file", place)
        try:
            # The loader knows libraries by name, and would give back an earlier file of the same name.
            with tempfile.TemporaryDirectory() as folder:
                (link := Path(folder, "model.so")).symlink_to(Path(path).resolve())
                self._module = tvm_ffi.load_module(link)
            signature = json.loads(ctypes.string_at(self._module["signature"]()))
        except RuntimeError, AttributeError:
            raise QuantirError("this is no native export; open a model with quantir.load first", place) from None
        if signature["format"] != FORMAT:
            raise QuantirError(f"the library has format {signature['format']}; export it again", place)
        if signature["isa"] not in supported():
            raise QuantirError(f"the library needs {signature['isa']}, which this CPU lacks; export it here", place)
        self.inputs, self.outputs = (
            [(port["name"], Tensor(tuple(port["shape"]), np.dtype(port["dtype"]))) for port in signature[key]]
            for key in ("inputs", "outputs")
        )
        self._run = self._module["run"]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        for array, (name, tensor) in zip(inputs, self.inputs, strict=True):
            if array.shape != tensor.shape:
                raise QuantirError(
                    f"input '{name}' has shape {list(array.shape)}, but the model takes {list(tensor.shape)}"
                )
        outputs = [np.empty(tensor.sizes, tensor.dtype) for _, tensor in self.outputs]
        try:
            self._run(
                threads.claim(self.threads), *(np.require(array, requirements=["C", "W"]) for array in inputs), *outputs
            )
        except IndexError as error:
            raise QuantirError(str(error)) from None
        return outputs
