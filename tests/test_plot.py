import numpy as np
import pytest
from matplotlib.figure import Figure

import fastperceptron as fp

from .samples import noisy


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.mark.parametrize("d", [1, 2, 6])
def test_every_point_lies_in_its_class_region(d, ax):
    X, y = fp.make_separable(5000, d, margin=0.2)
    assert fp.plot.decision_boundary(fp.Perceptron().fit(X, y), X, y, max_points=300, ax=ax) is ax
    regions, points = [c for c in ax.collections if getattr(c, "filled", False)], ax.collections[-1]
    assert len(points.get_offsets()) == 300 and len(regions) == 2
    for region in regions:
        own = (points.get_facecolors()[:, :3] == region.get_facecolor()[0, :3]).all(axis=1)
        assert (region.get_paths()[0].contains_points(points.get_offsets()) == own).all()


def test_several_classes_on_chosen_features(ax):
    X, y = noisy(300, 4, classes=3)
    fp.plot.decision_boundary(fp.LogisticPerceptron().fit(X, y), X, features=["x3", "x1"], ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.get_legend().get_texts())) == ("x3", "x1", 3)


@pytest.mark.parametrize(
    "kind, figure", [(fp.Perceptron, "mistakes"), (fp.LogisticPerceptron, "loss")]
)
def test_history(kind, figure, ax):
    model = kind(early_stopping=True).fit(*noisy(300, 3))
    assert (
        list(fp.plot.history(model, ax=ax).lines[0].get_ydata())
        == model.history_[figure].to_pylist()
    )


def test_coefficients_show_names_as_text(ax):
    model = fp.Perceptron.from_weights([1, -3, 2], 0, feature_names=["a", r"$\broken{$", "c"])
    assert [bar.get_width() for bar in fp.plot.coefficients(model, top=2, ax=ax).patches] == [-3, 2]


def test_sigmoid(ax):
    z, p = fp.plot.sigmoid(ax=ax).lines[0].get_data()
    np.testing.assert_allclose([p, ax.lines[1].get_ydata()], [1 / (1 + np.exp(-z)), p * (1 - p)])


def test_the_witness_is_ringed_even_among_many_points():
    X, y = fp.make_separable(20_000, 2, noise=0.05)
    model = fp.Perceptron().fit(X, y)
    rings = fp.plot.decision_boundary(model, X, y).collections[-1]
    assert sorted(rings.get_offsets().tolist()) == sorted(X[model.witness_].tolist())
    assert fp.plot.decision_boundary(model, X[:500]).collections[-1].get_label() != "witness"
