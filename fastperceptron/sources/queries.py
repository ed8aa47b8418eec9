"""polars frames and DuckDB relations."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..errors import DataError
from ..features.sql import Dialect
from ..runtime.resources import Resources
from .base import Source
from .memory import TableSource
from .stream import ProducerStream

_RELATION_BATCH_ROWS = 2**13


def _exportable(frame: Any) -> Any:
    """Arrow has no 128-bit integers."""
    polars = sys.modules["polars"]
    kinds = frame.collect_schema().items()
    wide = [name for name, kind in kinds if type(kind).__name__ in ("Int128", "UInt128")]
    return frame.cast(dict.fromkeys(wide, polars.Decimal(38, 0))) if wide else frame


def from_polars(frame: Any, resources: Resources) -> Source:
    return TableSource(pa.table(_exportable(frame)), resources)


def from_lazy_polars(frame: Any, resources: Resources) -> Source:
    frame = _exportable(frame)

    def start(columns: list[str]) -> Iterator[pa.RecordBatch]:
        chosen = frame.select(sys.modules["polars"].selectors.by_name(columns))
        for part in chosen.collect_batches():
            yield from part.to_arrow().to_batches()

    return ProducerStream(frame.clear().collect().to_arrow().schema, start, resources)


def from_relation(relation: Any, resources: Resources) -> Source:
    if (version := sys.modules["duckdb"].__version__).split(".")[0] in ("0", "1"):
        raise DataError(
            f"DuckDB {version} ends a stream early, with no error, when its connection runs "
            "another query: upgrade to DuckDB 2, or pass pyarrow.table(relation)"
        )

    def start(columns: list[str]) -> pa.RecordBatchReader:
        chosen = relation.project(", ".join(map(Dialect().quoted, columns)))
        return chosen.to_arrow_reader(_RELATION_BATCH_ROWS)

    return ProducerStream(pa.table(relation.limit(0)).schema, start, resources)
