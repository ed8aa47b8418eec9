"""Output that appears whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ..errors import without_secrets
from .locations import Location, local_path, locate, shown


def require_folder(location: Location) -> None:
    if (path := local_path(location)) and not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {shown(location)}: its folder does not exist")


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:12]}.tmp")


def _not_empty(location: Location) -> FileExistsError:
    return FileExistsError(f"cannot write {shown(location)}: it exists, and is not an empty folder")


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    require_folder(path)
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise FileExistsError(f"cannot write {shown(path)}: it exists, and is not a plain file")
    draft = _draft_beside(target)
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)  # at once, so that a private file's draft is private
        yield draft
        with open(draft, "rb+") as file:  # or a crash could leave the new name on an empty file
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _uploading(uri: Location) -> Iterator[Path]:
    """An object store shows an upload only once it is complete."""
    import pyarrow.fs as pafs

    filesystem, path = locate(uri)
    with tempfile.TemporaryDirectory(prefix="fastperceptron-") as folder:
        yield (draft := Path(folder, "draft"))
        try:
            pafs.copy_files(str(draft), path, pafs.LocalFileSystem(), filesystem)
        except OSError as error:
            raise OSError(f"cannot write {shown(uri)}: {without_secrets(error)}") from None


def replacing(location: Location) -> AbstractContextManager[Path]:
    """Yield a draft's path on this machine. It replaces the file if the block succeeds."""
    path = local_path(location)
    return _renaming(path) if path else _uploading(location)


@contextmanager
def _renaming_folder(path: Path) -> Iterator[Location]:
    require_folder(path)
    target = path.resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise _not_empty(path)
    draft = _draft_beside(target)
    try:
        draft.mkdir()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        for abandoned in draft.glob(".*.tmp"):  # by a writer that was killed
            abandoned.unlink()
        os.replace(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _filling_prefix(uri: Location) -> Iterator[Location]:
    """An object store cannot rename a folder, so a failure deletes what has been written."""
    import pyarrow.fs as pafs

    filesystem, path = locate(uri)
    contents = pafs.FileSelector(path, allow_not_found=True)
    if filesystem.get_file_info(path).is_file or filesystem.get_file_info(contents):
        raise _not_empty(uri)
    try:
        yield uri
    except BaseException:
        with suppress(OSError):
            filesystem.delete_dir_contents(path, missing_dir_ok=True)
        raise


def new_folder(location: Location) -> AbstractContextManager[Location]:
    """Yield a folder to fill, which stays only if the block succeeds."""
    path = local_path(location)
    return _renaming_folder(path) if path else _filling_prefix(location)
