import json
import re
from pathlib import Path

import pytest

from modelet.errors import ModelLoadFailed, ModelNotFound
from modelet.loading.signatures import plan
from modelet.loading.signatures.columns import with_table
from modelet.model import Column
from modelet.storage.digest import digest_of
from tests.support.adapters import write_sentiment_model
from tests.support.bigdl import write_recorded
from tests.support.cli import modelet
from tests.support.models import HALF_PLUS_TWO, identity, parse, write_model
from tests.support.paths import ROOT

IRIS = ROOT / "examples/iris"
TOTAL = "(float[N] x) => (float[1] y) { y = ReduceSum(x) }"


def rows(*arguments):
    return [re.split(" {2,}", line.strip()) for line in modelet(*arguments).stdout.splitlines()]


def test_the_table_has_the_nodes_signatures_digest_and_merging():
    table = rows("inspect", IRIS / "service.yaml", "--model-uri", IRIS / "model.onnx")

    for row in (
        ["Model iris, version 1"],
        ["Digest", digest_of(IRIS / "model.onnx")],
        ["Output 1", "output_probability", "float32", "[any, 3]"],
        ["Signature species"],
        ["Output", "scores", "float32", "[any, 3]", "node output_probability"],
        ["Classes", "'setosa', 'versicolor', 'virginica'"],
        ["Requests merged", "yes"],
    ):
        assert row in table


def test_json_says_why_requests_are_not_merged(tmp_path):
    report = json.loads(modelet("inspect", write_model(tmp_path, TOTAL), "--json").stdout)

    (version,) = report["models"][0]["versions"]
    merging = version["signatures"][0]["merging"]
    assert version["digest"] == digest_of(tmp_path / "model.onnx")
    assert merging["enabled"] is False
    assert merging["reason"][:30] in modelet("inspect", "model.onnx").stdout


def test_a_float64_model_that_runs_in_float32_says_so(tmp_path):
    model = write_recorded(tmp_path, "bigdl-classifier_float64")

    report = json.loads(modelet("inspect", model, "--json").stdout)

    (note,) = report["models"][0]["versions"][0]["notes"]
    assert note.startswith("The model is float64, but runs in float32")
    assert f"Note {note}" in " ".join(modelet("inspect", model).stdout.split())


def test_only_a_bare_model_gets_the_adapter_that_its_folder_suggests(tmp_path):
    write_sentiment_model(tmp_path / "m")
    Path("s.yaml").write_text(
        "{apiVersion: serving.modelet.dev/v1, kind: InferenceService, metadata: {name: m}, "
        "spec: {model: {uri: m}}}"
    )

    assert ["Adapter input", "text (maxTokens: 64, truncate: false)"] in rows("inspect", "m")
    assert ["Adapter", "none: callers send tensors"] in rows("inspect", "s.yaml")


def test_a_broken_version_is_shown_beside_the_one_that_would_serve(tmp_path):
    write_model(tmp_path / "m/1", HALF_PLUS_TWO)
    write_model(tmp_path / "m/2", HALF_PLUS_TWO).write_bytes(b"")

    table = rows("inspect", "m")

    assert table[0] == ["Model m, version 2"]
    assert table[1][0] == "Not loaded"
    assert ["Model m, version 1 (default)"] in table


def test_a_file_picks_one_of_a_folders_models(tmp_path):
    write_model(tmp_path / "m", HALF_PLUS_TWO, "a.onnx")
    write_model(tmp_path / "m", identity("int64"), "b.onnx")

    with pytest.raises(ModelNotFound, match=r"'a\.onnx', 'b\.onnx'"):
        modelet("inspect", "m")
    assert ["Input 0", "x", "int64", "[any]"] in rows("inspect", "m", "--file", "b.onnx")


def test_a_name_in_a_model_cannot_steer_the_terminal(tmp_path):
    model = parse(identity("float"))
    model.graph.output[0].name = model.graph.node[0].output[0] = "y\x1b]0;title\x07"

    assert r"y\x1b]0;title\x07" in modelet("inspect", write_model(tmp_path, model)).stdout


def test_a_model_that_is_too_new_gets_both_versions_and_the_setting(tmp_path):
    model = parse(HALF_PLUS_TWO)
    model.ir_version = 99

    with pytest.raises(ModelLoadFailed, match=r"IR version 99.*up to (\d+).*ir_version = \1"):
        modelet("inspect", write_model(tmp_path, model))


@pytest.mark.parametrize("command", ["serve --port=0", "inspect", "init", "deploy --dry-run"])
@pytest.mark.parametrize(
    ("name", "content", "words"),
    [("m.h5", b"\x89HDF\r\n", "Keras"), ("m.json", b"version https://git-lfs", "Git LFS")],
)
def test_every_command_says_what_a_foreign_file_is(command, name, content, words):
    Path(name).write_bytes(content)

    with pytest.raises(ModelLoadFailed, match=words):
        modelet(*command.split(), name)


@pytest.mark.parametrize("target", ["owner/model-v1.5", "https://huggingface.co/owner/model-v1.5"])
def test_a_repositorys_name_or_page_is_answered_with_its_uri(target):
    with pytest.raises(ModelNotFound, match=r"use hf://owner/model-v1\.5$"):
        modelet("inspect", target)


def test_a_table_model_shows_its_columns_once_and_not_their_grouping(tmp_path, monkeypatch):
    graph = "(double[N, 2] input, string[N, 1] text) => (double[N, 2] y) { y = Identity(input) }"
    columns = [
        Column("home town", "text", 0, takes_missing=True),
        Column("fare", "input", 0, takes_missing=False),
        Column("id", "input", 1, takes_missing=False, is_unused=True),
    ]
    monkeypatch.setattr(plan, "with_table", lambda signature, *_: with_table(signature, columns))

    table = rows("inspect", write_model(tmp_path, graph))

    assert table[table.index(["Columns"]) + 1 :][:3] == [
        ["0", "home town", "string", "may be missing"],
        ["1", "fare", "float64"],
        ["2", "id", "float64", "not used"],
    ]
    assert not [row for row in table if row[0].startswith("Input")]
