"""The parser for `relay.lark`. Its tables take a tenth of a second to build, so they are kept on disk."""

import marshal
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

from ...dialects.cache import cache_folder


def load_parser(builder: lark.Transformer[Any, Any]) -> lark.Lark:
    """Lark's own cache is a pickle in a folder that others can write to. This one holds only lists and strings."""
    grammar = Path(__file__).with_name("relay.lark").read_text()
    path = cache_folder() / f"relay-{lark.__version__}-{zlib.crc32(grammar.encode()):08x}.tables"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:4] == _checksum(stored[4:]):
            return lark.Lark._load_from_dict(*marshal.loads(stored[4:]), transformer=builder)
    parser = lark.Lark(grammar, parser="lalr", lexer="basic", start=["program", "type"])
    tables = _plain(parser.memo_serialize([TerminalDef, Rule]))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(stored := marshal.dumps(tables)) + stored)
    return lark.Lark._load_from_dict(*tables, transformer=builder)


def _checksum(data: bytes) -> bytes:
    """Tells a whole file from one that another process is still writing."""
    return zlib.crc32(data).to_bytes(4) if data else b"none"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return str(value) if isinstance(value, str) else value
