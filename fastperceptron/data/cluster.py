"""The executor for a Dask cluster. Each worker holds ordinary readers for its shards of the data.

A reader is the result of a task, and keeps its decoded rows inside itself. So Dask sends work to
where the rows are, rebuilds a reader that a dead worker took with it, and frees the rows with it.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError, ParameterError
from ..runtime.resources import MEGABYTE, Resources
from ..sources import memory
from ..sources.base import Batch, Partition, Source, even_ranges
from ..sources.catalog import wider_type
from ..sources.files import FileSource
from ..sources.opening import derives_from
from .reader import Executor, Reader, Result
from .session import Session

_SHARD_BYTES = 128 * MEGABYTE  # smaller shards balance better, and cost Dask a task each
_LEAST_SHARDS = 8
_MOST_SHARDS = 1024


class _Sealed:
    """Keeps Dask from searching an argument for futures, and from rebuilding its tuples."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


def _frame_types(frame: Any, resources: Resources) -> dict[str, pa.DataType]:
    table = memory.from_pandas(frame, resources).table
    pairs = zip(table.column_names, table.columns, strict=True)
    return {name: values.type for name, values in pairs if values.null_count < len(values)}


class FrameSource(Source):
    """A Dask DataFrame. Only its workers can read it."""

    nan_is_null = True

    def __init__(self, frame: Any, resources: Resources, client: Any) -> None:
        import dask
        import pandas as pd

        super().__init__(resources)
        self.frame = frame
        empty = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in frame.dtypes.items()})
        outline = memory.from_pandas(empty.rename_axis(frame.index.name), resources)
        self.index_columns, self.named = outline.index_columns, outline.named
        types = {field.name: field.type for field in outline.schema}
        # Only the values say what these columns hold.
        vague = [name for name, kind in frame.dtypes.items() if str(kind) in ("object", "category")]
        parts = frame[vague].to_delayed() if vague else []
        found = client.compute([dask.delayed(_frame_types)(p, resources) for p in parts], sync=True)
        for name in map(str, vague):
            kinds = [own[name] for own in found if name in own] or [pa.null()]
            types[name] = reduce(wider_type, kinds)
        self.schema = pa.schema(types)

    def partitions(self, columns: list[str]) -> list[Partition]:
        raise TypeError("a Dask DataFrame can be read only on its cluster")

    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        raise TypeError("a Dask DataFrame can be read only on its cluster")


def _file_reader(source: Source, columns: _Sealed, partitions: _Sealed) -> Reader:
    return Reader(source, columns.value, partitions.value)


def _frame_reader(frame: Any, resources: Resources, columns: _Sealed, first_row: int) -> Reader:
    source = memory.from_pandas(frame, resources)
    own = source.partitions(columns.value)
    return Reader(
        source, columns.value, [p._replace(first_row=first_row + p.first_row) for p in own]
    )


@np.errstate(all="ignore")
def _call(reader: Reader, job: _Sealed, shared: Any) -> Any:
    function, args = job.value
    return function(reader, shared.value, *args)


class _Shards:
    def __init__(self, session: "ClusterSession", readers: list[Any], n_rows: int | None) -> None:
        self.session, self.readers, self.n_rows = session, readers, n_rows
        self._shared: tuple[Any, Any] = None, None

    def run(self, job: Callable[..., Result], shared: Any, *args: Any) -> Result:
        """One round."""
        client = self.session.client
        if self._shared[0] is not shared:
            self._shared = shared, self.session.share(_Sealed(shared))
        given = {"job": _Sealed((job, args)), "shared": self._shared[1]}
        futures = client.map(_call, self.readers, pure=False, **given)
        try:
            return reduce(operator.add, client.gather(futures))
        except BaseException:
            client.cancel(futures)
            raise


class ClusterSession(Session):
    """Leaving it also cancels its tasks, and frees its rows on the workers."""

    def __init__(self, resources: Resources, client: Any) -> None:
        if not derives_from(client, "distributed", "Client"):
            raise TypeError(
                f"client must be a dask.distributed.Client, not {type(client).__name__}"
            )
        super().__init__(resources)
        self.client = client
        self._futures: list[Any] = []
        self.callback(self._futures.clear)
        self.callback(client.cancel, self._futures)

    def open(self, data: Any, names: Sequence[str] = (), labels: Sequence[Any] = ()) -> Source:
        if not all(name is None or isinstance(name, str) for name in labels):
            raise ParameterError(
                "with client=, the label and the weight must be columns, given by name"
            )
        if derives_from(data, "dask", "DataFrame"):
            return FrameSource(data, self.resources, self.client)
        if not isinstance(source := super().open(data, names, labels), FileSource):
            raise DataError(
                "with client=, the data must be a Dask DataFrame, or Parquet that workers can read"
            )
        return source

    def _submit(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        self._futures.append(self.client.submit(function, *args, pure=False, **options))
        return self._futures[-1]

    def share(self, value: Any) -> Any:
        """Unlike a scattered value, a task's result comes back if its worker dies."""
        return self._submit(_Sealed.open, _Sealed(value))

    def connect(self, source: Source, columns: list[str]) -> Executor:
        """Make the readers. Shards depend on the data alone, and so does the order of every sum."""
        if isinstance(source, FrameSource):
            return self._frame_shards(source, columns)
        assert isinstance(source, FileSource)
        partitions, readers = source.partitions(columns), []
        pairs = zip(source.group_rows, source.row_bytes(columns), strict=True)
        size = int(sum(np.dot(rows, row_bytes) for rows, row_bytes in pairs))
        count = min(max(size // _SHARD_BYTES, _LEAST_SHARDS), _MOST_SHARDS)
        slots = [worker for worker, n in self.client.nthreads().items() for _ in range(n)]
        shared = self.share(source)
        for k, span in enumerate(
            even_ranges(len(partitions), max(-(-len(partitions) // count), 1))
        ):
            home = (
                {"workers": [slots[k % len(slots)]], "allow_other_workers": True} if slots else {}
            )
            shard = _Sealed(partitions[slice(*span)])
            readers.append(self._submit(_file_reader, shared, _Sealed(columns), shard, **home))
        return _Shards(self, readers, source.n_rows)

    def _frame_shards(self, source: FrameSource, columns: list[str]) -> _Shards:
        from distributed import futures_of

        frame = source.frame[[name for name in source.frame.columns if str(name) in columns]]
        # These may be the user's own persisted partitions: they are released, never cancelled.
        parts = sorted(futures_of(self.client.persist(frame)), key=lambda future: future.key[-1])
        lengths = self.client.gather([self._submit(len, part) for part in parts])
        resources = self.share(source.resources)
        readers = [
            self._submit(_frame_reader, part, resources, _Sealed(columns), end - length)
            for part, length, end in zip(parts, lengths, accumulate(lengths), strict=True)
            if length
        ]
        return _Shards(self, readers, sum(lengths))
