"""`quantir`: the group of commands, and how any of them ends."""

import importlib
import signal
import sys
import warnings
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import click

from .commands.terminal import printable

COMMANDS = ("quantize", "run", "compare", "prune", "export", "inspect", "bench")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f".commands.{cmd_name}", __package__).command

    def invoke(self, ctx: click.Context) -> Any:
        from ..dialects.errors import QuantirError

        try:
            return super().invoke(ctx)
        except QuantirError as error:
            message = str(error)
        except MemoryError:
            message = "out of memory; try a smaller batch or input shape"
        click.echo(f"error: {printable(message, keep_lines=True)}", err=True)
        ctx.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="quantir")
def quantir() -> None:
    """Quantize a model to int8, see where its error is, and run or export it."""


class WithoutTorch(Loader):
    """TVM imports torch if it finds it, which costs a second and 200 MB. No command needs it."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "torch" else None

    def exec_module(self, module: ModuleType) -> None:
        raise ModuleNotFoundError("the commands do not import torch", name=module.__name__)


def main() -> None:
    sys.meta_path.insert(0, WithoutTorch())
    # Python's own handler would wait for the end of a long call into LLVM or NumPy.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    warnings.formatwarning = lambda message, *_, **__: f"warning: {printable(str(message), keep_lines=True)}\n"
    quantir()
