"""The columns of several files, and of the hive keys in their paths."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from ..errors import DataError
from ..features import arrays, parsing
from ..features.parsing import Reading
from ..names import Names
from .base import Readings, pandas_index_columns
from .listing import File

IsNull = Callable[[int, str], bool]  # says that a file's column, as it spells it, holds no value


def _common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    with contextlib.suppress(pa.ArrowException):
        pair = [pa.schema({"": kind}) for kind in (a, b)]
        return pa.unify_schemas(pair, promote_options="permissive").field(0).type
    return None


def wider_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """Return the type that holds both or, if there is none, the first."""
    common = _common_type(a, b)
    return a if common is None else common


def _typed_keys(files: Sequence[File], key: str, reading: Reading) -> pa.Array:
    values = [file.keys.get(key) for file in files]
    if scalars := [value for value in values if isinstance(value, pa.Scalar)]:
        return pa.array([None if v is None else v.as_py() for v in values], scalars[0].type)
    return parsing.inferred(arrays.from_texts(values).cast(pa.string()), reading)


class Catalog:
    """Names may differ in order and in letter case. A file's own column outranks its key."""

    def __init__(
        self,
        files: Sequence[File],
        schemas: Iterable[tuple[int, pa.Schema]],
        is_null: IsNull = lambda position, name: False,
    ) -> None:
        """`schemas` holds the position and the schema of each file that has rows."""
        self.files = files
        self.index_columns: list[str] = []
        self._names: dict[int, Names] = {}
        self._types: dict[str, pa.DataType] = {}
        self._conflicts: set[str] = set()
        schemas, last = list(schemas), None
        for position, schema in schemas:
            if last is None or not schema.equals(last):
                last, names = schema, Names(schema.names)
                self.index_columns += pandas_index_columns(schema)
                self._merge(schema)
            self._names[position] = names
        for name in self._conflicts:
            self._types[name] = self._type_of_values(name, schemas, is_null)
        keys = dict.fromkeys(key for file in files for key in file.keys)
        self._keys = {key: _typed_keys(files, key, Reading.FEATURE) for key in keys}

    def _merge(self, schema: pa.Schema) -> None:
        known = Names(list(self._types))
        for field in schema:
            if (name := known.get(field.name)) is None:
                self._types[field.name] = field.type
            elif field.type != self._types[name]:
                if (wider := _common_type(self._types[name], field.type)) is None:
                    self._conflicts.add(name)
                else:
                    self._types[name] = wider

    def _type_of_values(
        self, name: str, schemas: list[tuple[int, pa.Schema]], is_null: IsNull
    ) -> pa.DataType:
        """Writers give an empty column any type. A true conflict is refused by place, when read."""
        kind = pa.null()
        for position, schema in schemas:
            stored = self._names[position].get(name)
            if stored is not None and not is_null(position, stored):
                kind = wider_type(kind, schema.field(stored).type)
        return kind

    @property
    def schema(self) -> pa.Schema:
        stored = Names(list(self._types))
        keys = {key: values.type for key, values in self._keys.items() if stored.get(key) is None}
        return pa.schema(self._types | keys)

    def typed(self, readings: Readings) -> "Catalog":
        """Return the catalog with its keys read as asked."""
        typed = copy.copy(self)
        typed._keys = {
            key: _typed_keys(self.files, key, readings[key]) if key in readings else values
            for key, values in self._keys.items()
        }
        return typed

    def require(self, columns: list[str]) -> None:
        kinds = {(id(names), *self.files[k].keys): k for k, names in reversed(self._names.items())}
        for position in sorted(kinds.values()):
            self.stored_names(position, columns)

    def stored_names(self, position: int, columns: list[str]) -> dict[str, str]:
        """Return how one file spells the columns, leaving out those that are only in its path."""
        file, names = self.files[position], self._names[position]
        if names.has_exactly(columns):
            return dict(zip(columns, columns, strict=True))
        stored = {name: names.get(name) for name in columns}
        for name, found in stored.items():
            if found is None and name not in file.keys:
                raise DataError(
                    f"file {file.path!r} has no column {name!r}, which other files have"
                )
        return {name: found for name, found in stored.items() if found is not None}

    def complete(self, position: int, batch: pa.RecordBatch, columns: list[str]) -> pa.RecordBatch:
        """Give a batch of the stored columns their common names, and add the hive keys."""
        if batch.schema.names == columns:
            return batch
        stored = self.stored_names(position, columns)
        completed = [
            batch.column(stored[name])
            if name in stored
            else pa.repeat(self._keys[name][position], batch.num_rows)
            for name in columns
        ]
        return pa.RecordBatch.from_arrays(completed, columns)
