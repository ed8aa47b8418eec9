"""Options that commands share, and how their text becomes the library's arguments."""

import enum
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import import_extra
from ..runtime.atomic import require_folder
from ..runtime.locations import size_of
from ..sources.guard import refuse_to_replace


class ModelName(enum.StrEnum):
    logistic = "logistic"
    perceptron = "perceptron"
    regressor = "regressor"


class PlotKind(enum.StrEnum):
    boundary = "boundary"
    history = "history"
    coefficients = "coefficients"
    effect = "effect"
    validation = "validation"
    sigmoid = "sigmoid"


Sources = Annotated[
    list[str], Argument(help="Parquet, Arrow, CSV or LIBSVM files, folders, globs or URIs.")
]
ModelFile = Annotated[str, Argument(help="A file that train wrote.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Jobs = Annotated[int | None, Option("--jobs", help="Threads. Default: every core.")]
MemoryLimit = Annotated[str, Option(help="Memory for decoded rows, such as 256MB.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Label = Annotated[
    str | None, Option(help="The label's column. Default: the one that training used.")
]
Seed = Annotated[int, Option("--seed", help="Seeds every random choice.")]


def columns_option(purpose: str) -> Any:
    return Option(metavar="COLUMNS", help=f"{purpose} Repeat it, or separate names by commas.")


def split_columns(given: list[str] | None) -> list[str] | None:
    """A backslash keeps a comma that is part of a name."""
    if not given:
        return None
    return [name.replace(r"\,", ",") for text in given for name in re.split(r"(?<!\\),", text)]


def check_output(output: str, *inputs: str) -> None:
    """Find out before the work, not after it, that the result has nowhere to go."""
    require_folder(output)
    if size_of(output) is not None:
        from ..sources.listing import addresses_in

        refuse_to_replace(output, addresses_in(inputs))


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    with import_extra("distributed", "dask").Client(address, timeout=10) as client:
        yield client
