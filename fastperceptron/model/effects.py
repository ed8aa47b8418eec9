"""How much each column moved the score in training."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..data.block import Block, join_blocks
from ..data.dataset import Dataset, copied
from ..data.moments import Moments, Variation
from ..features.schema import Schema
from ..layouts.sparse import add_power_sums
from ..runtime.threads import Totals
from .linear import LinearModel

_FORGETTING = 3  # a stream's row t counts in proportion to t³, as its weights keep changing


class ColumnSums(NamedTuple):
    """Of the dense features or a matrix's columns. Unlike moments, zeros change none of these."""

    weight: float
    table: ndarray  # its rows are a pivot, Σ(x − pivot) and Σ(x − pivot)²
    has_pivots: bool = True

    @classmethod
    def of(cls, moments: Moments) -> "ColumnSums":
        table = np.zeros(moments.table.shape)
        table[0] = moments.mean
        return cls(0.0, table).plus(moments)

    def plus(self, moments: Moments) -> "ColumnSums":
        table, gaps = self.table.copy(), moments.mean - self.table[0]
        table[1] += moments.weight * gaps
        table[2] += moments.deviation + moments.weight * gaps * gaps
        return ColumnSums(self.weight + moments.weight, table, self.has_pivots)

    @property
    def mean(self) -> ndarray:
        return self.table[0] + self.table[1] / self.weight

    @property
    def variance(self) -> ndarray:
        return np.maximum(self.table[2] - self.table[1] ** 2 / self.weight, 0) / self.weight


def _add_sparse_rows(table: ndarray, block: Block) -> float:
    """Add them in time that follows their non-zeros, and return their weight."""
    add_power_sums(block.rows.layout, block.weights, table[1], table[2])
    return block.total_weight


def _sparse_sums(reweigh: Callable[[Block], Block], block: Block) -> Totals:
    table = np.zeros((3, block.rows.width))
    return Totals(weight=_add_sparse_rows(table, reweigh(block)), table=table)


def column_sums(dataset: Dataset, schema: Schema, earlier: ColumnSums | None) -> ColumnSums:
    """Add the rows to a stream's earlier ones. `schema` is the model's."""
    is_sparse = schema.is_matrix and not dataset.n_dense
    if is_sparse and not earlier:
        found = dataset.map(partial(_sparse_sums, dataset.unweighted_by_class()))
        return ColumnSums(found["weight"], found["table"], has_pivots=False)
    moments = dataset.moments_of_numbers() if is_sparse else dataset.describe().moments
    if earlier and earlier.table.shape == moments.table.shape:
        return earlier.plus(moments)
    return ColumnSums.of(moments)


def _added_in_place(dataset: Dataset, earlier: ColumnSums | None) -> ColumnSums | None:
    """Add a stream's batch to the earlier sums themselves, if all are of sparse matrices."""
    if dataset.n_dense or not earlier or earlier.has_pivots or not earlier.table.flags.writeable:
        return None
    block = dataset.unweighted_by_class()(dataset.block or join_blocks(dataset.map(copied)))
    return earlier._replace(weight=earlier.weight + _add_sparse_rows(earlier.table, block))


class Effects(NamedTuple):
    sums: ColumnSums
    shares: Mapping[str, Variation]  # of each compound column, for each output

    @classmethod
    def measure(cls, dataset: Dataset, model: LinearModel, earlier: "Effects | None") -> "Effects":
        """`earlier` are those of a stream's earlier batches, which this uses up."""
        shares: dict[str, Variation] = {}
        if model.schema.compound_columns:
            shares = dataset.describe(np.asfortranarray(model.weights)).shares
        for column, old in earlier.shares.items() if earlier else ():
            if column in shares:
                total = old.weight + shares[column].weight
                kept = (old.weight / total) ** (_FORGETTING + 1)
                shares[column] = old.weighing(kept * total) + shares[column].weighing(
                    (1 - kept) * total
                )
        sums = earlier and earlier.sums
        sums = _added_in_place(dataset, sums) or column_sums(dataset, model.schema, sums)
        return cls(sums, shares)


def _features_of(schema: Schema, column: str) -> list[int]:
    return [feature for k in schema.terms_of[column] for feature in schema.places[k]]


def column_names(schema: Schema) -> list[str]:
    """Return the columns that have a share."""
    return schema.feature_names() if schema.is_matrix else schema.columns


def importances(model: LinearModel, effects: Effects) -> ndarray:
    """Return the standard deviation of each read column's share, as a mean square over outputs."""
    schema, variances = model.schema, effects.sums.variance
    variances = variances * np.square(model.weights[:, : len(variances)]).mean(axis=0)
    if schema.is_matrix:
        return np.sqrt(variances)
    by_column = {column: np.mean(own.variance) for column, own in effects.shares.items()}
    for column in set(schema.columns) - set(schema.compound_columns):
        by_column[column] = variances[_features_of(schema, column)].sum()
    return np.sqrt([by_column.get(column, 0.0) for column in schema.columns])


def mean_shares(model: LinearModel, effects: Effects | None) -> ndarray:
    """Return them as (columns, outputs). With no record of training, they are zero."""
    schema, weights = model.schema, model.weights
    found = np.zeros((schema.matrix_width or len(schema.columns), len(weights)))
    if effects is None:
        return found
    shares = (weights[:, : effects.sums.table.shape[1]] * effects.sums.mean).T
    if schema.is_matrix:
        return shares
    compound = set(schema.compound_columns)
    for k, column in enumerate(schema.columns):
        if column not in compound:
            found[k] = shares[_features_of(schema, column)].sum(axis=0)
        elif column in effects.shares:
            found[k] = effects.shares[column].mean
    return found
