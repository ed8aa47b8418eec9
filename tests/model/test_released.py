"""Files that released versions saved still open, score and carry on as they did."""

import json
import shutil

import numpy as np
import pytest
from sklearn.base import clone

import fastperceptron as fp

from .released import CHECKPOINTS, FITS, FOLDER, scores, weights

EXPECTED = json.loads((FOLDER / "released.json").read_text())


@pytest.mark.parametrize("saves_again", [False, True])
@pytest.mark.parametrize("name", FITS)
def test_models_open_whole(name, saves_again, tmp_path):
    (_, data, rows), expected = FITS[name], EXPECTED[name]
    model = fp.load(FOLDER / f"{name}.fp")
    if saves_again:
        model.save(tmp_path / "m.fp")
        model = fp.load(tmp_path / "m.fp")
    np.testing.assert_allclose(scores(model, rows)[:20], expected["scores"], 1e-12, 1e-12)
    assert (model.coef_names_.tolist(), model.n_iter_) == (expected["names"], expected["passes"])
    continued = weights(model.partial_fit(*data))
    if name == "one-vs-rest":  # it carries on by the joint rule, and must do as well
        then = np.array(expected["continued"])
        released = fp.Perceptron.from_weights(then[:, :-1], then[:, -1], model.classes_)
        assert model.score(*data) > released.score(*data) - 0.05
    elif name == "buckets":  # two values in one bucket count apart in a row's length
        then = np.array(expected["continued"])
        assert np.abs(continued - then)[:, :6].max() < 0.01
    else:
        np.testing.assert_allclose(continued, expected["continued"], 1e-8, 1e-9)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_checkpoints_resume(name, tmp_path):
    (model, (X, y)), passes = CHECKPOINTS[name], []
    path = shutil.copy(FOLDER / f"checkpoint-{name}.fp", tmp_path)
    model = clone(model).set_params(checkpoint=path)
    with pytest.raises(fp.ModelFileError, match="other data"):
        model.fit(X, y[::-1])
    model.fit(X, y, callback=lambda row: passes.append(row["pass"]))
    assert passes[0] == 3
    np.testing.assert_allclose(weights(model), EXPECTED[f"checkpoint-{name}"], rtol=1e-8)
