"""`pyarrow.dataset` objects."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs as pafs

from ..errors import DataError
from ..runtime.resources import Resources
from .base import MIN_BATCH_ROWS, Source
from .formats import PARQUET
from .listing import File
from .parquet import ParquetSource
from .stream import ProducerStream


def _partition_keys(dataset: Any) -> dict[str, dict[str, pa.Scalar]] | None:
    """Return each file's keys, or None if the dataset has a filter."""
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # the only public sign of a filter
        return None
    return {
        fragment.path: {
            key: pa.scalar(value, dataset.schema.field(key).type)
            for key, value in ds.get_partition_keys(fragment.partition_expression).items()
        }
        for fragment in fragments
    }


def _reads_alike(dataset: Any, files: ParquetSource) -> bool:
    """Say whether reading the files as they are gives the dataset's rows and columns."""
    ours, theirs = ([(field.name, field.type) for field in x.schema] for x in (files, dataset))
    try:
        files.catalog.require(dataset.schema.names)
    except DataError:
        return False
    return ours == theirs and dataset.count_rows() == files.n_rows


def _gains_columns(dataset: Any, files: ParquetSource) -> bool:
    """Say whether the schema was stated, as a Delta reader does, so that older files may lack some.

    Otherwise it is the first file's, and a column that a later one lacks is a fault.
    """
    first = files.describe(0)[0].names
    is_stated = any(
        name in files.schema.names and name not in first for name in dataset.schema.names
    )
    return is_stated or isinstance(dataset.filesystem, pafs.PyFileSystem)


def open_dataset(dataset: Any, resources: Resources) -> Source:
    paths, files = getattr(dataset, "files", None), None
    if paths and isinstance(dataset.format, ds.ParquetFileFormat):
        keys = _partition_keys(dataset)
        listed = [File(dataset.filesystem, p, PARQUET, keys[p] if keys else {}) for p in paths]
        files = ParquetSource(listed, resources)
        if keys and _reads_alike(dataset, files):
            return files

    def scan(columns: list[str]) -> Iterator[pa.RecordBatch]:
        options = None
        if files:
            stored = [name for name in columns if name in files.schema.names]
            if not _gains_columns(dataset, files):  # the scanner would fill in nulls
                files.catalog.require(stored)
            options = ds.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True, page_checksum_verification=True
            )
        yield from dataset.to_batches(
            columns=columns,
            batch_size=MIN_BATCH_ROWS,
            batch_readahead=0,
            fragment_readahead=0,
            fragment_scan_options=options,
            use_threads=False,
        )

    is_listed = isinstance(getattr(dataset, "filesystem", None), pafs.LocalFileSystem)
    return ProducerStream(dataset.schema, scan, resources, paths if is_listed else None)
