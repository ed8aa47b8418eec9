"""The dense layout: a C-ordered matrix of any numeric type."""

from typing import Any

from numpy import ndarray

from ..simd.arithmetic import fma, if_equal
from ..simd.gemm import HEIGHT, WIDTH, multiply_block
from ..simd.jit import case, inlined, kernel
from ..simd.lanes import (
    interleave,
    item_size,
    lane,
    load,
    load_first,
    pair_totals,
    prefetch,
    prefetch_near,
    splat,
    store,
    store_first,
    total,
    totals,
    width_of,
)
from . import operations
from .products import add_packed_gradient, add_packed_scores

GROUP = 4  # rows scored at once
_STRIP = 16  # columns summed at once
_NEAR_BYTES, _FAR_BYTES = 1024, 6144  # how far ahead each level of the cache is filled


@inlined
def _stream(x: ndarray, at: int) -> None:
    prefetch(x, at + _FAR_BYTES // item_size(x))
    if x.shape[1] * item_size(x) <= _NEAR_BYTES:  # wider rows would push each other out
        prefetch_near(x, at + _NEAR_BYTES // item_size(x))


@inlined
def dot_rows(x: ndarray, rows: tuple[int, ...], w: ndarray, streams: bool) -> tuple[Any, Any]:
    """Score four rows. With `streams`, fetch those that lie after them meanwhile.

    Also returns Σ|xⱼ·wⱼ| for each, which bounds the rounding. It costs nothing where it is unused.
    """
    d = x.shape[1]
    a, b, c, e = rows[0] * d, rows[1] * d, rows[2] * d, rows[3] * d
    sum_a = sum_b = sum_c = sum_e = size_a = size_b = size_c = size_e = splat(0.0, 4)
    j, left = 0, (d - 1) % 4 + 1
    # The odd columns come first, so that the loop has no case for them.
    weights = load_first(w, 0, 4, left)
    xa, xb = load_first(x, a, 4, left), load_first(x, b, 4, left)
    xc, xe = load_first(x, c, 4, left), load_first(x, e, 4, left)
    while True:
        if streams:
            _stream(x, e + d + 4 * j)
            if item_size(x) == 8:
                _stream(x, e + d + 4 * j + 8)
        sum_a, sum_b = fma(xa, weights, sum_a), fma(xb, weights, sum_b)
        sum_c, sum_e = fma(xc, weights, sum_c), fma(xe, weights, sum_e)
        weights = abs(weights)
        size_a, size_b = fma(abs(xa), weights, size_a), fma(abs(xb), weights, size_b)
        size_c, size_e = fma(abs(xc), weights, size_c), fma(abs(xe), weights, size_e)
        j, left = j + left, 4
        if j >= d:
            return totals(sum_a, sum_b, sum_c, sum_e), totals(size_a, size_b, size_c, size_e)
        weights = load(w, j, 4)
        xa, xb = load(x, a + j, 4), load(x, b + j, 4)
        xc, xe = load(x, c + j, 4), load(x, e + j, 4)


@inlined
def dot_group(x: ndarray, i: int, last: int, w: ndarray) -> tuple[Any, Any]:
    """Score four rows from row `i`, repeating row `last` if they run out."""
    d = x.shape[1]
    if d <= 2 and i + 3 <= last:  # the rows share one vector, which halves an epoch's time
        prefetch(x, i * d + _FAR_BYTES // item_size(x))
        if d == 1:
            products = load(x, i, 4) * w[0]
            return products, abs(products)
        pairs = pair_totals(load(x, 2 * i, 8) * interleave(splat(w[0], 4), splat(w[1], 4)))
        return pairs, abs(pairs)  # two terms have only one order
    return dot_rows(x, (i, min(i + 1, last), min(i + 2, last), min(i + 3, last)), w, True)


@case(operations.rows_ahead, ndarray)
def _rows_ahead(x: ndarray) -> int:
    return 1 + _FAR_BYTES // (x.shape[1] * item_size(x) + 64)


@inlined
def rounding_bound(size: Any, d: int) -> Any:
    """Bound the gap between two orders of one sum. The constant covers products that underflow."""
    return fma(size, splat((d + 2) * 2.0**-51, 4), splat(1e-300, 4))


@case(operations.bounded_scores, ndarray)
def _bounded_scores(x: ndarray, i: int, w: ndarray) -> tuple[Any, Any]:
    sums, sizes = dot_group(x, i, i + GROUP, w)
    return sums + w[-1], rounding_bound(sizes, x.shape[1])


@case(operations.bounded_scores_of, ndarray)
def _bounded_scores_of(x: ndarray, order: ndarray, i: int, w: ndarray) -> tuple[Any, Any]:
    later = i + GROUP + operations.rows_ahead(x)
    for k in range(later, min(later + GROUP, len(order))):
        operations.fetch_row(x, order[k])
    sums, sizes = dot_rows(x, (order[i], order[i + 1], order[i + 2], order[i + 3]), w, False)
    return sums + w[-1], rounding_bound(sizes, x.shape[1])


@case(operations.add_dots, ndarray)
def _add_dots(x: ndarray, start: int, stop: int, w: ndarray, out: ndarray) -> float:
    all_sizes = splat(0.0, 4)
    for i in range(start, stop, GROUP):
        scores, sizes = dot_group(x, i, stop - 1, w)
        all_sizes += sizes
        if i + GROUP <= stop:
            store(out, i - start, load(out, i - start, 4) + scores)
        else:
            for k in range(stop - i):
                out[i - start + k] += lane(scores, k)
    return total(all_sizes) + 1e-290  # for products that underflow


@case(operations.add_rows, ndarray)
def _add_rows(x: ndarray, start: int, stop: int, steps: ndarray, w: ndarray) -> None:
    d, count = x.shape[1], stop - start
    whole = d - d % _STRIP
    for j in range(0, whole, _STRIP):
        sums = splat(0.0, _STRIP)
        for k in range(count):
            # Memory would idle during this second look, so it starts on the next rows.
            prefetch(x, stop * d + (j * count + k * _STRIP) // 2)
            sums = fma(load(x, (start + k) * d + j, _STRIP), splat(steps[k], _STRIP), sums)
        store(w, j, load(w, j, _STRIP) + sums)
    if 0 < d - whole <= 4:
        few = splat(0.0, 4)
        for k in range(count):
            few = fma(load_first(x, (start + k) * d + whole, 4, d - whole), steps[k], few)
        for j in range(d - whole):
            w[whole + j] += lane(few, j)
    elif whole < d:
        sums = splat(0.0, _STRIP)
        for k in range(count):
            values = load_first(x, (start + k) * d + whole, _STRIP, d - whole)
            sums = fma(values, splat(steps[k], _STRIP), sums)
        for j in range(d - whole):
            w[whole + j] += lane(sums, j)


case(operations.add_scores, ndarray)(add_packed_scores)
case(operations.add_gradient, ndarray)(add_packed_gradient)


@case(operations.count_columns, ndarray)
def _count_columns(x: ndarray) -> int:
    return x.shape[1]


@case(operations.pack, ndarray)
def _pack(x: ndarray, start: int, stop: int, j: int, count: int, into: Any) -> Any:
    d, sizes = x.shape[1], splat(0.0, _STRIP)
    ahead = d * (1 + _FAR_BYTES // (count * item_size(x)))
    stride = ((count + _STRIP - 1) & -_STRIP) + 8
    for i in range(start, stop):
        for k in range(0, count, _STRIP):
            at = i * d + j + k
            prefetch(x, at + ahead)
            if item_size(x) == 8:
                prefetch(x, at + ahead + 8)
            lanes = min(_STRIP, count - k)
            values = load_first(x, at, _STRIP, lanes)
            store(into.packed, (i - start) * stride + k, values)
            sizes = fma(abs(values), load_first(into.shares, j + k, _STRIP, lanes), sizes)
    return stride, 1 + 0 * d, total(sizes)


@case(operations.add_norms, ndarray)
def _add_norms(x: ndarray, start: int, center: ndarray, factors: ndarray, out: ndarray) -> None:
    d = x.shape[1]
    whole = d & -8
    for i in range(start, start + len(out)):
        sums = splat(0.0, 8)
        for j in range(0, whole, 8):
            prefetch(x, i * d + j + _FAR_BYTES // item_size(x))
            gap = load(x, i * d + j, 8) - load(center, j, 8)
            sums = fma(gap * load(factors, j, 8), gap, sums)
        if whole < d:
            rest = d - whole
            gap = load_first(x, i * d + whole, 8, rest) - load_first(center, whole, 8, rest)
            sums = fma(gap * load_first(factors, whole, 8, rest), gap, sums)
        out[i - start] += total(sums)


@case(operations.dot_in_order, ndarray)
def _dot_in_order(x: ndarray, i: int, w: ndarray, so_far: float) -> float:
    d = x.shape[1]
    for j in range(d):
        so_far += total(load(x, i * d + j, 1)) * w[j]
    return so_far


@inlined
def _stepped(x: ndarray, at: int, j: int, steps: Any, w: ndarray) -> Any:
    weights = load(w, j, width_of(steps)) + load(x, at + j, width_of(steps)) * steps
    store(w, j, weights)
    return weights


@case(operations.add_then_dot, ndarray)
def _add_then_dot(x: ndarray, added: int, step: float, i: int, w: ndarray, so_far: float) -> float:
    # The new weights go from registers into the score, which the next step is waiting for.
    d = x.shape[1]
    old, at = added * d, i * d
    for j in range(d & -4, d):
        weight = total(_stepped(x, old, j, splat(step, 1), w))
        so_far = fma(total(load(x, at + j, 1)), weight, so_far)
    if d < 4:
        return so_far
    narrow, wide = splat(0.0, 4), splat(0.0, _STRIP)
    for j in range(d & -_STRIP, d & -4, 4):
        narrow = fma(load(x, at + j, 4), _stepped(x, old, j, splat(step, 4), w), narrow)
    if d & (_STRIP - 4):
        so_far += total(narrow)
    if d < _STRIP:
        return so_far
    for j in range(0, d & -_STRIP, _STRIP):
        wide = fma(load(x, at + j, _STRIP), _stepped(x, old, j, splat(step, _STRIP), w), wide)
    return so_far + total(wide)


@case(operations.add_class_scores, ndarray)
def _add_class_scores(x: ndarray, i: int, weights: Any, z: ndarray) -> None:
    d, w, last = x.shape[1], weights.dense, len(z) - 1
    for c in range(0, len(z), 2):
        first, second = c * w.shape[1], min(c + 1, last) * w.shape[1]
        a = b = splat(0.0, _STRIP)
        for j in range(0, d, _STRIP):
            count = min(_STRIP, d - j)
            values = load_first(x, i * d + j, _STRIP, count)
            a = fma(values, load_first(w, first + j, _STRIP, count), a)
            b = fma(values, load_first(w, second + j, _STRIP, count), b)
        z[c] += total(a)
        if c < last:
            z[c + 1] += total(b)


@case(operations.add_to_class, ndarray)
def _add_to_class(x: ndarray, i: int, c: int, step: float, weights: Any) -> None:
    operations.add_row(x, i, step, weights.dense[c])


@case(operations.squared_length, ndarray)
def _squared_length(x: ndarray, i: int) -> float:
    d, sums = x.shape[1], splat(0.0, 8)
    for j in range(0, d, 8):
        values = load_first(x, i * d + j, 8, min(8, d - j))
        sums = fma(values, values, sums)
    return total(sums)


@case(operations.fetch_row, ndarray)
def _fetch_row(x: ndarray, i: int) -> None:
    d = x.shape[1]
    for j in range(0, d, 64 // item_size(x)):
        prefetch(x, i * d + j)
    prefetch(x, i * d + d - 1)


@case(operations.add_row, ndarray)
def _add_row(x: ndarray, i: int, step: float, w: ndarray) -> None:
    d = x.shape[1]
    for j in range(0, d & -4, 4):
        _stepped(x, i * d, j, splat(step, 4), w)
    for j in range(d & -4, d):
        _stepped(x, i * d, j, splat(step, 1), w)


@kernel
def take(x: ndarray, picks: ndarray, shift: ndarray, scale: ndarray, out: ndarray) -> None:
    """out[k] = (x[picks[k]] − shift)·scale."""
    d, ahead = x.shape[1], operations.rows_ahead(x)
    for k in range(len(picks)):
        at, later = picks[k] * d, picks[min(k + ahead, len(picks) - 1)] * d
        prefetch(x, later + d - 1)
        if d >= 4:
            for j in range(0, d, 4):
                prefetch(x, later + j)
                j = min(j, d - 4)  # the last few overlap those before
                store(out, k * d + j, (load(x, at + j, 4) - load(shift, j, 4)) * load(scale, j, 4))
        else:
            for j in range(d):
                store(out, k * d + j, (load(x, at + j, 1) - load(shift, j, 1)) * load(scale, j, 1))


@inlined
def _strip_moments(
    x: ndarray, weights: ndarray | None, start: int, stop: int, j: int, count: int, middle: Any
) -> tuple[Any, Any, Any]:
    d = x.shape[1]
    nonzero = first = second = splat(0.0, 8)
    for i in range(start, stop):
        prefetch(x, stop * d + j * (stop - start) + 8 * (i - start))
        weight = 1.0 if weights is None or not len(weights) else weights[i]
        values = load_first(x, i * d + j, 8, count)
        nonzero += if_equal(values, 0.0, 0.0, weight)
        first = fma(values - middle, weight, first)
        second = fma((values - middle) * weight, values - middle, second)
    return nonzero, first, second


@kernel
def add_moments(x: ndarray, weights: ndarray, pivot: ndarray, sums: ndarray) -> None:
    """Add the weight of each column's non-zeros, Σ(x − pivot) and Σ(x − pivot)² to `sums`."""
    (n, d), stride = x.shape, sums.shape[1]
    depth = min(max(2048 // d, 8), 128)  # rows that stay in the cache from strip to strip
    for start in range(0, n, depth):
        stop = min(start + depth, n)
        for j in range(0, d, 8):
            count = min(8, d - j)
            middle = load_first(pivot, j, 8, count)
            if count == 8 and not len(weights):  # with these as constants, a third faster
                strip = _strip_moments(x, None, start, stop, j, 8, middle)
            else:
                strip = _strip_moments(x, weights, start, stop, j, count, middle)
            for row, found in enumerate(strip):
                at = row * stride + j
                store_first(sums, at, load_first(sums, at, 8, count) + found, count)


@kernel
def add_gram(x: ndarray, weights: ndarray, tile: ndarray, gram: ndarray, sums: ndarray) -> None:
    """Add Σ weights[i]·xᵢxᵢᵀ to the lower triangle of `gram`, and Σ weights[i]·xᵢ to `sums`.

    `tile` is scratch of shape (strips, rows, WIDTH), and the outputs are padded to whole strips.
    """
    d, depth, stride = x.shape[1], tile.shape[1], gram.shape[1]
    for start in range(0, x.shape[0], depth):
        count = min(depth, x.shape[0] - start)
        for k in range(count):
            root = splat(weights[start + k] ** 0.5, WIDTH)
            for j in range(0, d, WIDTH):
                values = load_first(x, (start + k) * d + j, WIDTH, min(WIDTH, d - j))
                store(tile, j * depth + WIDTH * k, values * root)
                store(sums, j, fma(values * root, root, load(sums, j, WIDTH)))
        for b in range(0, d, WIDTH):
            for a in range(b, d, HEIGHT):
                left = tile, (a & -WIDTH) * depth + a % WIDTH, 1, WIDTH
                block, shape = (gram, a * stride + b, stride), (HEIGHT, WIDTH, count)
                multiply_block(block, left, (tile, b * depth), shape, WIDTH)
