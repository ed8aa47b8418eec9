"""Pictures of a model. Each function draws on `ax`, or on a new figure, and returns the axes."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from . import functions
from .data.reader import Reader
from .errors import DataError, import_extra
from .estimators.base import Estimator
from .features.schema import Schema
from .features.targets import Targets
from .features.term import Section
from .model.effects import mean_shares
from .model.linear import winners
from .model.predict import Scored, for_each_score, open_for_scoring
from .model.summary import largest_effects, largest_weights
from .names import Names, printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#555555")
_GRID = 400


def _axes(ax: Any) -> Any:
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _label(text: Any) -> str:
    """Keep a name from being read as mathematics."""
    shown = printable(text)
    return (shown if len(shown) <= 40 else shown[:39] + "…").replace("$", r"\$")


def _sample_points(
    model: Estimator, X: Any, y: Any, features: list[int], size: int
) -> tuple[ndarray, ndarray, ndarray]:
    """Draw rows evenly from all the data, and any witness's.

    Returns the two features and the scores, the classes, and which rows are the witness's.
    """
    fitted, witness = model._fitted.model, model.witness_
    selectors = np.zeros((2, fitted.scoring_weights.shape[1]))
    selectors[range(len(features)), features] = 1
    weights = np.vstack([selectors, fitted.scoring_weights])

    def lottery(scored: Scored) -> ndarray:
        block, scores = scored.block, scored.scores
        tickets = np.random.default_rng(block.first_row).random(block.rows.count)
        if witness is not None:
            tickets[np.isin(block.first_row + np.arange(len(tickets)), witness)] = -1
        classes = winners(scores[2:]) if y is None else block.targets
        return np.vstack([tickets, classes, scores])

    def lowest_tickets(parts: Iterator[ndarray]) -> ndarray:
        kept = np.empty((len(weights) + 2, 0))
        for part in parts:
            kept = np.hstack([kept, part])
            if kept.shape[1] > size:
                kept = kept[:, np.argpartition(kept[0], size)[:size]]
        return kept

    with model._session() as session:
        targets = None if y is None else Targets(True, y, None, fitted.classes)
        source, reader, encoder = open_for_scoring(session, fitted, X, targets)
        if source.n_rows not in (None, model._fitted.run.state.steps):
            witness = None  # it numbers the training rows, which these are not
        size = max(size, 0 if witness is None else len(witness))
        assert isinstance(reader, Reader)
        kept = for_each_score(reader, encoder, weights, lottery, lowest_tickets)[0]
    if not kept.size:
        raise DataError("the data has no rows")
    kept = kept[:, kept[0].argsort()]  # so that no class is drawn over the others
    return kept[2:], kept[1].astype(int), kept[0] < 0


def _span(values: ndarray) -> ndarray:
    padding = 0.06 * np.ptp(values) or 1.0
    return np.linspace(values.min() - padding, values.max() + padding, _GRID)


def decision_boundary(
    model: Estimator,
    X: Any,
    y: Any = None,
    *,
    features: Any = None,
    max_points: int = 2000,
    ax: Any = None,
) -> Any:
    """Shade each class's region under a sample of the points, coloured by `y` if it is given.

    With more than two features, a binary model's score is drawn against its weightiest feature,
    so every point lies on its true side. `features` names two to draw instead, and then the others
    are held at their means. On the training data, the rows of `witness_` are ringed.
    """
    fitted = model._fitted.model
    if fitted.classes is None:
        raise DataError("a regressor has no decision boundary")
    names, coef = fitted.schema.feature_names(), fitted.weights[:, :-1]
    against_score = features is None and (len(names) == 1 or (len(names) > 2 and len(coef) == 1))
    if features is None:
        numeric = np.abs(coef[:, : max(fitted.schema.n_values or len(names), 2)]).max(axis=0)
        chosen = sorted(np.argsort(-numeric)[: 2 - against_score].tolist())
    else:
        chosen = [names.index(name) for name in Names(names).find_all(features, "to plot")]
        if len(chosen) != 2:
            raise DataError("features must name two features to plot")
    points, classes, is_witness = _sample_points(model, X, y, chosen, max_points)
    across, up = points[0], points[2 if against_score and len(coef) == 1 else 1]
    grid = np.array(np.meshgrid(_span(across), _span(up))).reshape(2, -1)
    if against_score and len(coef) == 1:
        scores, up_name = grid[1:], "score, w·x + b"
    else:
        offsets = grid[: len(chosen)] - points[: len(chosen)].mean(axis=1, keepdims=True)
        scores = points[2:].mean(axis=1, keepdims=True) + coef[:, chosen] @ offsets
        up_name = names[chosen[1]] if chosen[1:] else ""
    scores = np.vstack([-scores, scores]) if len(scores) == 1 else scores
    ax = _axes(ax)
    mesh, handles = grid.reshape(2, _GRID, _GRID), []
    for k in range(len(scores)):
        colour = _COLOURS[k % len(_COLOURS)]
        lead = (scores[k] - np.delete(scores, k, axis=0).max(axis=0)).reshape(_GRID, _GRID)
        if lead.max() > 0:
            ax.contourf(*mesh, lead, [0, lead.max()], colors=[colour], alpha=0.15)
        if lead.max() > 0 > lead.min():
            ax.contour(*mesh, lead, [0], colors="#222222", linewidths=1.2)
        handles.append(ax.scatter([], [], color=colour, s=24))
    colours = np.array(_COLOURS)[classes % len(_COLOURS)]
    ax.scatter(across, up, c=colours, s=float(np.clip(9000 / len(up), 7, 50)), linewidths=0)
    title = "predicted" if y is None else _label(y) if isinstance(y, str) else "class"
    labels = [_label(label) for label in fitted.classes.tolist()]
    handles, labels = handles[:12], labels[:12]
    if is_witness.any():
        ring = {"s": 130, "facecolors": "none", "edgecolors": "#222222", "label": "witness"}
        handles.append(ax.scatter(across[is_witness], up[is_witness], **ring))
        labels.append("witness")
    ax.legend(
        handles,
        labels,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    ax.set(xlabel=_label(names[chosen[0]]), ylabel=_label(up_name), title="Decision boundary")
    return ax


def history(model: Estimator, *, ax: Any = None) -> Any:
    """Plot the loss, or the perceptron's mistakes, pass by pass."""
    table = model.history_
    if not table.num_rows:
        raise DataError("the model has no history: it was not trained")
    counts = "mistakes" in table.column_names
    ax = _axes(ax)
    style = {"marker": "o" if table.num_rows <= 40 else None, "markersize": 4}
    passes, main = table["pass"].to_pylist(), "mistakes" if counts else "loss"
    lines = ax.plot(passes, table[main].to_pylist(), color=_COLOURS[0], label="training", **style)
    for name in ("validation_loss", "validation_error"):
        if name in table.column_names:
            side = ax.twinx() if counts else ax
            side.set_ylabel(name.replace("_", " "))
            values = table[name].to_pylist()
            lines += side.plot(passes, values, color=_COLOURS[1], label="validation", **style)
            ax.legend(handles=lines, frameon=False)
    if counts:
        most = max(count or 0 for count in table[main].to_pylist())
        ax.set_yscale("symlog" if most > 100 else "linear")
        ax.set_ylim(0, None)
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.set(xlabel="pass", ylabel=main, title=f"Training history ({_label(model.stop_reason_)})")
    return ax


