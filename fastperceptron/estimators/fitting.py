"""One call of `fit` or `partial_fit`, in four steps: open, survey, dataset, train."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..data.survey import survey, survey_further
from ..features.targets import Targets
from ..model.checkpoint import batch_bytes_of
from ..model.fitted import Fitted
from .parameters import Parameters
from .training import Training


def fit(
    estimator: Parameters,
    X: Any,
    targets: Targets,
    previous: Fitted | None,
    *,
    is_stream: bool = False,
    start: tuple[Any, Any] = (None, None),
    validation: Any = None,
    callback: Callable[[dict[str, Any]], Any] | None = None,
    client: Any = None,
) -> Fitted:
    """`previous` is the fit to carry on from. `start` holds `coef_init` and `intercept_init`."""
    options, known = estimator._column_options(), previous.model.schema if previous else None
    with estimator._session(client) as session, np.errstate(all="ignore"):
        names = known.expected_names if known else options.names
        if (
            (penalty := estimator._penalty())
            and isinstance(penalty.cv, str)
            and not (known and is_stream)
        ):
            targets = targets._replace(groups=penalty.cv)
        if not is_stream:
            resources = session.resources
            resources.number_batch_bytes = batch_bytes_of(estimator.checkpoint, resources)
        source = session.open(X, names, (targets.y, targets.sample_weight, targets.groups))

        if known:
            found = survey_further(session, source, targets, known, estimator._kind, options)
        else:
            found = survey(session, source, targets, options, is_stream)
        earlier_totals = previous.class_totals if previous and is_stream else None
        found = found.weighing_classes(getattr(estimator, "class_weight", None), earlier_totals)

        dataset = Dataset.of(found)

        training = Training(estimator, session, found, dataset, previous, is_stream)
        return training.run(start, validation, callback)
