"""What a kind of column offers. A term is one column's part of a model.

A kind is one file with a subclass of `Term`, and one entry in `kinds.py`. A term numbers its own
features from 0, and the schema places them among the model's.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import CellError, DataError
from ..runtime.threads import Totals
from . import sql
from .parsing import Reading

UNKNOWN_NULL_SHARE = 0.5  # where training did not count them


class Section(enum.Enum):
    """Where a term's features lie in the weights. Null indicators follow the dense ones."""

    DENSE = enum.auto()
    SPARSE = enum.auto()
    BOUNDED = enum.auto()  # sparse too, but between 0 and 1, so they are never scaled
    BUCKETS = enum.auto()  # one range that all such terms share
    LEVELS = enum.auto()  # one feature a row, and a stream may bring more


class Column(NamedTuple):
    """A column, and what the user said of it."""

    name: str
    type: pa.DataType
    is_requested: bool = False  # named in any option
    is_categorical: bool = False
    hash_bits: int | None = None
    is_text: bool = False  # named in text=
    is_spline: bool = False
    is_crossed: bool = False


class Rules(NamedTuple):
    """How to treat missing values."""

    nan_is_null: bool = False
    refuses_nulls: bool = False
    seeks_nan: bool = True  # False: only where training met nulls. Any other NaN spoils a score

    def check_nulls(self, nulls: ndarray) -> None:
        if self.refuses_nulls and nulls.any():
            raise CellError('the value is null, and missing="error"', np.argwhere(nulls)[0, 0])


class Look(NamedTuple):
    """What a survey knows of one batch."""

    first_row: int
    weights: ndarray  # empty: every row counts once
    nan_is_null: bool
    begins_file: Callable[[int], bool]  # of a row of the batch
    most_bytes: float  # that one column's findings may hold; unbounded in a second look
    n_rows: int  # in all the batches
    is_second: bool = False


Looker = Callable[[pa.Array, Look], Totals]  # returns findings that add up over the batches


class Surveyed(NamedTuple):
    """What a survey knows of all the rows."""

    n_rows: int
    is_stream: bool = False  # these are one batch of many
    earlier_rows: int = 0


class LeftOut(NamedTuple):
    reason: str


class Features(NamedTuple):
    """One batch of a term's features. Its section decides which field holds them."""

    dense: Any = None  # (rows, features), or an Arrow array that kernels can read where it lies
    indicators: ndarray | None = None
    sparse: Any = None
    codes: Any = None  # each row's place in `by_code`
    by_code: Any = None  # features, or −1 for an unseen level
    nulls: int = 0  # rows
    unseen: int = 0

    def of_rows(self) -> ndarray:
        """Return each row's feature, from its code."""
        return self.by_code.astype(np.int64).take(self.codes)


@dataclass(frozen=True, eq=False)
class Term(ABC):
    kind: ClassVar[str]  # its name in the model file

    column: str
    null_share: float  # of the training rows

    # The survey

    @classmethod
    @abstractmethod
    def accepts(cls, column: Column) -> bool:
        """Say whether the column is of this kind."""

    @classmethod
    def first_look(cls, column: Column, is_plain: bool) -> Looker | None:
        """`is_plain` says that the source vouches for numbers with no nulls, which are no ids."""
        return cls.look

    @classmethod
    @abstractmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        """Return findings that add up over the batches."""

    @classmethod
    def second_look(cls, column: Column, found: Totals, surveyed: Surveyed) -> Looker | None:
        """Return another look at all the rows, if one is needed. Its findings replace the first."""
        return None

    @classmethod
    @abstractmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> "Term | LeftOut":
        """Make the term from the findings of all the rows."""

    @classmethod
    def of_nulls(cls, column: Column) -> "Term | None":
        """Return a term of this kind to take the place of one that has seen only nulls."""
        return None

    @property
    def grows(self) -> bool:
        """Say whether further rows can change the term."""
        return self.section is Section.LEVELS or self.null_share == 1

    def look_further(self, array: pa.Array, look: Look) -> Totals:
        """Like `look`, on rows that come after the term was made."""
        return self.look(array, look)

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> "Term | LeftOut":
        """Return the term after further rows. Its old features keep their numbers."""
        return self

    # The features

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it reads. Several come to it as the fields of one struct."""
        return (self.column,)

    @property
    @abstractmethod
    def section(self) -> Section: ...

    @property
    @abstractmethod
    def n_features(self) -> int:
        """Without the null indicators."""

    @property
    def n_indicators(self) -> int:
        return 0

    @property
    def row_entries(self) -> float:
        """The values that a mean row stores."""
        return self.n_features + self.n_indicators if self.section is Section.DENSE else 1

    @property
    def expansion(self) -> float:
        """The bytes of features for each byte of the column, where that is more than about one."""
        return 0

    @property
    def is_bounded(self) -> bool:
        """Say whether a row's features have a length of about 1, whatever the column's units."""
        return self.section not in (Section.DENSE, Section.SPARSE)

    @property
    def is_scalar(self) -> bool:
        """Say whether its features' means and variances are enough to tell those of its share."""
        return False

    def unit_scales(self, means: ndarray, variances: ndarray) -> ndarray:
        """Return the standard deviation of the number behind each DENSE or SPARSE feature."""
        return np.sqrt(variances)

    @property
    def reading(self) -> Reading:
        """How to read the column from a text file."""
        return Reading.TEXT

    @property
    def holds_text(self) -> bool:
        """Say whether training met the values as text, which a copy of the column must stay."""
        return False

    @abstractmethod
    def encode(self, array: pa.Array, rules: Rules) -> Features: ...

    @property
    def lacks_means(self) -> bool:
        return False

    def with_means(self, means: ndarray) -> "Term":
        """Return a dense term that knows its features' means, for the nulls that scoring meets."""
        return self

    # The descriptions

    def curve(
        self, weights: ndarray, mean: float, deviation: float
    ) -> tuple[ndarray, ndarray] | None:
        """For a single number, return some of its values and their shares, as (outputs, values)."""
        return None

    @abstractmethod
    def feature_name(self, feature: int) -> str:
        """Indicators are numbered after the other features."""

    @abstractmethod
    def describe(self) -> str: ...

    def sql(self, weights: list[float], context: sql.Context) -> str:
        """Return the term's share of a score. A LEVELS term's last weight is for unseen values."""
        raise DataError(f"SQL cannot express the column {self.column!r} ({self.describe()})")

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Return the fields of the model file, besides `kind`, `column` and `null_share`."""

    def whole_record(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "column": self.column,
            "null_share": self.null_share,
            **self.record(),
        }

    @classmethod
    @abstractmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> "Term":
        """Raise ValueError or TypeError for anything that could mislead a kernel."""


def term_from_record(record: dict[str, Any], kinds: Iterable[type[Term]]) -> Term:
    kind = {own.kind: own for own in kinds}[record["kind"]]
    return kind.from_record(str(record["column"]), float(record["null_share"]), record)


def checked_count(value: Any, most: int) -> int:
    if type(value) is not int or not 0 <= value <= most:
        raise ValueError(f"the count {value!r:.40} is out of range")
    return value