def coefficients(model: Estimator, *, top: int = 20, ax: Any = None) -> Any:
    """Plot the `top` columns by their effect, or with no record of training, by their weight."""
    if (effects := largest_effects(model._fitted, top)) is None:
        found = largest_weights(model._fitted, top)
        names = [
            _label(w["name"]) + (f" → {_label(w['class'])}" if "class" in w else "") for w in found
        ]
        sizes = signs = [w["weight"] for w in found]
        titles = {"xlabel": "weight, in the column's own units", "title": "Largest weights"}
    else:
        names, sizes = [_label(e["column"]) for e in effects], [e["effect"] for e in effects]
        signs = [e["weights"][0]["weight"] if len(e["weights"]) == 1 else None for e in effects]
        titles = {
            "xlabel": "standard deviation of its share of the score",
            "title": "Largest effects",
        }
    ax, meanings = _axes(ax), ("lowers the score", "raises it", "depends on the value")
    kinds = [2 if sign is None else int(sign > 0) for sign in signs]
    bars = ax.barh(range(len(names))[::-1], sizes, color=[_COLOURS[kind] for kind in kinds])
    ax.set_yticks(range(len(names))[::-1], names)
    shown = sorted(set(kinds))
    ax.legend([bars[kinds.index(k)] for k in shown], [meanings[k] for k in shown], frameon=False)
    ax.axvline(0, color="#222222", linewidth=0.8)
    ax.set(**titles)
    return ax


