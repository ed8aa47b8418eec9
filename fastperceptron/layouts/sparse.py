"""The sparse layout: compressed rows. Category codes are the same thing with no values."""

from typing import Any, NamedTuple

from numpy import int64, ndarray

from ..simd.arithmetic import fma
from ..simd.jit import case, inlined, kernel
from ..simd.lanes import load, load_first, prefetch, store_first, total
from . import operations

MALFORMED, UNSORTED, CANONICAL = 0, 1, 2
_OUTPUTS = 8  # at once
_ENTRIES_AHEAD = 12  # how long before their use an entry's weights are fetched


class Sparse(NamedTuple):
    """Row i holds the entries starts[i] to starts[i + 1]. Unsigned types skip wrap-around tests."""

    starts: ndarray
    indices: ndarray
    values: ndarray | None  # None: every entry is 1


@inlined
def _value(values: ndarray | None, k: int) -> float:
    if values is None:
        return 1.0
    return total(load(values, k, 1))


@case(operations.dot_in_order, Sparse)
def _dot_in_order(x: Sparse, i: int, w: ndarray, so_far: float) -> float:
    for k in range(x.starts[i], x.starts[i + 1]):
        so_far += _value(x.values, k) * w[x.indices[k]]
    return so_far


@case(operations.add_row, Sparse)
def _add_row(x: Sparse, i: int, step: float, w: ndarray) -> None:
    for k in range(x.starts[i], x.starts[i + 1]):
        w[x.indices[k]] += _value(x.values, k) * step


@case(operations.squared_length, Sparse)
def _squared_length(x: Sparse, i: int) -> float:
    length = 0.0
    for k in range(x.starts[i], x.starts[i + 1]):
        length += _value(x.values, k) ** 2
    return length


@case(operations.fetch_row, Sparse)
def _fetch_row(x: Sparse, i: int) -> None:
    if i + 1 < len(x.starts):
        for k in range(x.starts[i], x.starts[i + 1] + 15, 16):
            prefetch(x.indices, k)
            _fetch_values(x.values, k)


@inlined
def _fetch_values(values: ndarray | None, k: int) -> None:
    if values is not None:
        prefetch(values, k)
        prefetch(values, k + 8)


@case(operations.rows_ahead, Sparse)
def _rows_ahead(x: Sparse) -> int:
    return 8


@case(operations.add_then_dot, Sparse)
def _add_then_dot(x: Sparse, added: int, step: float, i: int, w: ndarray, so_far: float) -> float:
    operations.add_row(x, added, step, w)
    return operations.dot_in_order(x, i, w, so_far)


case(operations.bounded_scores, Sparse)(operations.one_defined_score)
case(operations.bounded_scores_of, Sparse)(operations.one_defined_score_of)


@inlined
def sum_of_sizes(x: Sparse, start: int, stop: int, w: ndarray) -> float:
    """Σ|xᵢⱼ·wⱼ| over some rows."""
    size = 0.0
    for k in range(x.starts[start], x.starts[stop]):
        size += abs(_value(x.values, k) * w[x.indices[k]])
    return size


@case(operations.add_dots, Sparse)
def _add_dots(x: Sparse, start: int, stop: int, w: ndarray, out: ndarray) -> float:
    for k in range(stop - start):
        out[k] = operations.dot_in_order(x, start + k, w, out[k])
    return 0.0


@case(operations.add_rows, Sparse)
def _add_rows(x: Sparse, start: int, stop: int, steps: ndarray, w: ndarray) -> None:
    for k in range(stop - start):
        operations.add_row(x, start + k, steps[k], w)


@inlined
def _add_multiple(source: ndarray, i: int, factor: float, target: ndarray, j: int) -> None:
    """target[j] += factor·source[i]. A flat target counts as one row."""
    outputs = source.shape[1]
    for k in range(0, outputs, _OUTPUTS):
        count, at = min(_OUTPUTS, outputs - k), j * outputs + k
        added = load_first(source, i * outputs + k, _OUTPUTS, count)
        store_first(target, at, fma(added, factor, load_first(target, at, _OUTPUTS, count)), count)


@inlined
def _fetch_weights(x: Sparse, k: int, matrix: ndarray) -> None:
    feature = x.indices[min(k + _ENTRIES_AHEAD, len(x.indices) - 1)]
    for output in range(0, matrix.shape[1], 8):
        prefetch(matrix, int64(feature) * matrix.shape[1] + output)


