"""How columns become features: the part of a model that scoring must share with training."""

import bisect
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

UNSEEN = 2**32 - 1  # in place of the feature of a category that training never met


@dataclass
class NumberColumn:
    """A number, or a list of `width` numbers."""

    name: str
    width: int | None
    means: list[float | None]  # what replaces a null, for each position; None while unknown
    flagged: list[int]  # the positions that had nulls in training, and so have an indicator
    is_time: bool = False  # read as seconds

    def part_name(self, position: int) -> str:
        return self.name if self.width is None else f"{self.name}[{position}]"


@dataclass
class VectorColumn:
    name: str
    width: int


@dataclass
class CategoryColumn:
    name: str
    kind: str  # what the values were before they were spelled as text: text, number, bool, other
    levels: list[str | None]
    slots: list[int]  # each level's feature

    @cached_property
    def level_array(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    @cached_property
    def slot_array(self) -> np.ndarray:
        return np.array([*self.slots, UNSEEN], np.uint32)


@dataclass
class Encoding:
    """Features come in this order: numbers, null indicators, vectors, hash buckets, categories.

    A matrix needs no columns: its encoding is only a width.
    """

    width: int
    named: bool = False
    missing: str = "auto"
    offered: list[str] = field(default_factory=list)  # the order in which unnamed columns match
    numbers: list[NumberColumn] = field(default_factory=list)
    vectors: list[VectorColumn] = field(default_factory=list)
    hashed: list[str] = field(default_factory=list)
    hash_bits: int = 0
    categories: list[CategoryColumn] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # column name to reason

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Encoding":
        kinds = {"numbers": NumberColumn, "vectors": VectorColumn, "categories": CategoryColumn}
        columns = {key: [kind(**column) for column in saved[key]] for key, kind in kinds.items()}
        return cls(**{**saved, **columns})

    @property
    def is_matrix(self) -> bool:
        return not self.offered

    @cached_property
    def columns(self) -> list[str]:
        """The columns that are read, in the order in which they were offered."""
        groups: list[Any] = [*self.numbers, *self.vectors, *self.categories]
        used = {*(column.name for column in groups), *self.hashed}
        return [name for name in self.offered if name in used]

    @property
    def lacks_means(self) -> bool:
        return any(None in column.means for column in self.numbers)

    @property
    def n_values(self) -> int:
        return sum(len(column.means) for column in self.numbers)

    @property
    def n_dense(self) -> int:
        return self.n_values + sum(len(column.flagged) for column in self.numbers)

    @property
    def n_numeric(self) -> int:
        """The features before the hash buckets and categories."""
        return self.width if self.is_matrix else self.n_dense + sum(v.width for v in self.vectors)

    @property
    def n_buckets(self) -> int:
        return 2**self.hash_bits if self.hashed else 0

    @cached_property
    def n_inputs(self) -> int:
        """The width of a matrix that holds the same input."""
        if self.is_matrix:
            return self.width
        extra = self.n_values - len(self.numbers) + sum(v.width - 1 for v in self.vectors)
        return len(self.columns if self.named else self.offered) + extra

    @cached_property
    def is_plain(self) -> bool:
        """Say whether the features are the input's numbers, in their order."""
        mixed = self.hashed or self.categories or (self.numbers and self.vectors)
        return self.is_matrix or not (
            mixed or self.width != self.n_inputs or self.n_dense != self.n_values
        )

    def feature_names(self) -> list[str]:
        if self.is_matrix:
            return [f"x{j}" for j in range(self.width)]
        names = [c.part_name(k) for c in self.numbers for k in range(len(c.means))]
        names += [f"{c.part_name(k)}=<null>" for c in self.numbers for k in c.flagged]
        names += [f"{v.name}[{k}]" for v in self.vectors for k in range(v.width)]
        names += [f"hash[{k}]" for k in range(self.n_buckets)]
        names += [""] * (self.width - len(names))
        for column in self.categories:
            for level, slot in zip(column.levels, column.slots, strict=True):
                names[slot] = f"{column.name}={'<null>' if level is None else level}"
        return names

    def numeric_feature_name(self, feature: int) -> str:
        """Name one feature without naming them all."""
        if self.is_matrix:
            return f"x{feature}"
        if feature < self.n_values:
            return [c.part_name(k) for c in self.numbers for k in range(len(c.means))][feature]
        starts = [self.n_dense]
        for vector in self.vectors:
            starts.append(starts[-1] + vector.width)
        which = bisect.bisect_right(starts, feature) - 1
        return f"{self.vectors[which].name}[{feature - starts[which]}]"

    def is_consistent(self) -> bool:
        """Say whether every feature that the columns can produce has exactly one weight."""
        first_slot = self.n_numeric + self.n_buckets
        slots = [slot for column in self.categories for slot in column.slots]
        counts = [self.width, self.hash_bits, *slots, *(vector.width for vector in self.vectors)]
        described = len(self.numbers) + len(self.vectors) + len(self.hashed) + len(self.categories)
        return (
            all(type(count) is int and count >= 0 for count in counts)
            and first_slot + len(slots) == self.width
            and sorted(slots) == list(range(first_slot, self.width))
            and described == len(self.columns)
            and all(len(c.levels) == len(c.slots) for c in self.categories)
            and all(len(c.means) == (1 if c.width is None else c.width) for c in self.numbers)
            and all(k in range(len(c.means)) for c in self.numbers for k in c.flagged)
        )
