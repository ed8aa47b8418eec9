"""What a survey asks of each batch. The findings add up, in flat memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..errors import CellError
from ..features import arrays
from ..features.targets import Targets
from ..features.term import Look, Looker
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
    looks: Mapping[str, Looker]  # by the source's name for the column
    targets: Targets
    nan_is_null: bool
    most_bytes: float
    n_rows: int
    is_second: bool = False
    crosses: Mapping[str, Sequence[str]] = {}  # the columns of those looks that take several

    @property
    def columns(self) -> list[str]:
        looked_at = (own for name in self.looks for own in self.crosses.get(name, [name]))
        return list(dict.fromkeys([*looked_at, *self.targets.columns]))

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
            span.start,
            weights,
            self.nan_is_null,
            begins_file,
            self.most_bytes,
            self.n_rows,
            self.is_second,
        )
        columns = dict(zip(data.schema.names, data.columns, strict=True))
        for name, own in self.crosses.items():
            columns[name] = arrays.side_by_side([columns[column] for column in own])
        for name, looker in self.looks.items():
            try:
                if found := looker(columns[name], look):
                    findings[name] = found
            except CellError as error:
                raise error.in_column(name) from None
        return findings
