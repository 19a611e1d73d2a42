"""`quantir.compile`."""

from xdsl.dialects.builtin import ModuleOp

from ..passes.execution import Runner


def compile(module: ModuleOp, backend: str = "native", threads: int | None = None) -> Runner:
    """A function from arrays by input name to a list of new arrays. `threads` is all cores by default."""
    return Runner(module, backend, threads)
