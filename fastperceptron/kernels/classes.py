"""Many outputs at once: their scores, and the winner among them."""

from numpy import ndarray

from .arithmetic import fma, if_less
from .jit import kernel
from .lanes import lane, load, load_first, splat, store, store_first, total
from .stable import WIDE

TURNED_ROWS = 32


@kernel
def scores_by_turning(x: ndarray, turned: ndarray, weights: ndarray, out: ndarray) -> bool:
    """Like `blocks.scores`, in the defined order. Turning rows into columns serves every output.

    `turned` is scratch of shape (features, TURNED_ROWS).
    """
    (n, d), spoilt = x.shape, splat(0.0, TURNED_ROWS)
    for start in range(0, n, TURNED_ROWS):
        count = min(TURNED_ROWS, n - start)
        for k in range(count):
            for j in range(d):
                store(turned, j * TURNED_ROWS + k, load(x, (start + k) * d + j, 1))
        for output in range(len(weights)):
            w, sums = weights[output], splat(0.0, TURNED_ROWS)
            for j in range(d):
                sums += load(turned, j * TURNED_ROWS, TURNED_ROWS) * w[j]
            store_first(out, output * n + start, sums + w[d], count)
            spoilt = fma(0.0, sums + w[d], spoilt)
    return total(spoilt) == 0.0


@kernel
def find_winners(scores: ndarray, out: ndarray) -> None:
    outputs, n = scores.shape
    for i in range(0, n, WIDE):
        count = min(WIDE, n - i)
        top, winner = load_first(scores, i, WIDE, count), splat(0.0, WIDE)
        for output in range(1, outputs):
            z = load_first(scores, output * n + i, WIDE, count)
            top, winner = if_less(top, z, z, top), if_less(top, z, output, winner)
        for k in range(count):
            out[i + k] = lane(winner, k)