@case(operations.add_scores, Sparse)
def _add_scores(x: Sparse, start: int, stop: int, weights: Any) -> float:
    size = 0.0
    for i in range(start, stop):
        for k in range(int64(x.starts[i]), int64(x.starts[i + 1])):
            _fetch_weights(x, k, weights.matrix)
            value = _value(x.values, k)
            _add_multiple(weights.matrix, int64(x.indices[k]), value, weights.by_row, i - start)
            size += abs(value)
    return size


@case(operations.add_gradient, Sparse)
def _add_gradient(x: Sparse, start: int, stop: int, gradient: Any) -> None:
    for i in range(start, stop):
        for k in range(int64(x.starts[i]), int64(x.starts[i + 1])):
            _fetch_weights(x, k, gradient.matrix)
            value = _value(x.values, k)
            _add_multiple(gradient.by_row, i - start, value, gradient.matrix, int64(x.indices[k]))


@case(operations.add_class_scores, Sparse)
def _add_class_scores(x: Sparse, i: int, weights: Any, z: ndarray) -> None:
    for k in range(x.starts[i], x.starts[i + 1]):
        _add_multiple(weights.sparse, int64(x.indices[k]), _value(x.values, k), z, 0)


@case(operations.add_to_class, Sparse)
def _add_to_class(x: Sparse, i: int, c: int, step: float, weights: Any) -> None:
    operations.add_row(x, i, step, weights.sparse.T[c])


@case(operations.add_norms, Sparse)
def _add_norms(x: Sparse, start: int, center: ndarray, factors: ndarray, out: ndarray) -> None:
    for i in range(start, start + len(out)):
        norm = 0.0
        for k in range(x.starts[i], x.starts[i + 1]):
            norm += _value(x.values, k) ** 2 * factors[x.indices[k]]
        out[i - start] += norm


@kernel
def lay_out(x: Sparse, picks: ndarray, starts: ndarray) -> None:
    """Work out where each picked row will start in a copy."""
    starts[0] = 0
    for k in range(len(picks)):
        starts[k + 1] = starts[k] + (x.starts[picks[k] + 1] - x.starts[picks[k]])


@kernel
def take(
    x: Sparse, picks: ndarray, scale: ndarray, indices: ndarray, values: ndarray | None
) -> None:
    """Copy the picked rows, with each column times its scale unless `scale` is empty."""
    at = 0
    for row in range(len(picks)):
        operations.fetch_row(x, picks[min(row + 6, len(picks) - 1)])
        first, count = x.starts[picks[row]], x.starts[picks[row] + 1] - x.starts[picks[row]]
        source, target = x.indices[first:], indices[at:]
        for k in range(count):
            target[k] = source[k]
        if values is not None:
            out = values[at:]
            for k in range(count):
                out[k] = _value(x.values, first + k) * (scale[source[k]] if len(scale) else 1.0)
        at += len(source[:count])


@kernel
def select(
    x: Sparse, numbers: ndarray, starts: ndarray, indices: ndarray, values: ndarray | None
) -> None:
    """Copy the entries whose column has a number from 0, under that number."""
    starts[0] = at = 0
    for i in range(len(starts) - 1):
        for k in range(x.starts[i], x.starts[i + 1]):
            indices[at] = number = numbers[x.indices[k]]
            if values is not None:
                values[at] = _value(x.values, k)
            at += number >= 0
        starts[i + 1] = at


@kernel
def append_rows(x: Sparse, first: int, ends: ndarray, indices: ndarray, values: ndarray) -> None:
    """Copy each row to where `ends` says, and move that on. Columns count from `first`."""
    for i in range(len(ends)):
        at, later = int64(ends[i]), int64(ends[min(i + _ENTRIES_AHEAD, len(ends) - 1)])
        prefetch(indices, later + 1)
        prefetch(values, later + 1)
        for k in range(x.starts[i], x.starts[i + 1]):
            indices[at], values[at], at = first + x.indices[k], _value(x.values, k), at + 1
        ends[i] = at


