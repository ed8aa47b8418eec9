"""Paths and URIs."""

import os
import posixpath
import re
from pathlib import Path
from typing import Any

from ..errors import DataError, without_secrets

Location = str | os.PathLike[str]

_URI = re.compile(r"[A-Za-z][\w+.-]+://")


def shown(location: Location) -> str:
    """Quote a location for a message."""
    return repr(without_secrets(os.fspath(location)))


def locate(location: Location) -> tuple[Any, str]:
    """Return the filesystem of a path or URI, and the path within it."""
    import pyarrow as pa
    import pyarrow.fs as pafs

    location = os.fspath(location)
    if not _URI.match(location):
        path = os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/")
        return pafs.LocalFileSystem(), path
    try:
        filesystem, path = pafs.FileSystem.from_uri(location)
    except (pa.ArrowException, OSError, ImportError, ValueError) as error:
        # Arrow's message quotes the URI, or any part of it.
        reason = "" if without_secrets(location) != location else f": {error}"
        raise DataError(f"cannot open the URI {shown(location)}{reason}") from None
    return filesystem, path.rstrip("/") or "/"


def local_path(location: Location) -> Path | None:
    """Return None for a URI that is not on this machine."""
    location = os.fspath(location)
    if not _URI.match(location):
        return Path(location).expanduser()
    return Path(locate(location)[1]) if location.startswith("file:") else None


def address(filesystem: Any, path: str) -> str:
    """Return one spelling of a file's place, without any keys or options."""
    return path if filesystem.type_name == "local" else f"{filesystem.type_name}://{path}"


def file_name(location: Location) -> str:
    local = local_path(location)
    return local.name if local else posixpath.basename(os.fspath(location).partition("?")[0])


def inside(folder: Location, name: str) -> Location:
    if local := local_path(folder):
        return local / name
    path, mark, options = os.fspath(folder).partition("?")
    return f"{path.rstrip('/')}/{name}{mark}{options}"


def size_of(location: Location) -> int | None:
    """Return None if there is no such file."""
    filesystem, path = locate(location)
    return filesystem.get_file_info(path).size


def open_for_reading(location: Location) -> Any:
    try:
        if local := local_path(location):
            return open(local, "rb")
        filesystem, path = locate(location)
        return filesystem.open_input_stream(path, compression=None)
    except FileNotFoundError:
        raise FileNotFoundError(f"no such file: {shown(location)}") from None
