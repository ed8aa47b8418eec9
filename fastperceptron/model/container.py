"""The model file's bytes: a JSON header and raw arrays under a checksum. See docs/model-file.md."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import ModelFileError
from ..runtime.atomic import replacing
from ..runtime.locations import Location, open_for_reading, shown

FORMAT_VERSION = 2
_MAGIC = b"\x89FASTPERCEPTRON\n"
_PREFIX = struct.Struct("<16sIQ")  # the magic, the format's version, the header's length
_DIGEST_SIZE = 32


class Content(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, ndarray]
    version: int = FORMAT_VERSION


def plain(value: Any) -> Any:
    """Return a parameter as JSON can hold it. A random generator becomes None."""
    if isinstance(value, Mapping):  # JSON's keys are text, and class labels need not be
        return {"items": [[plain(key), plain(item)] for key, item in value.items()]}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return [plain(item) for item in value] if hasattr(value, "__len__") else None


def write(path: Location, content: Content) -> None:
    arrays = {
        name: np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        for name, array in content.arrays.items()
    }
    index = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps({**content.header, "arrays": index}, default=plain).encode()
    prefix, digest = _PREFIX.pack(_MAGIC, content.version, len(header)), hashlib.sha256()
    with replacing(path) as draft, open(draft, "wb") as file:
        for part in (prefix, header, *map(ndarray.tobytes, arrays.values())):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


@contextmanager
def blaming(path: Location) -> Iterator[None]:
    """Turn whatever a malformed header causes into an error that names the file."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ModelFileError(f"{shown(path)} is damaged: {error}") from None


def _arrays(index: list[Any], data: memoryview) -> dict[str, ndarray]:
    arrays, at = {}, 0
    for name, code, shape in index:
        dtype = np.dtype(code)
        if name != "classes" and code != ("<i8" if name == "witness" else "<f8"):
            raise ValueError(f"the array {name!r} has the type {code!r}")
        stored = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        arrays[name], at = stored.astype(dtype.newbyteorder("=")), at + stored.nbytes
    return arrays


def read(path: Location) -> Content:
    name = shown(path)
    with open_for_reading(path) as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
            raise ModelFileError(f"{name} is not a fastperceptron model file")
        _, version, header_size = _PREFIX.unpack(prefix)
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, newer than the {FORMAT_VERSION} that this "
                "fastperceptron reads: upgrade it"
            )
        rest = memoryview(file.read())
    body, digest = rest[:-_DIGEST_SIZE], hashlib.sha256(prefix)
    digest.update(body)
    if digest.digest() != rest[-_DIGEST_SIZE:]:
        raise ModelFileError(f"{name} is damaged: its checksum does not match")
    with blaming(path):
        header = json.loads(bytes(body[:header_size]))
        return Content(header, _arrays(header["arrays"], body[header_size:]), version)