@kernel
def subtract_row(
    x: Sparse, columns: ndarray, row: ndarray, starts: ndarray, indices: ndarray, values: ndarray
) -> None:
    """Write each row of `x` minus `row`, which lies in `columns`. Up to those, indices rise."""
    starts[0] = at = 0
    for i in range(len(starts) - 1):
        own, k = x.indices[x.starts[i] : x.starts[i + 1]], 0
        for c in range(len(columns) + 1):
            while k < len(own) and (c == len(columns) or own[k] < columns[c]):
                indices[at], values[at] = own[k], _value(x.values, x.starts[i] + k)
                at, k = at + 1, k + 1
            if c < len(columns):
                is_stored = k < len(own) and own[k] == columns[c]
                value = _value(x.values, x.starts[i] + k) if is_stored else 0.0
                indices[at], values[at] = columns[c], value - row[c]
                at, k = at + 1, k + is_stored
        starts[i + 1] = at


@kernel
def add_moments(x: Sparse, weights: ndarray, pivot: ndarray, sums: ndarray) -> None:
    """Like the dense kernel, over the non-zeros alone, and with a row of `sums` for each column."""
    for i in range(len(x.starts) - 1):
        weight = weights[i] if len(weights) else 1.0
        for k in range(int64(x.starts[i]), int64(x.starts[i + 1])):
            later = int64(x.indices[min(k + _ENTRIES_AHEAD, len(x.indices) - 1)])
            prefetch(sums, later * (sums.strides[0] >> 3))
            value, j = _value(x.values, k), x.indices[k]
            if value != 0:
                gap = value - pivot[j]
                sums[j, 0] += weight
                sums[j, 1] += weight * gap
                sums[j, 2] += weight * gap * gap


@kernel
def add_power_sums(x: Sparse, weights: ndarray, first: ndarray, second: ndarray) -> None:
    """Add Σ weight·x and Σ weight·x² of each column."""
    for i in range(len(x.starts) - 1):
        weight = weights[i] if len(weights) else 1.0
        for k in range(x.starts[i], x.starts[i + 1]):
            value, j = _value(x.values, k), x.indices[k]
            first[j] += weight * value
            second[j] += weight * value * value


@kernel
def add_gram(
    x: Sparse, dense: ndarray | None, weights: ndarray, gram: ndarray, sums: ndarray
) -> None:
    """Add the terms of Σ weights[i]·xᵢxᵢᵀ that have a sparse factor to the lower triangle."""
    for i in range(len(x.starts) - 1):
        operations.add_row(x, i, weights[i], sums)
        for a in range(x.starts[i], x.starts[i + 1]):
            step, row = weights[i] * _value(x.values, a), gram[x.indices[a]]
            if dense is not None:
                operations.add_row(dense, i, step, row)
            own = x.indices[a]
            row[own] += step * _value(x.values, a)
            for b in range(x.starts[i], a):
                other = x.indices[b]
                term = step * _value(x.values, b)
                gram[max(own, other), min(own, other)] += 2 * term if own == other else term


@kernel
def sum_groups(x: Sparse, groups: Sparse, sums: ndarray, out: Any) -> None:
    """out = groups·x, all three compressed. `sums` is a row of zeros, for scratch."""
    at = out.starts[0] = 0
    for group in range(len(groups.starts) - 1):
        first = at
        for member in range(groups.starts[group], groups.starts[group + 1]):
            operations.fetch_row(x, groups.indices[min(member + 8, len(groups.indices) - 1)])
            i, weight = groups.indices[member], _value(groups.values, member)
            for k in range(x.starts[i], x.starts[i + 1]):
                out.indices[at] = j = x.indices[k]
                at += sums[j] == 0.0
                sums[j] += weight * _value(x.values, k)
        for k in range(first, at):
            out.values[k], sums[out.indices[k]] = sums[out.indices[k]], 0.0
        out.starts[group + 1] = at


@kernel
def inspect(starts: ndarray, indices: ndarray, width: int) -> tuple[int, int]:
    """Return MALFORMED and the row, or whether the indices in every row strictly rise."""
    for i in range(len(starts) - 1):
        if starts[i] > starts[i + 1] or starts[i + 1] > len(indices):
            return MALFORMED, i
    entries = indices[starts[0] : starts[-1]]
    outside = len(entries) > 0 and entries[0] >= width
    falls = 0
    for k in range(len(entries) - 1):
        outside |= entries[k + 1] >= width
        falls += entries[k + 1] <= entries[k]
    for i in range(len(starts) - 1):
        if outside:
            for index in indices[starts[i] : starts[i + 1]]:
                if index >= width:
                    return MALFORMED, i
        elif starts[0] < starts[i] < starts[i + 1]:  # a fall between two rows is no disorder
            row_pair = indices[: starts[i]]
            falls -= indices[starts[i]] <= row_pair[-1]
    return (UNSORTED if falls else CANONICAL), 0
