"""The one guard against writing over an input, for the library and the command line."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import DataError
from ..runtime.locations import Location, address, local_path, locate, shown


def _holds_any(target: Path, inputs: Iterable[str]) -> bool:
    files = (Path(file).resolve() for file in inputs)
    return target.exists() and any(
        file.exists() and (file.samefile(target) or target in file.parents) for file in files
    )


def refuse_to_replace(output: Location, inputs: Iterable[str]) -> None:
    """`inputs` are addresses. An output folder is refused if it holds one of them."""
    if path := local_path(output):
        is_input = _holds_any(path.resolve(), inputs)
    else:
        target = address(*locate(output))
        is_input = any(f"{file}/".startswith(f"{target}/") for file in inputs)
    if is_input:
        raise DataError(f"{shown(output)} is an input, and will not be overwritten")
