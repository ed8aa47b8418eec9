"""The train command."""

import time
from typing import Annotated, Any

from typer import BadParameter, Option

import fastperceptron as fp

from ..errors import ParameterError, without_secrets
from .options import (
    Jobs,
    Json,
    MemoryLimit,
    ModelName,
    Scheduler,
    Seed,
    Sources,
    check_output,
    columns_option,
    connected,
    split_columns,
)
from .output import report, training_progress

_CLASSES = {
    "logistic": "LogisticPerceptron",
    "perceptron": "Perceptron",
    "regressor": "PerceptronRegressor",
}


def _build(model: ModelName, params: dict[str, Any]) -> Any:
    estimator = getattr(fp, _CLASSES[model])()
    given = {name: value for name, value in params.items() if value is not None}
    if foreign := [name for name in given if name not in estimator.get_params()]:
        raise ParameterError(f"--{foreign[0].replace('_', '-')} does not apply to --model {model}")
    return estimator.set_params(**given)


def _strengths(given: str | None) -> Any:
    if given is None or given == "auto":
        return given
    try:
        values = [float(part) for part in given.split(",")]
    except ValueError:
        raise BadParameter(
            f"{given!r} is not a number, a list of them, or auto", param_hint="-C"
        ) from None
    return values if values[1:] else values[0]


def train(
    sources: Sources,
    label: Annotated[str, Option(help="The column to predict.")],
    output: Annotated[str, Option("--output", "-o", help="Where to save the model.")],
    model: Annotated[ModelName, Option(help="What to train.")] = ModelName.logistic,
    solver: Annotated[str, Option(help="auto, or a textbook rule: rosenblatt, gd, sgd.")] = "auto",
    features: Annotated[list[str] | None, columns_option("Use only these.")] = None,
    exclude: Annotated[list[str] | None, columns_option("Leave these out.")] = None,
    categorical: Annotated[list[str] | None, columns_option("Treat these as categories.")] = None,
    text: Annotated[list[str] | None, columns_option("Read these as words.")] = None,
    splines: Annotated[
        list[str] | None, columns_option("Give these curves; all for every number.")
    ] = None,
    crosses: Annotated[
        list[str] | None,
        Option("--crosses", "--cross", metavar="A,B", help="Cross two columns. Repeat it."),
    ] = None,
    hash_bits: Annotated[int | None, Option(help="Hash text into 2^bits features.")] = None,
    missing: Annotated[str, Option(help="auto, impute (NaN too) or error.")] = "auto",
    weight: Annotated[str | None, Option("--weight", help="A column of row weights.")] = None,
    class_weight: Annotated[
        str | None, Option(help="balanced gives each class the same weight.")
    ] = None,
    c: Annotated[
        str | None,
        Option("--C", "-C", help="Inverse penalty: a number, inf, auto, or 0.1,1,10 to choose."),
    ] = None,
    cv: Annotated[str | None, Option(help="The number of folds, or a column of groups.")] = None,
    standardize: Annotated[
        bool | None, Option(help="Penalise numbers as if of unit variance.")
    ] = None,
    covariance: Annotated[str | None, Option(help="classic or robust standard errors.")] = None,
    l1_ratio: Annotated[float | None, Option(help="The penalty's share of L1.")] = None,
    max_iter: Annotated[int | None, Option(help="The most passes over the data.")] = None,
    tol: Annotated[float | None, Option(help="Stop when this little is left to gain.")] = None,
    learning_rate: Annotated[float | None, Option(help="A fixed step for a textbook rule.")] = None,
    batch_size: Annotated[int | None, Option(help="Rows in each step of sgd.")] = None,
    average: Annotated[bool, Option("--average", help="Keep rosenblatt's mean weights.")] = False,
    shuffle: Annotated[bool, Option(help="Shuffle the rows of each pass.")] = True,
    intercept: Annotated[bool, Option(help="Fit an intercept.")] = True,
    validation: Annotated[str | None, Option(help="Data to measure after each pass.")] = None,
    early_stopping: Annotated[
        bool, Option("--early-stopping", help="Keep the pass that validates best.")
    ] = False,
    validation_fraction: Annotated[
        float | None, Option(help="The share held out for that.")
    ] = None,
    checkpoint: Annotated[str | None, Option(help="Save here after each pass, and resume.")] = None,
    seed: Seed = 0,
    memory_limit: MemoryLimit = "1GB",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Train a model on a table, and save it."""
    for path in filter(None, [output, checkpoint]):
        check_output(path, *sources, *filter(None, [validation]))
    params = {
        "solver": solver,
        "features": split_columns(features),
        "exclude": split_columns(exclude),
        "categorical": split_columns(categorical),
        "text": split_columns(text),
        "splines": True if splines == ["all"] else split_columns(splines),
        "crosses": [split_columns([pair]) for pair in crosses] if crosses else None,
        "hash_bits": hash_bits,
        "missing": missing,
        "class_weight": class_weight,
        "C": _strengths(c),
        "cv": int(cv) if cv and cv.isdecimal() else cv,
        "standardize": standardize,
        "covariance": covariance,
        "l1_ratio": l1_ratio,
        "max_iter": max_iter,
        "tol": tol,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "average": average or None,
        "shuffle": shuffle,
        "fit_intercept": intercept,
        "early_stopping": early_stopping,
        "validation_fraction": validation_fraction,
        "checkpoint": checkpoint,
        "random_state": seed,
        "memory_limit": memory_limit,
        "n_jobs": jobs,
    }
    estimator, started = _build(model, params), time.perf_counter()
    with connected(scheduler) as client, training_progress("Training") as show:
        estimator.fit(sources, label, weight, validation=validation, callback=show, client=client)
    seconds = time.perf_counter() - started
    estimator.save(output)
    facts = {**estimator.describe(), "seconds": seconds, "output": without_secrets(output)}
    report(facts, f"{estimator.summary()}\n\nTrained in {seconds:.2f} s, and saved.", as_json)
