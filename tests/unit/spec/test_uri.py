import pytest

from modelet.spec.uri import ClaimUri, ConfigMapUri, FileUri, HttpUri, LocalPath, parse_uri


@pytest.mark.parametrize(
    ("uri", "parsed"),
    [
        ("../models/iris.onnx", LocalPath("../models/iris.onnx")),
        ("file:///models/an%20iris.onnx", FileUri("/models/an iris.onnx")),
        ("pvc://models", ClaimUri("models", "")),
        ("pvc://models/team/iris/", ClaimUri("models", "team/iris")),
        ("configmap://iris.v2/model.onnx", ConfigMapUri("iris.v2", "model.onnx")),
        ("https://host/m.onnx?sig=1", HttpUri("https://host/m.onnx?sig=1")),
    ],
)
def test_each_form_is_understood(uri, parsed):
    assert parse_uri(uri) == parsed


@pytest.mark.parametrize(
    ("uri", "words"),
    [
        ("gopher://host/m", "not supported"),
        ("file://relative", "malformed"),
        ("pvc://Models/m", "malformed"),
        ("https:///m.onnx", "malformed"),
        ("pvc://models/a/../../b", "segment"),
        ("http://[host/m.onnx", "IPv6"),
    ],
)
def test_a_malformed_uri_is_refused(uri, words):
    with pytest.raises(ValueError, match=words):
        parse_uri(uri)


def test_a_url_is_shown_without_its_credentials():
    uri = parse_uri("https://user:secret@host:8443/an%20iris.onnx?signature=secret#secret")

    assert str(uri) == "https://host:8443/an%20iris.onnx"
    assert uri.filename == "an iris.onnx"
