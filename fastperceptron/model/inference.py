"""The table of coefficients, with their tests and intervals."""

import math

import numpy as np
import pyarrow as pa

from ..errors import ParameterError
from ..features.arrays import from_numpy, from_texts
from .fitted import Fitted

_CONFIDENCE = 0.95


def coef_table(fitted: Fitted, has_intercept: bool) -> pa.Table:
    from scipy import special

    model, errors = fitted.model, fitted.errors
    if errors is None:
        raise ParameterError(
            'this model has no standard errors. They need covariance="classic" or "robust", and a '
            "call of fit that ends at the optimum"
        )
    names = ["(intercept)"] * has_intercept + model.schema.feature_names()
    coef, std_error = (
        np.roll(table, 1, axis=1)[:, -len(names) :].ravel()
        for table in (model.weights, errors.values)
    )
    with np.errstate(all="ignore"):
        statistic = np.where(np.isfinite(std_error), coef / std_error, np.nan)
    freedom, level = errors.degrees_of_freedom, (1 + _CONFIDENCE) / 2
    if freedom == math.inf:
        tail, reach = special.ndtr(-np.abs(statistic)), special.ndtri(level)
    else:
        tail, reach = special.stdtr(freedom, -np.abs(statistic)), special.stdtrit(freedom, level)
    figures = {
        "coef": coef,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": 2 * tail,
        "ci_low": coef - reach * std_error,
        "ci_high": coef + reach * std_error,
    }
    columns = {"name": from_texts(names * len(model.weights)).cast(pa.string())}
    columns |= {name: from_numpy(values) for name, values in figures.items()}
    if model.classes is not None and len(model.weights) > 1:
        columns["class"] = from_numpy(np.repeat(model.classes, len(names)))
    return pa.table(columns)
