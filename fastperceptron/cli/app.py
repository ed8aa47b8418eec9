"""The commands, and the one place where an error becomes a line of text."""

import sys
import time
import warnings
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fastperceptron as fp

from ..errors import ParameterError, import_extra, without_secrets
from ..runtime.atomic import replacing
from ..runtime.locations import file_name
from ..sources.formats import ending
from .options import (
    Jobs,
    Json,
    Label,
    ModelFile,
    PlotKind,
    Scheduler,
    Seed,
    Sources,
    check_output,
    columns_option,
    connected,
    split_columns,
)
from .output import per_second, progress, report, say
from .train import train

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Rows = Annotated[int, Option(min=2, help="How many points.")]
Features = Annotated[int, Option(min=1, help="How many features.")]


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Train perceptrons and logistic regression from Parquet, Arrow and CSV files."""
    if version or context.invoked_subcommand is None:
        print(f"fastperceptron {fp.__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def demo(rows: Rows = 10_000_000, features: Features = 16, as_json: Json = False) -> None:
    """Write separable points to a temporary file, and train both perceptrons from it."""
    from .demo import as_table, run_demo

    results = run_demo(rows, features)
    report(results, as_table(results, rows, features), as_json)


@app.command()
def generate(
    path: Annotated[str, Argument(help="The Parquet file to write.")],
    rows: Rows = 1_000_000,
    features: Features = 32,
    margin: Annotated[float, Option(help="The least distance from the hyperplane.")] = 0.1,
    noise: Annotated[float, Option(help="The share of labels flipped.")] = 0.0,
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write linearly separable points to Parquet."""
    options: dict[str, Any] = {
        "margin": margin,
        "noise": noise,
        "dtype": dtype,
        "random_state": seed,
    }
    with progress("Writing", rows) as update:
        fp.write_separable(path, rows, features, progress=lambda n: update(advance=n), **options)
    facts = {"rows": rows, "features": features, "output": without_secrets(path)}
    report(facts, f"Wrote {rows:,} rows of {features} features.", as_json)


app.command()(train)


def _label(estimator: Any, given: str | None) -> str | None:
    return given if given is not None else estimator.describe(0)["label"]


@app.command()
def predict(
    model: ModelFile,
    sources: Sources,
    output: Annotated[str, Option("--output", "-o", help="A Parquet, CSV or Arrow file.")],
    keep: Annotated[list[str] | None, columns_option("Copy these beside the scores.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's share of the score.")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Score a table, and write the scores in row order."""
    check_output(output, model)
    estimator, started = fp.load(model).set_params(n_jobs=jobs), time.perf_counter()
    with connected(scheduler) as client, progress("Scoring"):
        rows = estimator.predict_to(
            sources, output, keep=split_columns(keep), explain=explain, client=client
        )
    seconds = time.perf_counter() - started
    facts = {"rows": rows, "seconds": seconds, "output": without_secrets(output)}
    report(facts, f"Scored {rows:,} rows, at {per_second(rows / seconds)}.", as_json)


@app.command()
def evaluate(
    model: ModelFile,
    sources: Sources,
    label: Label = None,
    weight: Annotated[str | None, Option(help="A column of row weights.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Measure a model on a labelled table."""
    estimator = fp.load(model).set_params(n_jobs=jobs)
    if (label := _label(estimator, label)) is None:
        raise ParameterError(
            "the model was trained on an array of labels: name their column with --label"
        )
    with connected(scheduler) as client, progress("Evaluating"):
        metrics = estimator.evaluate(sources, label, weight, client=client)
    shown = {k: f"{v:.6g}" if isinstance(v, float) else v for k, v in metrics.items()}
    report(metrics, "\n".join(f"{name:<19}{value}" for name, value in shown.items()), as_json)


@app.command()
def inspect(
    model: ModelFile,
    top: Annotated[int, Option(min=0, help="How many columns to list.")] = 10,
    as_json: Json = False,
) -> None:
    """Show a model's verdict, its largest effects, and what was done to each column."""
    estimator = fp.load(model)
    report(estimator.describe(top), estimator.summary(top), as_json)


@app.command()
def plot(
    output: Annotated[str, Option("--output", "-o", help="A .png, .svg or .pdf file.")],
    model: Annotated[str | None, Argument(help="A file that train wrote.")] = None,
    sources: Annotated[list[str] | None, Argument(help="Points, for the boundary.")] = None,
    kind: Annotated[
        PlotKind | None, Option(help="Default: boundary if there are points, else coefficients.")
    ] = None,
    label: Label = None,
    features: Annotated[
        list[str] | None, columns_option("The boundary's two axes, or the effect's column.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw the decision boundary, the history, the effects, the choice of C or the sigmoid."""
    kind = kind or (PlotKind.boundary if sources else PlotKind.coefficients)
    check_output(output, *filter(None, [model]), *(sources or []))
    figure = import_extra("matplotlib.figure", "plot").Figure(
        figsize=(7, 4.5), layout="constrained"
    )
    ax = figure.subplots()
    if kind is PlotKind.sigmoid:
        fp.plot.sigmoid(ax=ax)
    elif model is None or (kind is PlotKind.boundary and not sources):
        raise ParameterError(
            f"--kind {kind} needs a model file{' and points' * (kind == 'boundary')}"
        )
    elif kind is PlotKind.boundary:
        estimator, axes = fp.load(model), split_columns(features)
        fp.plot.decision_boundary(
            estimator, sources, _label(estimator, label), features=axes, ax=ax
        )
    elif kind is PlotKind.effect:
        if len(columns := split_columns(features) or []) != 1:
            raise ParameterError("--kind effect needs one column in --features")
        fp.plot.effect(fp.load(model), columns[0], ax=ax)
    else:
        getattr(fp.plot, kind)(fp.load(model), ax=ax)
    with replacing(output) as draft:
        figure.savefig(draft, format=ending(file_name(output)) or "png", dpi=130)
    report({"kind": kind, "output": without_secrets(output)}, f"Drew the {kind} plot.", as_json)


def main(args: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            status = app(args, prog_name="fastperceptron", standalone_mode=False)
        except (KeyboardInterrupt, typer.Abort):
            status = 130
        except Exception as error:
            is_usage = hasattr(error, "format_message")
            say("error", error.format_message() if is_usage else str(error) or repr(error))  # type: ignore[attr-defined]
            status = 2 if is_usage else 1
    sys.exit(status or 0)
