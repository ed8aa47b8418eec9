"""Where one call reads its data: on this machine, or on a cluster."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ..runtime.resources import Resources
from ..sources.base import Source
from ..sources.opening import open_source
from .reader import Executor, Reader


class Session(ExitStack):
    """Leaving it removes the call's temporary files and stops its threads."""

    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self.resources = resources

    def open(self, data: Any, names: Sequence[str] = (), labels: Sequence[Any] = ()) -> Source:
        """`names` are the columns that the call mentions, besides its label and weight."""
        names = [*names, *(name for name in labels if isinstance(name, str))]
        return open_source(data, self.resources, names)

    def connect(self, source: Source, columns: list[str]) -> Executor:
        return Reader(source, columns)
