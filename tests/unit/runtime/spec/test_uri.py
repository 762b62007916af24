import pytest

from modelet.spec.uri import (
    BucketUri,
    ClaimUri,
    ConfigMapUri,
    FileUri,
    HttpUri,
    HubUri,
    LocalPath,
    OciUri,
    parse_uri,
)


@pytest.mark.parametrize(
    ("uri", "parsed"),
    [
        ("../models/iris.onnx", LocalPath("../models/iris.onnx")),
        ("file:///models/an%20iris.onnx", FileUri("/models/an iris.onnx")),
        ("pvc://models", ClaimUri("models", "")),
        ("pvc://models/team/iris/", ClaimUri("models", "team/iris")),
        ("configmap://iris.v2/model.onnx", ConfigMapUri("iris.v2", "model.onnx")),
        ("https://host/m.onnx?sig=1", HttpUri("https://host/m.onnx?sig=1")),
        ("s3://models/team/an iris/", BucketUri("s3", "models", "team/an iris/")),
        ("az://models", BucketUri("az", "models", "")),
        ("hf://Xenova/all-MiniLM-L6-v2", HubUri("Xenova/all-MiniLM-L6-v2")),
        ("hf://a/b:refs/pr/1", HubUri("a/b", "refs/pr/1")),
        ("oci://localhost:5000/team/iris", OciUri("localhost:5000", "team/iris", "latest")),
        ("oci://ghcr.io/iris:v1@sha256:0a", OciUri("ghcr.io", "iris", "sha256:0a")),
        ("oci://team/iris:v1", OciUri("docker.io", "team/iris", "v1")),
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
        ("s3://key:secret@models/m", "Use s3://BUCKET/PATH$"),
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
