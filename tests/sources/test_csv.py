"""Each line below the header is one row, or the file is refused by line."""

import csv
import io
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastperceptron as fp

from ..samples import run_python, weights

pytestmark = pytest.mark.filterwarnings("error::fastperceptron.ColumnWarning")
CLEAN = "x,kind,label\n1.5,a,no\n2,b,yes\n0.5,b,no\n4,a,yes\n3,a,no\n"
SMALL = {"memory_limit": "8MB"}  # makes chunks of half a megabyte


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def column(path, name="x", **params):
    """Read a column of numbers through a model that copies it."""
    return (
        fp.PerceptronRegressor.from_weights([1], feature_names=[name], **params)
        .predict(path)
        .tolist()
    )


def kept(path, name, tmp_path):
    model = fp.PerceptronRegressor.from_weights([1], feature_names=["x"], **SMALL)
    model.predict_to(path, tmp_path / "kept.parquet", keep=[name])
    return pq.read_table(tmp_path / "kept.parquet")[name].to_pylist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.split())),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("no\n", "no\r\n").replace("yes\n4", "yes\r4"),
        "\ufeff" + CLEAN.replace("label", "Label"),
        "Survey of 2024\n\n" + CLEAN,
        "Survey,,\n,,\n" + CLEAN,
        "Survey\nExported, today\n" + CLEAN,
        CLEAN.replace("\n2,", "\n,,\n\n   \n2,") + ",,\n",
    ],
)
@pytest.mark.parametrize("label", ["label", -1])
def test_as_people_save_it(text, label, saved):
    model = fp.LogisticPerceptron().fit(saved(text), label)
    assert model.classes_.tolist() == ["no", "yes"]
    clean = pa.table({"x": [1.5, 2, 0.5, 4, 3], "kind": list("abbaa"), "y": [0, 1, 0, 1, 0]})
    np.testing.assert_allclose(
        weights(model), weights(fp.LogisticPerceptron().fit(clean, "y")), atol=1e-12
    )
    assert len(model.predict(saved(text))) == 5


@pytest.mark.parametrize("name", ["iris.data", "iris", "iris.txt", "IRIS.CSV"])
def test_any_ending(name, saved):
    assert column(saved(CLEAN, name)) == [1.5, 2, 0.5, 4, 3]


@given(
    st.lists(
        st.text(alphabet="ab#'\",;\n\\ é", min_size=1).filter(str.strip), min_size=2, max_size=30
    )
)
def test_any_text_comes_back_in_its_row(tmp_path_factory, texts):
    folder, out = tmp_path_factory.mktemp("texts"), io.StringIO()
    csv.writer(out).writerows([("t", "x"), *zip(texts, range(len(texts)), strict=True)])
    (folder / "t.csv").write_bytes(out.getvalue().encode())
    assert column(folder / "t.csv") == list(range(len(texts)))
    assert kept(folder / "t.csv", "t", folder) == [text.strip() for text in texts]


def test_quoted_line_breaks_across_chunks(saved, tmp_path):
    texts = [f'line {k}\n"more", {"z" * (k % 90)}.' for k in range(40_000)]
    path = saved(pd.DataFrame({"t": texts, "x": 1}).to_csv(index=False))
    assert kept(path, "t", tmp_path) == texts


def test_no_character_starts_a_comment(saved, tmp_path):
    assert kept(saved("id,x\n12,1\n#13,2\nC#,3\n"), "id", tmp_path) == ["12", "#13", "C#"]
    model = fp.LogisticPerceptron().fit(path := saved("a,b\n1,2\n#N/A,3\n4,5\n6,7\n"), [0, 1, 0, 1])
    assert len(model.predict(path)) == 4 and "a=<null>" in model.coef_names_


ROWS = "".join(f"{k % 7},{k % 2}\n" for k in range(200))


