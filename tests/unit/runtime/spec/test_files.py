import json

import pytest
import yaml

from modelet.spec import InvalidSpec, read_services
from modelet.spec.files import dump_yaml, parse_documents
from tests.support.resources import a_service

HEAD = """\
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: iris}
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "service.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_services(path)

    return read


def test_other_kinds_of_object_are_passed_over(read):
    documents = [{"kind": "ConfigMap"}, a_service("one"), None, a_service("two")]

    assert [service.metadata.name for service in read(yaml.dump_all(documents))] == ["one", "two"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [("y", True), ("off", False), ("1e-5", 1e-5), ("2024-01-02", "2024-01-02"), ("1:30", "1:30")],
)
def test_a_bare_value_means_what_it_does_to_kubectl(read, written, meant):
    signatures = f"[{{name: s, inputs: [{{name: x, default: {written} }}]}}]"

    (service,) = read(f"{HEAD}spec: {{model: {{uri: m.onnx, signatures: {signatures}}}}}")

    assert service.spec.model.signatures[0].inputs[0].default == meant


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no InferenceService"),
        ("kind: Deployment", "holds no InferenceService"),
        ("a: [", "is not valid YAML"),
        (b"\x08\x07\xff\xfe", "is not valid YAML"),
        ("a: !!python/name:os.getcwd", "is not valid YAML"),
        (f"{HEAD}spec: {{model: {{uri: a, uri: b}}}}", "'uri' is set twice"),
        (f"{HEAD}spec: {{model: {{uri: a, orderedOutputNodes: [y]}}}}", "Quote it"),
        (f"{HEAD}spec: model.onnx", "spec: expected a mapping"),
        (HEAD, "spec: this field is required"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(read, content, words):
    with pytest.raises(InvalidSpec, match=r"service\.yaml") as refusal:
        read(content)

    assert words in str(refusal.value)


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_json(escaped, encoding):
    document = {"labels": ["\N{THUMBS UP SIGN}", "a\x85b", "a \u2028 b", "\x7f"], "k" * 2000: 1}
    text = json.dumps(document, ensure_ascii=escaped)

    assert parse_documents(f"{text}\n{text}".encode(encoding), "s.yaml") == [document] * 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"a": "\\ud83d"}', "half of a surrogate pair"),
        (b'{"a": "\\ud83d\\udc4d",\n}', "line 1 has a comma after the last entry"),
        (b'{"a": 1, "a": 2}', "'a' is set twice"),
        (b'{"a": 1e999}', "line 1: the number 1e999 is too large"),
        (b'{\n\t"a": "\\ud83d\\udc4d"\n\t"b": 1}', "not valid JSON: line 3: Expecting ','"),
    ],
)
def test_bad_json_is_named_with_its_fault(content, words):
    with pytest.raises(InvalidSpec, match=words):
        parse_documents(content, "s.json")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidSpec, match=r"Cannot read .*absent\.yaml: No such file"):
        read_services(tmp_path / "absent.yaml")


@pytest.mark.parametrize("text", ["y", "n", "on", "No", "1e3", "12345678", "08123456", "null"])
def test_text_that_kubectl_would_misread_is_printed_in_quotes(text):
    assert dump_yaml([[text]]) == f"- '{text}'\n"


def test_a_repeated_part_is_printed_in_full():
    part = {"a": 1}

    assert dump_yaml([[part, part]]) == "- a: 1\n- a: 1\n"
