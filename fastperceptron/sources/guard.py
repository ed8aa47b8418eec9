"""The one guard against writing over an input, for the library and the command line."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import DataError


def refuse_to_replace(output: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    """`inputs` are local files. An output folder is refused if it holds one of them."""
    target = Path(output).expanduser().resolve()
    if not target.exists():
        return
    files = (Path(file).resolve() for file in inputs)
    if any(file.exists() and (file.samefile(target) or target in file.parents) for file in files):
        raise DataError(f"{os.fspath(output)!r} is an input, and will not be overwritten")
