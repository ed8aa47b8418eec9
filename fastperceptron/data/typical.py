"""Where each column's values usually lie, whatever outliers there are."""

import numpy as np
from numpy import ndarray

from .rows import Rows

ROWS = 256  # are enough to tell
_OUTLIERS = 0.2  # the share of values that may be extreme
_LEAST_SHARE = 0.05  # of the rows, in which a column must vary to be judged
_CLIPPED_AT = 3  # spreads from the median


def centres_and_spreads(rows: Rows) -> tuple[ndarray, ndarray]:
    """Return a clipped mean, and a size that most gaps from the median stay within.

    The rows must each lie in one piece. Sparse columns that are mostly zero keep the centre 0. A
    column that hardly varies has the spread 0.
    """
    centres, spreads = np.zeros((2, rows.width))
    full = np.arange(rows.n_dense)
    if (entries := rows.sparse) is not None and entries.values is not None:
        logs = np.log(np.abs(entries.values, dtype=float) + (entries.values == 0))
        counts, sums = (np.bincount(entries.indices, w, rows.width) for w in (None, logs))
        used = np.flatnonzero(counts > _LEAST_SHARE * rows.count)
        spreads[used] = np.exp(sums[used] / counts[used])
        full = np.append(full, np.flatnonzero(2 * counts > rows.count))
    if len(full) and rows.count:
        values = np.sort(rows.select(full).to_matrix().T)
        medians = values[:, rows.count // 2, None]
        gaps = np.sort(np.abs(values - medians))
        varying = (gaps > 0).sum(axis=1)
        own = gaps[np.arange(len(full)), rows.count - 1 - (varying * _OUTLIERS).astype(int)]
        spreads[full] = own * (varying >= _LEAST_SHARE * rows.count)
        reach = _CLIPPED_AT * own[:, None]
        centres[full] = medians[:, 0] + (values - medians).clip(-reach, reach).mean(axis=1)
    return centres, spreads
