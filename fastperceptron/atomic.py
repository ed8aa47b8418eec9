"""Output that appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str], *, folder: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and rename it to `path` if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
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
            shutil.copymode(target, draft)
        yield draft
        os.replace(draft, target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)
