"""A `.pt2` file: a zip of one JSON program and raw tensors. Whatever else it holds, such as pickles, is never read."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import Array, tensor_type
from ..lowering.unsupported import Unsupported, choose
from .program import import_program
from .schema import STORED_TYPES, Json, element_type

SCHEMA_VERSION = 8
MOST_INFLATION = 100
"""torch does not compress the members. A zip tool may have, but not by more than this."""

_REMEDY = "save it with torch.export.save of torch 2.9 or later, or use quantir.from_torch"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, VerifyException, Unsupported)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


def read(path: str | os.PathLike[str], shapes: Mapping[str, Sequence[int]] | None = None) -> ModuleOp:
    place = Place(os.fspath(path))
    try:
        with zipfile.ZipFile(path) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MOST_INFLATION * os.path.getsize(path):
                raise QuantirError(f"the archive unpacks to over {MOST_INFLATION} times its size; {_REMEDY}", place)
            archive = _Archive(zipped, place)
            return import_program(archive.program, archive.tensor, shapes, place)
    except OSError as error:
        raise QuantirError(f"cannot read the model: {error.strerror or error}", place) from None
    except _DAMAGE + _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise QuantirError(f"this is no valid .pt2 file ({cause}); {_REMEDY}", place) from None


class _Archive:
    def __init__(self, zipped: zipfile.ZipFile, place: Place) -> None:
        self.place = place
        # Every member lies in one folder, which is named after the file as it was saved.
        members = {name.partition("/")[2]: name for name in zipped.namelist()}
        self.member = cache(lambda name: zipped.read(members[name]))
        if "data/weights/model_weights_config.json" not in members:
            raise QuantirError(f"this archive holds no weights that can be read without unpickling; {_REMEDY}", place)
        if self.member("byteorder") != b"little":
            raise QuantirError("this archive was saved on a big-endian machine; export the model again here", place)
        document = json.loads(self.member("models/model.json"))
        if (version := document["schema_version"]["major"]) != SCHEMA_VERSION:
            raise QuantirError(f"its schema has version {version}, not {SCHEMA_VERSION}; use quantir.from_torch", place)
        self.program: Json = document["graph_module"]
        self.stored: dict[str, tuple[str, Json]] = {
            name: (f"data/{kind}/{entry['path_name']}", entry)
            for kind in ("weights", "constants")
            for name, entry in json.loads(self.member(f"data/{kind}/model_{kind}_config.json"))["config"].items()
        }

    def tensor(self, name: str) -> Array:
        import ml_dtypes

        member, entry = self.stored[name]
        if entry["use_pickle"]:
            message = f"tensor {name!r} is pickled, and unpickling could run code; make it a plain tensor"
            raise QuantirError(message, self.place)
        meta = entry["tensor_meta"]
        stored = choose(STORED_TYPES, meta["dtype"], "element type")
        dtype = np.dtype(ml_dtypes.bfloat16 if stored == "bfloat16" else stored)
        shape, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
        tensor_type(shape, wanted := element_type(meta["dtype"]))
        offset, steps = meta["storage_offset"]["as_int"] * dtype.itemsize, [step * dtype.itemsize for step in strides]
        if 0 in shape:
            return np.empty(shape, wanted)
        data, last = self.member(member), sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
        if min([offset, *steps]) < 0 or offset + last + dtype.itemsize > len(data):
            raise QuantirError(f"tensor {name!r} lies outside its data; the file is damaged", self.place)
        return np.ndarray(shape, dtype, data, offset, steps).astype(wanted, copy=False)
