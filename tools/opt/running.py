"""Running a pipeline while the user watches: dumps, diffs, times and numerics."""

import difflib
import re
import sys
import time
import zlib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from ...dialects import graph
from ...dialects.dense import MOST_LISTED, dense_text, is_splat
from ...dialects.errors import QuantirError
from ...dialects.tensors import Array
from ...dialects.text import make_context, print_text


def render(module: ModuleOp, arguments: Namespace, most: int | None = None) -> str:
    """An elided constant shows a checksum, so that a change to it shows too."""
    most = most if arguments.elide is None else arguments.elide

    def spell(array: Array) -> str:
        kept = most is None or array.size <= most or is_splat(array)
        return dense_text(array) if kept else f'elided<"{zlib.crc32(array.tobytes()):08x}">'

    return print_text(module, spell, arguments.generic, arguments.places)


class PassRunner:
    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.times: list[tuple[str, float]] = []
        self.prints_all_after = arguments.print_after_all or (arguments.print_changed and not arguments.print_after)
        watched = "print_before_all", "print_before", "print_after", "print_diff", "timing", "check_numerics"
        self.opens_pipelines = self.prints_all_after or any(getattr(arguments, name) for name in watched)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.times.append((name, time.perf_counter() - start))

    def report_times(self) -> None:
        total = sum(seconds for _, seconds in self.times)
        for name, seconds in [*self.times, ("total", total)]:
            print(f"{seconds:10.4f} s {seconds / (total or 1):7.1%}  {name}", file=sys.stderr)

    def run(self, passes: Sequence[ModulePass], module: ModuleOp) -> None:
        arguments = self.arguments
        for step in passes:
            inner = getattr(step, "passes", None) if self.opens_pipelines else None
            prints_after = step.name in arguments.print_after or (self.prints_all_after and not inner)
            diffs = arguments.print_diff and not inner
            compares = diffs or (prints_after and arguments.print_changed)
            before = render(module, arguments, MOST_LISTED) if compares else ""
            if step.name in arguments.print_before or (arguments.print_before_all and not inner):
                self._dump(f"Before {step.name}", module)
            if inner:
                self.run(inner(), module)
            else:
                self._apply(step, module)
            after = render(module, arguments, MOST_LISTED) if compares else ""
            if prints_after and (before != after or not arguments.print_changed):
                self._dump(f"After {step.name}", module)
            if diffs:
                sys.stderr.writelines(_diff(before, after, step.name))

    def _apply(self, step: ModulePass, module: ModuleOp) -> None:
        check = None
        if self.arguments.check_numerics:
            from ...passes.pipelines.numerics import NumericsCheck

            check = NumericsCheck(module, self.arguments.input)
        try:
            with self.timed(step.name):
                _apply(step, module)
            if not self.arguments.disable_verify:
                _verify_after(step, module)
            if check:
                check.verify(step, module)
        except QuantirError:
            if self.arguments.print_failed:
                self._dump(f"After {step.name} Failed", module)
            raise

    def _dump(self, title: str, module: ModuleOp) -> None:
        sys.stderr.write(f"// -----// IR Dump {title} //----- //\n{render(module, self.arguments)}\n")


def _apply(step: ModulePass, module: ModuleOp) -> None:
    try:
        step.apply(make_context(), module)
    except DiagnosticException as error:
        raise QuantirError(f"{step.name} failed: {error}") from None


def _verify_after(step: ModulePass, module: ModuleOp) -> None:
    try:
        graph.verify(module)
    except QuantirError as error:
        raise QuantirError(f"{step.name} left invalid IR: {error.message}", error.place) from None


def _diff(before: str, after: str, name: str) -> Iterator[str]:
    """Lines that differ only in their SSA numbers count as equal, since one new op renumbers all after it."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    if before == after:
        yield f"// {name} changed nothing\n"
        return
    keys = [[re.sub(r"%\d+", "%", line) for line in lines] for lines in (old, new)]
    matcher = difflib.SequenceMatcher(None, *((old, new) if keys[0] == keys[1] else keys), autojunk=False)
    yield f"--- before {name}\n+++ after {name}\n"
    for hunk in matcher.get_grouped_opcodes():
        yield f"@@ -{hunk[0][1] + 1},{hunk[-1][2] - hunk[0][1]} +{hunk[0][3] + 1},{hunk[-1][4] - hunk[0][3]} @@\n"
        for tag, old_start, old_stop, new_start, new_stop in hunk:
            if tag != "equal":
                yield from (f"-{line}" for line in old[old_start:old_stop])
            yield from (f"{' ' if tag == 'equal' else '+'}{line}" for line in new[new_start:new_stop])
