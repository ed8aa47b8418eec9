"""`pyarrow.dataset` objects."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from ..resources import Resources
from .base import Source
from .listing import File
from .parquet import ParquetSource
from .stream import StreamSource


def _holds_plain_files(dataset: Any, files: ParquetSource) -> bool:
    """Say whether reading the files as they are gives the dataset's rows and columns."""
    try:
        next(dataset.get_fragments(), None)
    except ValueError:  # the only public sign of a filter
        return False
    types = {field.name: field.type for field in files.schema}
    same_types = all(types.get(field.name) == field.type for field in dataset.schema)
    return same_types and dataset.count_rows() == files.n_rows


def _parquet_files(dataset: Any, resources: Resources) -> ParquetSource | None:
    if not isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat) or not dataset.files:
        return None
    files = []
    for fragment in dataset._get_fragments(None):  # the public method refuses a filtered dataset
        keys = ds.get_partition_keys(fragment.partition_expression)
        scalars = {k: pa.scalar(value, dataset.schema.field(k).type) for k, value in keys.items()}
        files.append(File(dataset.filesystem, fragment.path, scalars))
    return ParquetSource(files, resources)


def open_dataset(dataset: Any, resources: Resources) -> Source:
    files = _parquet_files(dataset, resources)
    if files and _holds_plain_files(dataset, files):
        files.schema = dataset.schema
        return files

    def scan(columns: list[str]) -> Iterator[pa.RecordBatch]:
        options = None
        if files:
            # The scanner would fill a column that one file lacks with nulls.
            files.catalog.require([name for name in columns if name in files.schema.names])
            options = ds.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True, page_checksum_verification=True
            )
        yield from dataset.to_batches(
            columns=columns,
            batch_size=2**15,
            batch_readahead=0,
            fragment_readahead=0,
            fragment_scan_options=options,
            use_threads=False,
        )

    source = StreamSource(dataset.schema, scan, resources)
    if files:
        source.local_paths = files.local_paths
    return source
