"""The executor for a Dask cluster. Each worker holds ordinary readers for its shards of the data.

A reader is the result of a task, and keeps its decoded rows inside itself. So Dask sends work to
where the rows are, rebuilds a reader that a dead worker took with it, and frees the rows with it.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy import ndarray

from .data.block import Block
from .data.reader import Plan, Reader, Result
from .data.resources import MEGABYTE, Resources
from .data.sources import derives_from, memory, open_source
from .data.sources.base import Batch, Source, even_ranges
from .data.sources.files import FileSource
from .data.survey import Request, Survey
from .errors import DataError, ParameterError

_SHARD_BYTES = 128 * MEGABYTE
_LEAST_SHARDS = 8
_MOST_SHARDS = 1024


class _Sealed:
    """Keeps Dask from searching an argument for futures, and from rebuilding its tuples."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


class FrameSource(Source):
    """A Dask DataFrame. Only its workers can read it."""

    nan_is_null = True

    def __init__(self, frame: Any, resources: Resources) -> None:
        super().__init__(resources)
        self.frame = frame
        outline = memory.from_pandas(frame._meta_nonempty, resources)
        self.schema, self.index_columns = outline.schema, outline.index_columns
        self.named = outline.named

    def select(self, columns: list[str]) -> None:
        self.frame = self.frame[[name for name in self.frame.columns if str(name) in columns]]

    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        raise TypeError("a Dask DataFrame can be read only on its cluster")


def _file_reader(source: Source, columns: _Sealed, start: int, stop: int) -> Reader:
    return Reader(source, columns.value, range(start, stop))


def _frame_reader(frame: Any, resources: Resources, columns: _Sealed, first_row: int) -> Reader:
    source = memory.from_pandas(frame, resources)
    source.first_row = first_row
    source.select(columns.value)
    return Reader(source, columns.value)


def _call(reader: Reader, position: int, job: _Sealed, plan: Any) -> Any:
    return job.value(reader, position, plan)


def _use(
    method: str, args: tuple[Any, ...], reader: Reader, position: int, plan: Plan | None
) -> Any:
    with np.errstate(all="ignore"):
        return getattr(reader, method)(*([] if plan is None else [plan]), *args)


class Cluster:
    """Use it as a context manager: on leaving, its tasks are cancelled and its rows freed."""

    def __init__(self, client: Any) -> None:
        if not derives_from(client, "distributed", "Client"):
            raise TypeError(
                f"client must be a dask.distributed.Client, not {type(client).__name__}"
            )
        self.client = client
        self._held: list[Any] = []
        self._readers: list[Any] = []
        self._plan: tuple[Plan, Any] | None = None

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.cancel(self._held)
        self._held, self._readers, self._plan = [], [], None

    def open(self, data: Any, resources: Resources, *labels: Any) -> Source:
        if not all(name is None or isinstance(name, str) for name in labels):
            raise ParameterError(
                "with client=, the label and the weight must be columns, given by name"
            )
        if derives_from(data, "dask", "DataFrame"):
            return FrameSource(data, resources)
        source = open_source(data, resources)
        if not isinstance(source, FileSource):
            raise DataError(
                "with client=, the data must be a Dask DataFrame, or Parquet that workers can read"
            )
        return source

    def _submit(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        self._held.append(self.client.submit(function, *args, pure=False, **options))
        return self._held[-1]

    def _share(self, value: Any) -> Any:
        """Unlike a scattered value, a task's result comes back if its worker dies."""
        return self._submit(_Sealed.open, _Sealed(value))

    def connect(self, source: Source, columns: list[str]) -> "Cluster":
        """Make the readers. Shards depend on the data alone, and so does the order of every sum."""
        if isinstance(source, FrameSource):
            self._readers = self._frame_readers(source, _Sealed(columns))
            return self
        assert isinstance(source, FileSource)
        count = min(
            max(source.n_rows * source.row_bytes // _SHARD_BYTES, _LEAST_SHARDS), _MOST_SHARDS
        )
        shards = even_ranges(source.n_partitions, max(-(-source.n_partitions // count), 1))
        slots = [
            worker for worker, threads in self.client.nthreads().items() for _ in range(threads)
        ]
        shared = self._share(source)
        for position, shard in enumerate(shards):
            home = (
                {"workers": [slots[position % len(slots)]], "allow_other_workers": True}
                if slots
                else {}
            )
            self._readers.append(
                self._submit(_file_reader, shared, _Sealed(columns), *shard, **home)
            )
        return self

    def _frame_readers(self, source: FrameSource, columns: _Sealed) -> list[Any]:
        from distributed import futures_of

        # These may be the user's own persisted partitions: they are released, never cancelled.
        parts = futures_of(self.client.persist(source.frame))
        parts.sort(key=lambda future: future.key[-1])
        lengths = self.client.gather([self._submit(len, part) for part in parts])
        source.n_rows = sum(lengths)
        resources = self._share(source.resources)
        return [
            self._submit(_frame_reader, part, resources, columns, end - length)
            for part, length, end in zip(parts, lengths, accumulate(lengths), strict=True)
            if length
        ]

    def run(self, job: Callable[[Reader, int, Any], Result], plan: Plan | None) -> list[Result]:
        """One round: call `job(reader, position, plan)` on every shard."""
        if plan is not None and (self._plan is None or self._plan[0] is not plan):
            self._plan = plan, self._share(plan)
        shared = {"job": _Sealed(job), "plan": self._plan[1] if plan and self._plan else None}
        futures = self.client.map(
            _call, self._readers, range(len(self._readers)), pure=False, **shared
        )
        try:
            return self.client.gather(futures)
        except BaseException:
            self.client.cancel(futures)
            raise

    def _sum(self, method: str, plan: Plan | None, *args: Any) -> Any:
        return reduce(operator.add, self.run(partial(_use, method, args), plan))

    def survey(self, request: Request) -> Survey:
        return self._sum("survey", None, request)

    def fold(self, plan: Plan, task: Callable[[Block], Result]) -> Result:
        return self._sum("fold", plan, task)

    def column_sums(self, plan: Plan) -> ndarray:
        return self._sum("column_sums", plan)

    def require_finite(self, plan: Plan) -> Any:
        return self._sum("require_finite", plan)
