"""`class_weight`, as a factor for each class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import ParameterError
from ..names import listing


def balanced(totals: ndarray) -> ndarray:
    """Give each class that has any weight the same share of it all."""
    share = totals.sum() / max(np.count_nonzero(totals), 1)
    return share / np.where(totals > 0, totals, share or 1.0)


def from_mapping(wanted: Mapping[Any, float], classes: ndarray) -> ndarray:
    labels = classes.tolist()
    unknown = [label for label in wanted if label not in labels]
    if unknown and len(wanted) - len(unknown) < len(labels):
        raise ParameterError(
            f"class_weight has {listing(unknown)}, but the classes are {listing(labels)}"
        )
    return np.array([wanted.get(label, 1.0) for label in labels], float)
