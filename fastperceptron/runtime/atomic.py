"""Output that appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import without_secrets


def require_folder(path: str | os.PathLike[str]) -> None:
    if not Path(path).expanduser().resolve().parent.is_dir():
        shown = without_secrets(os.fspath(path))
        raise FileNotFoundError(f"cannot write {shown!r}: its folder does not exist")


def _sync(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: str | os.PathLike[str], *, folder: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and rename it to `path` if the block succeeds."""
    target = Path(path).expanduser().resolve()
    require_folder(path)
    if folder and target.exists() and (target.is_file() or any(target.iterdir())):
        raise FileExistsError(f"cannot write {path}: it exists, and is not an empty folder")
    if not folder and target.exists() and not target.is_file():
        raise FileExistsError(f"cannot write {path}: it exists, and is not a plain file")
    draft = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:12]}.tmp")
    try:
        if folder:
            draft.mkdir()
        else:
            draft.touch()
        if target.exists():
            shutil.copymode(target, draft)  # at once, so that a private file's draft is private
        yield draft
        if folder:
            for abandoned in draft.glob(".*.tmp"):  # by a writer that was killed
                abandoned.unlink()
        else:
            _sync(draft)  # or a crash could leave the new name on an empty file
        os.replace(draft, target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)