@pytest.mark.parametrize(
    "text, message",
    [
        (f"x,label\n{ROWS}# end\n", "line 202: expected 2 cells, found 1"),
        (f"x,label\n{ROWS}" + "1,0,5\n" * 100, "line 202: expected 2 cells, found 3"),
        ("x,label\n1,0\n2,1\n" + "1,0,5\n" * 300, "line 4: expected 2 cells, found 3"),
        (
            "x,label\r\n" + ROWS.replace("\n", "\r\n") * 1000 + "\r\n7\r\n",
            "line 200003: expected 2",
        ),
        (f'x,label\n{ROWS}"3,0\n{ROWS}', "line 202: a quote"),
        (f'x,label\n{ROWS}"3,0\n{ROWS}"4,1\n', "line 202: a quote"),
        (f"x,label\n{ROWS}x,label\n{ROWS}", "line 202: the header stands here again"),
        (f"x,label\n{ROWS}".encode() + b"1,caf\xe9\n", "line 202: the text is not UTF-8"),
        (f"x,label\n{ROWS}".encode("utf-16"), "not Parquet, Arrow or UTF-8 text"),
        (f"x,label\n{ROWS}".replace(",", " "), "separates its cells by spaces"),
        ("", "is empty"),
        ("x,label\n", "no rows"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_are_refused_by_line(text, message, saved):
    with pytest.raises(fp.DataError, match=message):
        fp.LogisticPerceptron(**SMALL).fit(saved(text), "label")


def test_rows_that_gain_a_cell_are_no_title_without_a_header_either(saved):
    with pytest.raises(fp.DataError, match="line 4: expected 2 cells"):
        fp.LogisticPerceptron().fit(saved("1.5,0\n2.5,1\n3.5,0\n" + "1.5,2.5,0\n" * 300), -1)


@pytest.mark.parametrize("codec, ending", [("gzip", "gz"), ("zstd", "zst"), ("bz2", "bz2")])
def test_compressed_files_are_read_whole_or_refused(codec, ending, tmp_path):
    path = tmp_path / f"t.csv.{ending}"
    with pa.output_stream(path, compression=codec) as out:
        out.write(b"x\n" + b"".join(b"%d\n" % (k * k) for k in range(50_000)))
    assert column(path) == [k * k for k in range(50_000)]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(fp.DataError, match="damaged.*[Tt]runcated"):
        column(path)


def test_an_archive_is_refused_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    with pytest.raises(fp.DataError, match="zip archive"):
        column(tmp_path / "t.csv.zip")


@pytest.mark.parametrize(
    "names, label",
    [
        (range(3), -1),
        (range(3), "2"),
        (["name", 2019, 2020, "label"], -1),
        ([400.5, 401.5, "label"], "label"),
    ],
)
def test_headers_of_numbers(names, label, saved, rng):
    frame = pd.DataFrame({name: rng.normal(size=40) for name in names})
    frame[frame.columns[-1]] = ["no", "yes"] * 20 if "label" in frame else [0, 1] * 20
    if "name" in frame:
        frame["name"] = list("abcd") * 10
    model = fp.LogisticPerceptron().fit(path := saved(frame.to_csv(index=False)), label)
    assert model.feature_names_in_.tolist() == list(map(str, names))[:-1]
    assert len(model.predict(path)) == 40


@pytest.mark.parametrize(
    "text",
    ["red,big,no\nblue,big,yes\nred,small,no\nblue,small,yes\n", "1,2,3\n4,5,6\n7,8,3\n1,1,6\n"],
)
def test_a_file_with_no_header_keeps_its_first_row(text, saved):
    model = fp.Perceptron().fit(path := saved(text), -1)
    assert model.evaluate(path, -1)["rows"] == 4


def test_a_first_line_that_could_be_either_is_refused(saved):
    with pytest.raises(fp.DataError, match="line 1 could be a header or a row"):
        fp.Perceptron().fit(saved("0,1\n1,0\n0,1\n1,0\n"), -1)


@pytest.mark.parametrize("marker", ["NA", "N/A", "#N/A", "NULL", "NaN", "?", " na ", ""])
def test_markers_are_missing_among_numbers_and_values_among_text(marker, saved):
    rows = (
        f"{marker if k % 3 == 0 else k / 4},{marker if k % 3 == 0 else k % 4},"
        f"{'NA' if k % 2 else 'DE'},{k % 2}\n"
        for k in range(30)
    )
    model = fp.LogisticPerceptron().fit(path := saved("x,n,land,label\n" + "".join(rows)), "label")
    assert model.coef_names_.tolist() == ["x", "n", "x=<null>", "n=<null>", "land=DE", "land=NA"]
    np.testing.assert_allclose(model.predict_proba(pd.read_csv(path)), model.predict_proba(path))


def test_decimal_commas(saved):
    assert column(saved("x;y\n1,5;0\n2,25;1\n1,200;1\n")) == [1.5, 2.25, 1.2]
    assert column(saved('x,y\n"1,5",0\n"2,25",1\n')) == [1.5, 2.25]
    assert fp.Perceptron().fit(saved("1,5;0\n2,25;1\n"), -1).classes_.tolist() == [0, 1]
    for text in ("x;y\n1,200;0\n900;1\n", "x;z;y\n1.200;0,5;0\n900;1,5;1\n"):
        with pytest.raises(fp.DataError, match="ambiguous"):
            fp.Perceptron().fit(saved(text), "y")
        with pytest.raises(fp.DataError, match="'x', row 0.*ambiguous"):
            column(saved(text))


@pytest.mark.parametrize(
    "cell", ["2024-01-0{}", "2024-01-01T10:0{}:00", "2024-01-01 10:00:0{}+01:00", "10:00:0{}"]
)
def test_times_are_left_out_unless_named(cell, saved):
    path = saved(
        "x,t,label\n" + "".join(f"{k % 3},{cell.format(k % 2 + 1)},{k % 2}\n" for k in range(20))
    )
    with pytest.warns(fp.ColumnWarning, match="'t' .dates or times"):
        assert fp.Perceptron().fit(path, "label").coef_names_.tolist() == ["x"]
    model = fp.Perceptron(features=["t"]).fit(path, "label")
    assert model.coef_names_.tolist() == ["t"] and model.score(path, "label") == 1


@pytest.mark.parametrize(
    "early, late, names",
    [
        ("1", "2.6", ["x"]),
        ("", "7", ["x", "x=<null>"]),
        ("NA", "a", ["x=NA", "x=a"]),
        ("1.10", "A", ["x=1.10", "x=A"]),
        ("12", "007", ["x=007", "x=12"]),
        ("True", "maybe", ["x=True", "x=maybe"]),
    ],
)
def test_a_late_cell_decides_the_type_of_all(early, late, names, saved):
    path = saved("x,label\n" + f"{early},0\n" * 400_000 + f"{late},1\n" * 100_000)
    model = fp.LogisticPerceptron(**SMALL).fit(path, "label")
    assert model.coef_names_.tolist() == names and model.score(path, "label") == 1


def test_a_bad_cell_is_placed_when_scoring(saved):
    path = saved("x\n" + "1.5\n" * 300_000 + "oops\n")
    with pytest.raises(
        fp.DataError, match="t.csv', column 'x', row 300000: expected a number.*oops"
    ):
        column(path, **SMALL)


def test_kept_columns_lose_nothing(saved, tmp_path):
    ids = [str(10**20 + k) for k in range(600)]
    path = saved("long,zip,n,x\n" + "".join(f"{id},0{k},{k},1.5\n" for k, id in enumerate(ids)))
    assert kept(path, "long", tmp_path) == ids
    assert kept(path, "zip", tmp_path)[7] == "07" and kept(path, "n", tmp_path) == list(range(600))


def test_a_row_of_nulls_stays_where_nothing_else_could_fill_it(saved):
    frame = pd.DataFrame({"a": [1, None, 3, 4], "b": [1, None, None, 2]})
    for columns in (["a"], ["a", "b"]):
        model = fp.LogisticPerceptron().fit(frame[columns], [0, 1, 0, 1])
        path = saved(frame[columns].to_csv(index=False))
        np.testing.assert_allclose(model.predict_proba(path), model.predict_proba(frame))


def test_several_files_share_their_types(saved, tmp_path):
    (
        saved("x,t,label\n1,,0\n2,,1\n", "a.csv"),
        saved("LABEL;T;X\n0;u;2,5\n1;v;3\n", "b.csv"),
        saved("", "c.csv"),
    )
    model = fp.LogisticPerceptron().fit(tmp_path, "label")
    assert model.coef_names_.tolist() == ["x", "t=u", "t=v", "t=<null>"]
    assert column(tmp_path) == [1, 2, 2.5, 3]


def test_needs_no_optional_library(saved):
    script = """
        import sys
        class Refuse:
            def find_spec(self, name, *_):
                if name in ("pandas", "duckdb", "polars", "sklearn", "matplotlib", "dask"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Refuse())
        sys.stderr = sys.stdout
        import fastperceptron as fp
        fp.LogisticPerceptron().fit([[0.0], [1.0]], ["a", "b"]).predict([[1.0]])
        model = fp.LogisticPerceptron().fit(sys.argv[1], "label")
        print(model.evaluate(sys.argv[1], "label")["rows"])
    """
    assert run_python(script, saved(CLEAN)) == "5"
