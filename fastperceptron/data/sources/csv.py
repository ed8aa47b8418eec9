"""CSV and TSV, through DuckDB's reader."""

import contextlib
import glob
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...errors import DataError, import_extra
from ..names import UNNAMED
from ..resources import Resources
from .files import Catalog
from .listing import File
from .stream import StreamSource, quoted, relation_batches


def _tidied(relation: Any) -> Any:
    """Trim text, and drop empty rows and the empty column that a trailing separator makes."""
    names = [quoted(name) for name in relation.columns]
    cells = [
        f"NULLIF(TRIM({name}), '') AS {name}" if kind == "VARCHAR" else name
        for name, kind in zip(names, map(str, relation.types), strict=True)
    ]
    tidy = relation.project(", ".join(cells))
    if (
        len(names) > 1
        and UNNAMED.fullmatch(relation.columns[-1])
        and str(relation.types[-1]) == "VARCHAR"
    ):
        is_empty = not tidy.filter(f"{names[-1]} IS NOT NULL").limit(1).fetchall()
        names = names[: len(names) - is_empty]
    return tidy.project(", ".join(names)).filter(
        " OR ".join(f"{name} IS NOT NULL" for name in names)
    )


class CsvSource(StreamSource):
    def __init__(self, files: Sequence[File], resources: Resources) -> None:
        self._duckdb = import_extra("duckdb", "csv")
        config = {"threads": resources.threads, "autoinstall_known_extensions": False}
        self._connection = self._duckdb.connect(config=config)
        self._catalog = Catalog(files)
        self._relations = [self._open(file) for file in files]
        for position, relation in enumerate(self._relations):
            with self._reading(files[position]):
                self._catalog.add(position, pa.table(relation.limit(0)).schema)
        super().__init__(self._catalog.schema, self._batches, resources)
        first, *others = self.schema.names
        if UNNAMED.fullmatch(first) and not all(map(UNNAMED.fullmatch, others)):
            self.index_columns = [first]  # pandas and R write their index with no name
        self.local_paths = [file.path for file in files]

    @contextlib.contextmanager
    def _reading(self, file: File) -> Iterator[None]:
        try:
            yield
        except (self._duckdb.Error, pa.ArrowException, OSError) as error:
            reason = " ".join(str(error).partition("Possible")[0].split())
            raise DataError(f"file {file.path!r} cannot be read as CSV: {reason:.400}") from error

    def _open(self, file: File) -> Any:
        if not file.is_local:
            raise DataError(f"{file.path!r}: CSV is read from local files only")
        with self._reading(file):
            # Typing from a sample would round a late 2.6 to 3, and turn yes/no labels into bools.
            relation = self._connection.read_csv(
                glob.escape(file.path),
                sample_size=-1,
                auto_type_candidates=["BIGINT", "DOUBLE", "VARCHAR"],
                hive_partitioning=False,
            )
            return _tidied(relation)

    def select(self, columns: list[str]) -> None:
        self._catalog.require(columns)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        row = 0
        for position, relation in enumerate(self._relations):
            file = self._catalog.files[position]
            self.file_starts.append((file.path, row))
            stored = self._catalog.stored_names(position, columns) or relation.columns[:1]
            with self._reading(file):
                for batch in relation_batches(relation, stored):
                    row += batch.num_rows
                    yield self._catalog.complete(position, batch, columns)
