"""The column layout: one buffer for each feature, read where Arrow, pandas or NumPy keeps it."""

from typing import Any, NamedTuple

from numpy import ndarray

from ..simd.arithmetic import fma, if_equal
from ..simd.jit import case, inlined, kernel
from ..simd.lanes import load, load_column, prefetch, splat, store, store_strided, total
from . import operations
from .products import PACKED_STRIDE, add_packed_gradient, add_packed_scores

_RUN = 16  # rows read at once
_TAKE_TILE = 128  # rows written between two visits to a column: they stay in the first-level cache


class Columns(NamedTuple):
    """Raw addresses: whoever builds this keeps the buffers alive."""

    addresses: ndarray
    kinds: ndarray  # positions in `COLUMN_DTYPES`
    item_sizes: ndarray
    length: int


@inlined
def _following(x: Columns, j: int, start: int, stop: int) -> tuple[int, int]:
    """Find the run that is read after column j's. The hardware cannot guess that jump."""
    k, first = (j + 1, start) if j + 1 < len(x.addresses) else (0, stop)
    return x.addresses[k] + first * x.item_sizes[k], x.item_sizes[k]


@case(operations.add_dots, Columns)
def _add_dots(x: Columns, start: int, stop: int, w: ndarray, out: ndarray) -> float:
    # Column after column and unfused, so these are the defined scores, bit for bit.
    count = stop - start
    for j in range(len(x.addresses)):
        address, kind, weight = x.addresses[j], x.kinds[j], w[j]
        following, item_size = _following(x, j, start, stop)
        for k in range(0, count & -_RUN, _RUN):
            prefetch(following, k * item_size)
            prefetch(following, (k + 8) * item_size)
            values = load_column(address, kind, x.length, start + k, _RUN)
            store(out, k, load(out, k, _RUN) + values * splat(weight, _RUN))
        for k in range(count & -_RUN, count):
            out[k] += total(load_column(address, kind, x.length, start + k, 1)) * weight
    return 0.0


@case(operations.add_rows, Columns)
def _add_rows(x: Columns, start: int, stop: int, steps: ndarray, w: ndarray) -> None:
    count = stop - start
    for j in range(len(x.addresses)):
        address, kind = x.addresses[j], x.kinds[j]
        sums, item_size = splat(0.0, _RUN), x.item_sizes[j]
        for k in range(0, count & -_RUN, _RUN):
            # Memory would idle during this second look, so it starts on the next rows.
            prefetch(address, (stop + k) * item_size)
            values = load_column(address, kind, x.length, start + k, _RUN)
            sums = fma(values, load(steps, k, _RUN), sums)
        result = total(sums)
        for k in range(count & -_RUN, count):
            result += total(load_column(address, kind, x.length, start + k, 1)) * steps[k]
        w[j] += result


case(operations.add_scores, Columns)(add_packed_scores)
case(operations.add_gradient, Columns)(add_packed_gradient)


@case(operations.count_columns, Columns)
def _count_columns(x: Columns) -> int:
    return len(x.addresses)


@case(operations.pack, Columns)
def _pack(x: Columns, start: int, stop: int, j: int, count: int, into: Any) -> Any:
    rows, out, sizes, size = stop - start, into.packed, splat(0.0, _RUN), 0.0
    for c in range(count):
        share = into.shares[j + c]
        address, kind, item_size = x.addresses[j + c], x.kinds[j + c], x.item_sizes[j + c]
        for k in range(0, rows & -_RUN, _RUN):
            prefetch(address, (stop + k) * item_size)
            values = load_column(address, kind, x.length, start + k, _RUN)
            store(out, c * PACKED_STRIDE + k, values)
            sizes = fma(abs(values), share, sizes)
        for k in range(rows & -_RUN, rows):
            value = total(load_column(address, kind, x.length, start + k, 1))
            out[c * PACKED_STRIDE + k], size = value, size + abs(value) * share
    return 1 + 0 * j, PACKED_STRIDE + 0 * j, size + total(sizes)


