"""From routines to loaded machine code, through a cache of object files."""

import hashlib
import inspect
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ...dialects import quant
from . import code_cache, driver
from .code import Function, Memory
from .code.tir import tirx, tvm
from .isa import GENERIC, Isa
from .kernel import Routine
from .threads import available_threads


class Code(NamedTuple):
    objects: list[bytes]
    """Every kernel, and `quantir_work`, which calls them by their place in the list of routines."""
    scratch_size: int


def build(routines: Sequence[Routine], isa: Isa) -> Code:
    symbols = [f"quantir_{_digest(routine)}" for routine in routines]
    writers: dict[str, Callable[[], tuple[Any, int]]] = {
        symbol: partial(routine.write, symbol) for symbol, routine in zip(symbols, routines, strict=True)
    }
    writers[_digest("pause", isa)] = lambda: (driver.pause_function(isa), 0)
    writers[_digest(symbols, isa)] = lambda: (driver.work_function(isa, symbols), 0)
    entries = {key: code_cache.read(key) for key in writers}
    missing = [key for key, entry in entries.items() if entry is None]

    def compile_one(key: str) -> code_cache.Entry:
        function, scratch_size = writers[key]()
        module = _llvm(tvm.IRModule({"main": function}), isa.target)
        return code_cache.write(key, code_cache.Entry(object_code(module), scratch_size))

    if missing:
        pool = ThreadPoolExecutor(available_threads())
        try:
            entries.update(zip(missing, pool.map(compile_one, missing), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
        code_cache.trim()
    found = [entry for entry in entries.values() if entry]
    return Code([entry.code for entry in found], max(entry.scratch_size for entry in found))


def load(code: Code) -> Callable[[int], Any]:
    """A function that takes the address of a control block, and runs it."""
    import tvm_ffi_orcjit

    module = tvm_ffi_orcjit.default_session().load_module([*code.objects, _launcher()])
    function = module.get_function("run")
    return lambda address, module=module: function(address)  # the code lives only as long as its module


@cache
def _launcher() -> bytes:
    key = _digest("launch", GENERIC)
    if entry := code_cache.read(key):
        return entry.code
    function = Function("run", 1)
    with function.body() as (address,):
        driver.launch(Memory.at_address(address, "int64"))
    return code_cache.write(key, code_cache.Entry(exported_code([function.tir]), 0)).code


def _llvm(functions: Any, target: Any) -> Any:
    """Our functions are written in their final form, so TVM's optimizing passes have nothing to do."""
    return tvm.get_global_func("target.build.llvm")(functions, target)


def exported_code(functions: Sequence[Any]) -> bytes:
    """Functions that TVM's runtime can call, for any CPU of this architecture."""
    target, passes = tvm.target.Target("llvm", host="llvm"), tirx.transform
    module = tvm.IRModule({str(function.attrs["global_symbol"]): function for function in functions})
    for step in (passes.BindTarget(target), passes.MakePackedAPI(), passes.LowerTVMBuiltin(), passes.LowerIntrin()):
        module = step(module)
    return object_code(_llvm(module, target.host))


def object_code(module: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "code.o")
        module.write_to_file(str(path))
        return path.read_bytes()


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((_generator_version(), parts)).encode()).hexdigest()[:32]


@cache
def _generator_version() -> tuple[str, str]:
    """Covers the generator's own source, so that an edit to it never meets stale code."""
    # Kernels also take a few constants from the ops that they compute.
    sources = [
        *sorted(Path(__file__).parent.rglob("*.py")),
        *(Path(inspect.getfile(op)) for op in (quant.QAttentionOp, quant.QSoftmaxOp)),
    ]
    return tvm.__version__, hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