def effect(model: Estimator, column: Any, *, top: int = 20, ax: Any = None) -> Any:
    """Plot a column's share of the score against its value, or its `top` levels, words or tags.

    The share is that of the column alone, without its crosses.
    """
    fitted, effects = model._fitted.model, model._fitted.effects
    schema = (
        Schema.of_numbers(fitted.schema.feature_names())
        if fitted.schema.is_matrix
        else fitted.schema
    )
    name = Names(schema.inputs).find(column, "to plot")
    if name not in schema.terms_of:
        raise DataError(f"the model does not read the column {name!r}")
    term, place = schema.terms[own := schema.terms_of[name][0]], schema.places[own]
    if term.section is Section.BUCKETS:
        raise DataError(f"the values of {name!r} are hashed, so the model cannot name them")
    weights = fitted.weights.take(place.features, axis=1)
    spread: Any = 0.0, 1.0
    if effects and term.section is Section.DENSE:
        spread = (
            effects.sums.mean[place.features[0]],
            effects.sums.variance[place.features[0]] ** 0.5,
        )
    means = mean_shares(fitted, effects)[schema.columns.index(name)][:, None]
    labels = (
        [""]
        if len(weights) == 1 or fitted.classes is None
        else list(map(_label, fitted.classes.tolist()))
    )
    ax, share = _axes(ax), "share of the score, from its mean"
    if curve := term.curve(weights, *spread):
        lines = ax.plot(
            curve[0], (curve[1] - means).T, marker="o" * (len(curve[0]) > 2), markersize=4
        )
        ax.set(xlabel=_label(name), ylabel=share)
    else:
        # A row has one level, but any number of words or tags, which only add to its share.
        shares = weights - means if term.section is Section.LEVELS else weights
        shown = np.argsort(-np.abs(shares).max(axis=0), kind="stable")[:top]
        shown = shown[shares[0, shown].argsort()]
        lines = [ax.plot(row[shown], range(len(shown)), "o")[0] for row in shares]
        ax.set_yticks(range(len(shown)), [_label(term.feature_name(k)) for k in shown.tolist()])
        ax.axvline(0, color="#222222", linewidth=0.8)
        ax.set(xlabel=share if term.section is Section.LEVELS else "weight")
    for line, colour in zip(lines, itertools.cycle(_COLOURS)):
        line.set_color(colour)
    if len(lines) > 1:
        ax.legend(lines[:12], labels[:12], frameon=False)
    ax.set(title=f"Effect of {_label(name)}")
    return ax


def validation(model: Estimator, *, ax: Any = None) -> Any:
    """Plot the held-out loss against C, with one standard error either way."""
    if (found := model._fitted.selection) is None:
        raise DataError('the model did not choose its penalty: fit it with C="auto" or a list')
    strengths, losses, errors = np.array(found)[:, found.strengths.argsort()]
    ax, is_finite = _axes(ax), np.isfinite(strengths)
    shown = strengths[is_finite], losses[is_finite], errors[is_finite]
    ax.errorbar(*shown, color=_COLOURS[0], marker="o", capsize=3)
    for loss in losses[~is_finite][:1]:
        ax.axhline(loss, color=_COLOURS[2], linestyle=":", label="no penalty")
    if found.best < np.inf:
        ax.axvline(found.best, color=_COLOURS[1], linestyle="--", label=f"C = {found.best:g}")
    ax.set(xscale="log", xlabel="C", ylabel="held-out loss", title="Choosing the penalty")
    ax.legend(frameon=False)
    return ax


def sigmoid(*, limit: float = 8.0, ax: Any = None) -> Any:
    """Plot the sigmoid and its derivative from −limit to limit."""
    z = np.linspace(-limit, limit, 401)
    ax = _axes(ax)
    ax.plot(z, functions.sigmoid(z), color=_COLOURS[0], label="sigmoid")
    ax.plot(z, functions.sigmoid_derivative(z), color=_COLOURS[1], label="derivative")
    ax.set(xlabel="z", yticks=[0, 0.25, 0.5, 0.75, 1], title="The sigmoid and its derivative")
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    return ax