@case(operations.add_norms, Columns)
def _add_norms(x: Columns, start: int, center: ndarray, factors: ndarray, out: ndarray) -> None:
    count = len(out)
    for j in range(len(x.addresses)):
        address, kind = x.addresses[j], x.kinds[j]
        middle, factor = splat(center[j], _RUN), splat(factors[j], _RUN)
        for k in range(0, count & -_RUN, _RUN):
            gap = load_column(address, kind, x.length, start + k, _RUN) - middle
            store(out, k, fma(gap * factor, gap, load(out, k, _RUN)))
        for k in range(count & -_RUN, count):
            out[k] += (
                total(load_column(address, kind, x.length, start + k, 1)) - center[j]
            ) ** 2 * factors[j]


@case(operations.dot_in_order, Columns)
def _dot_in_order(x: Columns, i: int, w: ndarray, so_far: float) -> float:
    for j in range(len(x.addresses)):
        so_far += total(load_column(x.addresses[j], x.kinds[j], x.length, i, 1)) * w[j]
    return so_far


@case(operations.add_row, Columns)
def _add_row(x: Columns, i: int, step: float, w: ndarray) -> None:
    for j in range(len(x.addresses)):
        w[j] += total(load_column(x.addresses[j], x.kinds[j], x.length, i, 1)) * step


@case(operations.bounded_scores, Columns)
def _bounded_scores(x: Columns, i: int, w: ndarray) -> tuple[Any, Any]:
    sums = splat(0.0, _RUN)
    for j in range(len(x.addresses)):
        prefetch(x.addresses[j], (i + 4 * _RUN) * x.item_sizes[j])
        sums += load_column(x.addresses[j], x.kinds[j], x.length, i, _RUN) * w[j]
    return sums + w[-1], 0.0 * sums  # the defined order: no error, unless the sum is not finite


@kernel
def add_moments(x: Columns, weights: ndarray, pivot: ndarray, sums: ndarray) -> None:
    """Like the dense kernel."""
    whole = x.length & -_RUN
    for j in range(len(x.addresses)):
        address, kind, item_size = x.addresses[j], x.kinds[j], x.item_sizes[j]
        nonzero = first = second = splat(0.0, _RUN)
        for i in range(0, whole, _RUN):
            prefetch(address, i * item_size + 4096)
            values = load_column(address, kind, x.length, i, _RUN)
            weight = load(weights, i, _RUN) if len(weights) else splat(1.0, _RUN)
            gap = values - pivot[j]
            nonzero += if_equal(values, 0.0, 0.0, weight)
            first, second = fma(gap, weight, first), fma(gap * weight, gap, second)
        for row, found in enumerate((nonzero, first, second)):
            sums[row, j] += total(found)
        for i in range(whole, x.length):
            value = total(load_column(address, kind, x.length, i, 1))
            own = weights[i] if len(weights) else 1.0
            sums[0, j] += own * (value != 0.0)
            sums[1, j] += own * (value - pivot[j])
            sums[2, j] += own * (value - pivot[j]) ** 2


@kernel
def take(x: Columns, picks: ndarray, shift: ndarray, scale: ndarray, out: ndarray) -> None:
    """out[k] = (row picks[k] − shift)·scale, which turns columns into rows."""
    d = len(x.addresses)
    for start in range(0, len(picks), _TAKE_TILE):
        stop = min(start + _TAKE_TILE, len(picks))
        scattered = 0  # a bit for each run of picks that are not consecutive rows
        for k in range(start, stop):
            is_next = picks[k] == picks[k & -_RUN] + k % _RUN and (k | (_RUN - 1)) < stop
            scattered |= (not is_next) << ((k - start) // _RUN)
        for j in range(d):
            address, kind, item_size = x.addresses[j], x.kinds[j], x.item_sizes[j]
            offset, factor = shift[j], scale[j]
            for run in range(start, stop, _RUN):
                if scattered >> ((run - start) // _RUN) & 1:
                    for k in range(run, min(run + _RUN, stop)):
                        value = load_column(address, kind, x.length, picks[k], 1)
                        store(out, k * d + j, (value - offset) * factor)
                else:
                    prefetch(x.addresses[min(j + 4, d - 1)], picks[run] * item_size)
                    values = load_column(address, kind, x.length, picks[run], _RUN)
                    store_strided(out, run * d + j, d, (values - offset) * factor)
