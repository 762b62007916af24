import pytest

from tests.support.adapters import write_sentiment_model
from tests.support.tfserving import assert_refused, classify_request, connected


def test_classify_takes_an_adapters_objects_as_examples(start, tmp_path):
    server = start(write_sentiment_model(tmp_path / "m"))
    with connected(server) as stubs:
        reply = stubs.Classify(classify_request("m", [{"text": b"a"}, {"text": b"it is a test"}]))
        no_text = classify_request("m", [{"text": b"\xff"}])
        assert_refused(stubs.Classify, no_text, "INVALID_ARGUMENT", "'text' must be a string")
    best = [(each.classes[0].label, each.classes[0].score) for each in reply.result.classifications]
    assert best == [("short", pytest.approx(0.7310586)), ("long", pytest.approx(0.8807971))]
