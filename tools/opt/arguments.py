"""The command line. Flags take the spellings of both mlir-opt and xdsl-opt; argparse starts faster than click."""

import argparse
import re
from collections.abc import Iterable, Sequence

from ...dialects.errors import QuantirError, suggest
from ...passes.pipelines.registry import Registry, available_passes

ELIDED_ABOVE = 16


def parse_arguments(words: Sequence[str]) -> tuple[argparse.Namespace, Registry]:
    """The arguments, whose `steps` are pipeline texts, and the passes that those may name."""
    # mlir-opt takes a long flag with one dash too.
    words = [f"-{word}" if re.match(r"-[a-z][a-z-]{2,}(=|$)", word) else word for word in words]
    parser = _parser()
    registry = available_passes(parser.parse_known_args(_spelled_as_pipelines(words, available_passes()))[0].load)
    arguments, unknown = parser.parse_known_args(_spelled_as_pipelines(words, registry))
    for word in unknown:
        flags = [*re.findall(r"--[a-z-]+", parser.format_help()), *(f"--{name}" for name in registry)]
        parser.error(f"unknown argument '{word}'{suggest(word.partition('=')[0], set(flags))}")
    if arguments.input and not arguments.check_numerics:
        parser.error("--input gives data to --check-numerics; the model is the argument without a flag")
    for name in arguments.print_before + arguments.print_after:
        if name not in registry:
            raise QuantirError(f"there is no pass '{name}' to print at{suggest(name, registry)}")
    return arguments, registry


def _spelled_as_pipelines(words: Iterable[str], registry: Registry) -> list[str]:
    """`--cse` and `--name='option=1'` become `-p` arguments, in their place."""
    flags = [(word, *word.removeprefix("--").partition("=")[::2]) for word in words]
    return [
        f"--passes={name}{{{options}}}" if word.startswith("--") and name in registry else word
        for word, name, options in flags
    ]


def _names(text: str) -> list[str]:
    return text.split(",")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "quantir-opt",
        usage="%(prog)s [FILE] [-p PIPELINE] [-o OUT] [options]",
        description="Read a model, run passes on it, and print it as MLIR text. Each pass is also a flag: --cse.",
        allow_abbrev=False,
    )

    def flag(group: argparse._ArgumentGroup, dest: str, spellings: str, help: str) -> None:
        group.add_argument(*spellings.split(), dest=dest, action="store_true", help=help)

    def repeated(group: argparse._ArgumentGroup, dest: str, spellings: str, metavar: str, help: str) -> None:
        group.add_argument(*spellings.split(), dest=dest, action="append", default=[], metavar=metavar, help=help)

    group = parser.add_argument_group("input")
    group.add_argument("file", nargs="?", default="-", metavar="FILE", help="a model; by default, standard input")
    group.add_argument("--params", metavar="FILE", help="bind weights by name: safetensors, npz or TVM .params")
    repeated(group, "shapes", "--shape", "NAME=1x3x224x224", "fix an input's shape")
    flag(group, "split", "--split-input-file", "treat the parts between `// -----` lines as separate models")
    flag(group, "verify_diagnostics", "--verify-diagnostics", "require just the errors in `expected-error` comments")

    group = parser.add_argument_group("passes")
    repeated(group, "steps", "-p --passes --pass-pipeline", "PIPELINE", "such as 'cse,name{option=1 other=a,b}'")
    repeated(group, "load", "--load", "FILE.py", "run a file that defines passes, ops or rules")
    flag(group, "check_numerics", "--check-numerics", "name the first pass that changes results beyond its promise")
    group.add_argument("--input", metavar="DATA", help="inputs for --check-numerics; by default, random ones")
    flag(group, "disable_verify", "--disable-verify", "do not verify the IR after each pass")
    flag(group, "roundtrip", "--verify-roundtrip", "require that the result parses back to the same text")

    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output-file", default="-", metavar="OUT", help="by default, standard output")
    flag(group, "generic", "--print-op-generic --mlir-print-op-generic", "print ops in the generic form")
    flag(group, "places", "--print-debuginfo --mlir-print-debuginfo", "print each op's place in the source")
    eliding = f"leave out constants of more than {ELIDED_ABOVE} elements"
    group.add_argument("--elide-constants", dest="elide", action="store_const", const=ELIDED_ABOVE, help=eliding)
    group.add_argument("--mlir-elide-elementsattrs-if-larger", dest="elide", type=int, metavar="N", help="or than N")

    group = parser.add_argument_group("watching passes, on standard error")
    for when in ("before", "after"):
        spellings = f"--print-ir-{when}", f"--mlir-print-ir-{when}"
        every = " ".join(f"{spelling}-all" for spelling in spellings) + " --print-between-passes" * (when == "after")
        flag(group, f"print_{when}_all", every, f"print the IR {when} each pass")
        named = {"action": "extend", "type": _names, "default": [], "metavar": "PASS", "help": f"or {when} these"}
        group.add_argument(*spellings, dest=f"print_{when}", **named)
    flag(group, "print_changed", "--print-ir-after-change --mlir-print-ir-after-change", "only if it changed")
    flag(group, "print_failed", "--print-ir-after-failure --mlir-print-ir-after-failure", "print it if a pass fails")
    flag(group, "print_diff", "--print-ir-diff --diff", "print what each pass changed, as a unified diff")
    flag(group, "timing", "--time-passes --mlir-timing", "print how long each pass took")

    group = parser.add_argument_group("information")
    flag(group, "list_passes", "--list-passes", "list the passes with their options")
    flag(group, "show_dialects", "--show-dialects", "list the dialects with their ops")
    flag(group, "version", "-v --version", "print the version")
    return parser
