"""What the reader and the writer of saved models share: the header, and the digest that names a weights file.

// quantir format 1
// weights: "model.1f2e3d4c5b6a7988.weights"
"""

import hashlib
import json
import re
from collections.abc import Mapping

import numpy as np

from .tensors import Array

FORMAT = 1
HEADER_LENGTH = 4096
"""The header lies within this many characters, so that comments may stand above it."""

_VERSION = re.compile(r"^[ \t]*// quantir format (\S+)", re.MULTILINE)
_WEIGHTS = re.compile(r'^[ \t]*// weights: ("(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")', re.MULTILINE)
_WEIGHTS_NAME = re.compile(r"[^/\\\x00]*\.([0-9a-f]{16})\.weights")


def header(weights: str | None) -> str:
    return f"// quantir format {FORMAT}\n" + (f"// weights: {json.dumps(weights)}\n" if weights else "")


def read_header(text: str) -> tuple[str | None, str | None]:
    """The format's version and the name of the weights file, where the text gives them."""
    version, weights = (pattern.search(text, 0, HEADER_LENGTH) for pattern in (_VERSION, _WEIGHTS))
    return version[1] if version else None, json.loads(weights[1]) if weights else None


def digest(arrays: Mapping[str, Array]) -> str:
    state = hashlib.sha256()
    for key, array in sorted(arrays.items()):
        state.update(f"{key} {array.dtype} {array.shape}".encode())
        state.update(np.ascontiguousarray(array).data)
    return state.hexdigest()[:16]


def digest_in(name: str) -> str | None:
    """The digest in the name of a weights file. None for any other name, and for a path."""
    return found[1] if (found := _WEIGHTS_NAME.fullmatch(name)) else None
