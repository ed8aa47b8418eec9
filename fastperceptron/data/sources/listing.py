"""From a path, URI, glob or list to files, their format and their hive keys."""

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.fs as pafs

from ...errors import DataError

_FORMATS = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "ipc"),
    **dict.fromkeys(["csv", "tsv", "tab"], "csv"),
}
_URI = re.compile(r"[A-Za-z][\w+.-]+://")
_WILDCARD = re.compile(r"[*?\[]")


class File(NamedTuple):
    filesystem: Any
    path: str
    keys: dict[str, Any]  # columns that live in the path alone, as Arrow scalars

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, pafs.LocalFileSystem)


def _suffix(path: str) -> str:
    name = posixpath.basename(path).lower().removesuffix(".gz").removesuffix(".zst")
    return name.rpartition(".")[2] if "." in name else ""


def format_of(files: Sequence[File]) -> str:
    """Go by the names' endings. A file with an unknown ending is taken for Parquet."""
    examples = {}
    for file in files:
        suffix = _suffix(file.path)
        examples["csv" if suffix == "txt" else _FORMATS.get(suffix, "parquet")] = file.path
    if len(examples) > 1:
        one, other = list(examples.values())[:2]
        raise DataError(f"{one!r} and {other!r} differ in format: choose the files with a glob")
    return next(iter(examples))


def _is_data(path: str, root: str) -> bool:
    """Markers, checksums and unfinished output start with _ or a dot. A hive key may, too."""
    parts = path[len(root) :].split("/")
    return not any(part.startswith(("_", ".")) and "=" not in part for part in parts)


def _is_part(path: str) -> bool:
    """Hive and Impala write numbered parts with no ending. A README has no number."""
    suffix = _suffix(path)
    return suffix in _FORMATS if suffix else any(map(str.isdigit, posixpath.basename(path)))


def _in_folder(filesystem: Any, root: str) -> list[str]:
    found = filesystem.get_file_info(pafs.FileSelector(root, recursive=True))
    if any(info.base_name == "_delta_log" for info in found):
        raise DataError(
            f"{root!r} is a Delta table, whose folder also holds deleted rows: "
            "open it with a Delta reader and pass its pyarrow dataset"
        )
    paths = sorted(info.path for info in found if info.is_file)
    return [path for path in paths if _is_data(path, root) and _is_part(path)]


def _expand(location: str) -> tuple[Any, str, list[str]]:
    """Return the filesystem, the folder below which hive keys count, and the files."""
    if _URI.match(location):
        filesystem, path = pafs.FileSystem.from_uri(location)
    else:
        filesystem = pafs.LocalFileSystem()
        path = os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/")
    path = path.rstrip("/") or "/"
    kind = filesystem.get_file_info(path).type
    if kind == pafs.FileType.File:
        return filesystem, posixpath.dirname(path), [path]
    if kind == pafs.FileType.Directory:
        if paths := _in_folder(filesystem, path):
            return filesystem, path, paths
        raise DataError(f"the folder {location!r} holds no Parquet, Arrow or CSV file, so no rows")
    if (wildcard := _WILDCARD.search(path)) and isinstance(filesystem, pafs.LocalFileSystem):
        root = posixpath.dirname(path[: wildcard.start()])
        matches = sorted(found.replace(os.sep, "/") for found in glob.glob(path, recursive=True))
        paths = [
            file
            for match in matches
            if _is_data(match, root)
            for file in (_in_folder(filesystem, match) if os.path.isdir(match) else [match])
        ]
        if paths:
            return filesystem, root, list(dict.fromkeys(paths))
    raise FileNotFoundError(f"no such file or folder: {location!r}")


def _typed(texts: list[str | None]) -> pa.Array:
    values = pa.array(texts, pa.string())
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(kind)
    return values


def list_files(locations: Sequence[Any]) -> list[File]:
    expanded = [_expand(os.fspath(location)) for location in locations]
    shared = os.path.commonpath(["/" + root.lstrip("/") for _, root, _ in expanded])
    depth = len([part for part in shared.split(os.sep) if part])
    files = []
    for filesystem, _, paths in expanded:
        for path in paths:
            pairs = (part.partition("=") for part in path.lstrip("/").split("/")[depth:-1])
            keys = {unquote(key): unquote(value) for key, equals, value in pairs if equals}
            files.append(File(filesystem, path, keys))
    for key in {key for file in files for key in file.keys}:
        having = [file.keys for file in files if key in file.keys]
        texts = [
            None if keys[key] == "__HIVE_DEFAULT_PARTITION__" else keys[key] for keys in having
        ]
        for keys, value in zip(having, _typed(texts), strict=True):
            keys[key] = value
    return files
