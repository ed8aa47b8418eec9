"""URIs, against an S3 server on loopback."""

import numpy as np
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest
from moto.s3.responses import S3Response
from moto.server import ThreadedMotoServer

import fastperceptron as fp
from fastperceptron.cli.app import main

from ..samples import noisy, table, weights

pytestmark = pytest.mark.xdist_group("s3")
SECRET = "dummy-secret"


@pytest.fixture(scope="module")
def uri():
    """Makes the URI of a path in a bucket."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        options = f"scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"

        def made(path):
            return f"s3://dummy:{SECRET}@bucket/{path}?{options}&region=us-east-1"

        pafs.FileSystem.from_uri(made("") + "&allow_bucket_creation=true")[0].create_dir("bucket")
        yield made
        server.stop()


def put(data, location):
    filesystem, path = pafs.FileSystem.from_uri(location)
    pq.write_table(data, path, filesystem=filesystem)


def test_fit_save_load_and_score(uri):
    data = table(*noisy(900, 3))
    for part in range(3):
        put(data[300 * part : 300 * part + 300], uri(f"rows/{part}.parquet"))
    model = fp.LogisticPerceptron(checkpoint=uri("fit.fp")).fit(uri("rows"), "label")
    np.testing.assert_allclose(weights(model), weights(fp.LogisticPerceptron().fit(data, "label")))
    model.save(uri("model.fp"))
    loaded = fp.load(uri("model.fp"))
    assert SECRET not in repr(loaded)
    assert loaded.predict_to(uri("rows"), uri("scores.parquet"), keep=["label"]) == 900
    scores = pq.read_table(uri("scores.parquet"))
    np.testing.assert_allclose(scores["score"], model.decision_function(data))
    with pytest.raises(SystemExit, match="^0$"):
        main(["train", uri("rows"), "--label", "label", "-o", uri("model.fp")])


def test_nothing_is_lost_or_leaked(uri):
    data = table(*noisy(50, 2))
    put(data, uri("in.parquet"))
    put(data, uri("out.parquet"))
    model = fp.Perceptron().fit(data, "label")
    with pytest.raises(fp.DataError, match="is an input") as refusal:
        model.predict_to(uri("in.parquet"), uri("in.parquet"))
    with pytest.raises(fp.DataError, match="NaN"):
        model.predict_to(table(np.full((2, 2), np.nan)), uri("out.parquet"))
    with pytest.raises(FileNotFoundError) as missing:
        fp.load(uri("absent.fp"))
    assert SECRET not in f"{refusal.value} {missing.value}"
    assert pq.read_table(uri("in.parquet")) == data == pq.read_table(uri("out.parquet"))


@pytest.mark.parametrize("limit", ["1GB", "64MB"])
def test_a_row_group_takes_few_requests(uri, limit, monkeypatch, rng):
    X = rng.random((270_000, 32), np.float32)  # 35 MB
    filesystem, path = pafs.FileSystem.from_uri(uri("large.parquet"))
    pq.write_table(table(X), path, filesystem=filesystem, use_dictionary=False)
    requests, respond = [], S3Response.key_response
    monkeypatch.setattr(S3Response, "key_response", lambda *a: requests.append(1) or respond(*a))
    fp.Perceptron.from_weights(np.ones(32), memory_limit=limit).predict(uri("large.parquet"))
    assert 0 < len(requests) < 10
