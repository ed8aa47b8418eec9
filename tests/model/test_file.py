import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import fastperceptron as fp

from ..samples import XOR, weights

ROWS = pa.table(
    {
        "x": [1.0, None, 3.0, 4.0, 0.0, 2.0],
        "t": ["a", "b", None, "a", "b", "é"],
        "label": list("nyynyz"),
    }
)
MODELS = [
    lambda: fp.LogisticPerceptron(C=np.inf, solver="sgd", class_weight={"y": 2.0}, max_iter=9).fit(
        ROWS, "label"
    ),
    lambda: fp.Perceptron(hash_bits=4, features=("x", "t")).fit(ROWS, "label"),
    lambda: fp.PerceptronRegressor(random_state=np.random.default_rng(0), exclude=["label"]).fit(
        ROWS, np.arange(6)
    ),
]


@pytest.mark.parametrize("make", MODELS)
def test_round_trip(make, tmp_path):
    (model := make()).save(tmp_path / "m.fp")
    loaded = fp.load(tmp_path / "m.fp")
    assert type(loaded) is type(model) and loaded.describe() == model.describe()
    assert loaded.history_.equals(model.history_)
    np.testing.assert_array_equal(loaded.predict(ROWS), model.predict(ROWS))
    y = np.arange(6) if isinstance(model, fp.PerceptronRegressor) else "label"
    np.testing.assert_array_equal(
        weights(loaded.partial_fit(ROWS, y)), weights(model.partial_fit(ROWS, y))
    )


def test_the_witness_and_label_types_are_kept(tmp_path):
    fp.Perceptron().fit(XOR[0], XOR[1] == 1).save(tmp_path / "m.fp")
    loaded = fp.load(tmp_path / "m.fp")
    assert loaded.witness_.tolist() == [0, 1, 2, 3] and loaded.classes_.dtype == bool


@pytest.mark.parametrize("name", ["categories", "hashed"])
def test_version_1_files_open_whole(name):
    folder = Path(__file__).parent / "format-1"
    model, expected = (
        fp.load(folder / f"{name}.fp"),
        json.loads((folder / "expected.json").read_text())[name],
    )
    np.testing.assert_allclose(model.decision_function(ROWS), expected["scores"], rtol=1e-12)
    assert model.n_iter_ == expected["passes"]
    np.testing.assert_allclose(
        weights(model.partial_fit(ROWS, "label")), expected["continued"], rtol=1e-9
    )


@pytest.fixture
def saved(tmp_path):
    MODELS[0]().save(tmp_path / "m.fp")
    return tmp_path / "m.fp"


def test_any_damage_is_refused(saved):
    content = saved.read_bytes()
    for at in range(0, len(content), 37):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(fp.ModelFileError, match=r"m\.fp"):
                fp.load(saved)


def rewrite(path, change, version=2):
    """Edit the header and put the checksum right, as another program might."""
    content = path.read_bytes()
    (size,) = struct.unpack_from("<Q", content, 20)
    header = json.loads(content[28 : 28 + size])
    change(header)
    text = json.dumps(header).encode()
    body = content[:16] + struct.pack("<IQ", version, len(text)) + text + content[28 + size : -32]
    path.write_bytes(body + hashlib.sha256(body).digest())


def test_a_newer_file_says_so(saved):
    rewrite(saved, lambda header: None, version=3)
    with pytest.raises(fp.ModelFileError, match="version 3.*upgrade"):
        fp.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda h: h["schema"].update(matrix_width=99),
        lambda h: h["schema"].update(level_order={"t": [0, 1, 2, 10**6]}),
        lambda h: h["schema"].update(level_order={"t": [0, 1, 2, 2]}),
        lambda h: h["schema"]["terms"][0].update(flagged=[0, 0, 0]),
        lambda h: h["schema"]["terms"][0].update(means=[0] * 50),
        lambda h: h["schema"]["terms"][1].update(kind="hashed", bits=20),
        lambda h: h["schema"]["terms"][1].update(kind="unknown"),
        lambda h: h.update(text_classes=list("abcde")),
        lambda h: h["arrays"][0].__setitem__(1, "|O"),
        lambda h: h["arrays"][1].__setitem__(2, [4, 1]),
        lambda h: h.pop("kind"),
    ],
)
def test_inconsistent_content_never_reaches_a_kernel(saved, change):
    rewrite(saved, change)
    with pytest.raises(fp.ModelFileError, match="damaged"):
        fp.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        MODELS[1]().save(saved)
    assert [file.read_bytes() for file in saved.parent.iterdir()] == [before]
