"""From a path, URI, glob or list to the files that hold live data, and their hive keys."""

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow.fs as pafs

from ..errors import ColumnWarning, DataError, warn
from ..names import listing
from ..runtime.locations import address, locate, shown
from . import formats

_WILDCARD = re.compile(r"[*?\[]")
_SPARK_PART = re.compile(r"c\d+|")
_SPLIT = re.compile(r"(?<![a-z=])(train|test|valid|val|dev|eval)(?:ing|ation)?(?![a-z=])")
# Folders whose log alone says which files are live, and how to open each.
_TABLE_LOGS = {
    "_delta_log": ("a Delta table", "open it with a Delta reader and pass its pyarrow dataset"),
    ".hoodie": ("a Hudi table", "open it with a Hudi reader and pass its Arrow batches"),
    "_spark_metadata": ("a Spark stream's output", "read it with Spark, and write a plain copy"),
    "metadata": ("an Iceberg table", "open it with pyiceberg and pass its scan's batch reader"),
}


class File(NamedTuple):
    filesystem: Any
    path: str
    format: str
    keys: dict[str, Any]  # columns that live in the path: text, or a dataset's Arrow scalars

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, pafs.LocalFileSystem)


class _Found(NamedTuple):
    root: str  # the folder below which hive keys count
    files: list[File]
    skipped: Sequence[str] = ()


def _format_by_content(filesystem: Any, path: str) -> str | None:
    with filesystem.open_input_file(path) as file:
        if kind := formats.by_content(file.read(8)):
            return kind
    # If it is damaged, reading it as CSV will say so.
    with (
        contextlib.suppress(OSError),
        filesystem.open_input_stream(path, formats.codec_of(path)) as text,
    ):
        return formats.LIBSVM if formats.is_libsvm(text.read(2**16)) else None
    return None


def _named_file(filesystem: Any, path: str) -> File:
    kind = formats.by_name(path) or _format_by_content(filesystem, path) or formats.CSV
    return File(filesystem, path, kind, {})


def _part_format(filesystem: Any, path: str) -> str | None:
    """Hive, Impala and Spark write numbered parts with no telling ending."""
    if kind := formats.by_name(path) or _format_by_content(filesystem, path):
        return kind
    is_numbered = any(map(str.isdigit, posixpath.basename(path)))
    return formats.CSV if is_numbered and _SPARK_PART.fullmatch(formats.ending(path)) else None


def _is_hidden(path: str, root: str) -> bool:
    """Markers, checksums and unfinished output start with _ or a dot. A hive key may, too."""
    parts = path[len(root) :].split("/")
    is_marker = path.endswith("_$folder$")
    return is_marker or any(part.startswith(("_", ".")) and "=" not in part for part in parts)


def _refuse_table_logs(filesystem: Any, entries: Iterable[Any]) -> None:
    for entry in entries:
        if entry.base_name not in _TABLE_LOGS or entry.type != pafs.FileType.Directory:
            continue
        if entry.base_name == "metadata":
            inside = filesystem.get_file_info(pafs.FileSelector(entry.path))
            if not any(".metadata.json" in info.base_name for info in inside):
                continue
        what, way = _TABLE_LOGS[entry.base_name]
        raise DataError(
            f"{posixpath.dirname(entry.path)!r} is {what}, whose folder also holds deleted or "
            f"uncommitted rows: {way}"
        )


def _possible_logs(filesystem: Any, paths: Iterable[str]) -> Iterator[Any]:
    """Look beside each folder that holds one of the paths, up to the top."""
    folders: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path)).strip("/") and path not in folders:
            folders.add(path)
    for folder in sorted(folders):
        with contextlib.suppress(OSError):  # the user may have no right to look there
            yield from filesystem.get_file_info([f"{folder}/{name}" for name in _TABLE_LOGS])


def _in_folder(filesystem: Any, root: str) -> _Found:
    entries = filesystem.get_file_info(pafs.FileSelector(root, recursive=True))
    _refuse_table_logs(filesystem, entries)
    paths = sorted(entry.path for entry in entries if entry.is_file and entry.size)
    paths = [path for path in paths if not _is_hidden(path, root) and formats.could_hold_data(path)]
    kinds = {path: _part_format(filesystem, path) for path in paths}
    files = [File(filesystem, path, kind, {}) for path, kind in kinds.items() if kind]
    return _Found(root, files, [path for path, kind in kinds.items() if not kind])


