"""What is refused, before anything is allocated for it."""

from .errors import DataError

MAX_DENSE_FEATURES = 1_000_000
MAX_HASH_BITS = 26
MAX_WEIGHTS = 2**27  # features × outputs, which is also the widest sparse input
MAX_CATEGORIES = 1_000_000  # in one column
MAX_CLASSES = 10_000
MAX_GRAMS = 2**23  # distinct words and pairs of words, in one column
MAX_FOLDS = 100
MAX_COVARIANCE_WEIGHTS = 5000
MAX_EXPLAINED_COLUMNS = 100_000
MAX_CSV_ROW_BYTES = 2**26


def refuse_above(limit: int, count: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise DataError(f"{what}: {count} is more than the limit of {limit}{advice}")
