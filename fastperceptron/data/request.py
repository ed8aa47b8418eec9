"""What a survey asks of each batch. The findings add up, in flat memory."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyarrow as pa

from ..errors import CellError
from ..features.targets import Targets
from ..features.term import Look
from ..runtime.threads import Totals
from ..sources.base import Batch, Source


class Findings(Totals):
    """Each column's findings under its name, and the tally of the labels under None."""

    def __add__(self, other: Totals) -> "Findings":
        summed = Findings(self)
        for column, found in other.items():
            try:
                summed[column] = summed[column] + found if column in summed else found
            except CellError as error:
                raise error.in_column(column) from None
        return summed


class Request(NamedTuple):
    looks: Mapping[str, Callable[[pa.Array, Look], Totals]]  # by the source's name for the column
    targets: Targets
    nan_is_null: bool
    most_bytes: float
    is_second: bool = False

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.looks, *self.targets.columns]))

    def look(self, batch: Batch, source: Source) -> Findings:
        def begins_file(row: int) -> bool:
            place = source.file_of(batch.first_row + row)
            return place is not None and place[1] == 0

        data, findings = batch.data, Findings()
        span = slice(batch.first_row, batch.first_row + data.num_rows)
        if self.targets.columns and not self.is_second:
            findings[None] = self.targets.tally(data, span)
        weights = self.targets.sample_weights(data, span)
        look = Look(
            span.start, weights, self.nan_is_null, begins_file, self.most_bytes, self.is_second
        )
        for name, array in zip(data.schema.names, data.columns, strict=True):
            try:
                if name in self.looks and (found := self.looks[name](array, look)):
                    findings[name] = found
            except CellError as error:
                raise error.in_column(name) from None
        return findings