def _refuse_splits(found: _Found) -> None:
    """A folder that holds training and test data would train on both."""
    examples: dict[bool, str] = {}
    for file in found.files:
        name = file.path[len(found.root) + 1 :]
        if len(splits := set(_SPLIT.findall(name.lower()))) == 1:
            examples.setdefault("train" in splits, name)
    if len(examples) == 2:
        start = examples[True][: next(_SPLIT.finditer(examples[True].lower())).end()]
        raise DataError(
            f"the folder {found.root!r} holds different splits, such as {examples[True]!r} and "
            f"{examples[False]!r}: choose one with a glob, such as {f'{found.root}/{start}*'!r}"
        )


def _matches(filesystem: Any, pattern: str, root: str) -> _Found:
    paths = sorted(found.replace(os.sep, "/") for found in glob.glob(pattern, recursive=True))
    paths = [path for path in paths if not _is_hidden(path, root)]
    _refuse_table_logs(filesystem, _possible_logs(filesystem, paths))
    files: list[File] = []
    skipped: list[str] = []
    for path in paths:
        if os.path.isdir(path):
            inside = _in_folder(filesystem, path.rstrip("/"))
            files, skipped = files + inside.files, [*skipped, *inside.skipped]
        elif os.path.getsize(path) and formats.could_hold_data(path):
            files.append(_named_file(filesystem, path))
    return _Found(root, list({file.path: file for file in files}.values()), skipped)


def _expand(location: Any) -> _Found:
    filesystem, path = locate(location)
    kind = filesystem.get_file_info(path).type
    if kind == pafs.FileType.File:
        return _Found(posixpath.dirname(path), [_named_file(filesystem, path)])
    if kind == pafs.FileType.Directory:
        _refuse_table_logs(filesystem, _possible_logs(filesystem, [path]))
        if not (found := _in_folder(filesystem, path)).files:
            others = f". Name any of these to read it: {listing(found.skipped)}" * bool(
                found.skipped
            )
            raise DataError(
                f"the folder {shown(location)} holds no Parquet, Arrow, CSV or LIBSVM file, "
                f"so no rows{others}"
            )
        _refuse_splits(found)
        return found
    if (wildcard := _WILDCARD.search(path)) and isinstance(filesystem, pafs.LocalFileSystem):
        found = _matches(filesystem, path, posixpath.dirname(path[: wildcard.start()]))
        if found.files:
            return found
    raise FileNotFoundError(f"no such file or folder: {shown(location)}")


def addresses_of(files: Sequence[File]) -> list[str] | None:
    """Return None if a filesystem that wraps another hides where the files are."""
    wrappers = pafs.SubTreeFileSystem | pafs.PyFileSystem
    if any(isinstance(file.filesystem, wrappers) for file in files):
        return None
    return [address(file.filesystem, file.path) for file in files]


def addresses_in(locations: Sequence[Any]) -> list[str]:
    return addresses_of([file for found in map(_expand, locations) for file in found.files]) or []


def list_files(locations: Sequence[Any]) -> list[File]:
    """Return files of one format."""
    expanded = [_expand(location) for location in locations]
    shared = os.path.commonpath(["/" + found.root.lstrip("/") for found in expanded])
    depth = len([part for part in shared.split(os.sep) if part])
    files = []
    for file in (file for found in expanded for file in found.files):
        pairs = (part.partition("=") for part in file.path.lstrip("/").split("/")[depth:-1])
        keys = {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in pairs
            if equals
        }
        files.append(file._replace(keys=keys))
    if other := next((file for file in files if file.format != files[0].format), None):
        pair = f"{files[0].path!r} and {other.path!r}"
        raise DataError(f"{pair} differ in format: choose the files with a glob")
    if skipped := [path for found in expanded for path in found.skipped]:
        advice = "Choose the files with a glob, to read these or to silence this"
        warn(f"skipped files of unknown format: {listing(skipped)}. {advice}", ColumnWarning)
    return files
