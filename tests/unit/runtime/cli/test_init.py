import json
import re
from pathlib import Path

import pytest

from modelet.errors import InvalidSpec, ModeletError, ModelLoadFailed
from modelet.spec import read_services
from tests.support.adapters import write_sentiment_model, write_text_model
from tests.support.cli import modelet
from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.samediff import write_samediff
from tests.support.savedmodels import export, tf


def initialised(*arguments, file="service.yaml"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(modelet("init", *arguments).stdout)
    (service,) = read_services(Path(file))
    return service


def served(target):
    report = json.loads(modelet("inspect", target, "--json").stdout)
    for model in report["models"]:
        for version in model["versions"]:
            del version["adapterNotes"]
    return report


def a_file(folder):
    return write_model(folder, HALF_PLUS_TWO, "Half Plus_2.onnx")


def versions(folder):
    return write_model(folder / "7", HALF_PLUS_TWO).parents[1]


def several_models(folder):
    for name in ("a", "b"):
        write_model(folder / name / "1", HALF_PLUS_TWO)
    return folder


def a_saved_model(folder):
    return export(
        folder, {"serving_default": (lambda x: {"y": x / 2}, {"x": tf.TensorSpec([None])})}
    )


@pytest.mark.parametrize(
    "write",
    [a_saved_model, a_file, versions, several_models, write_text_model, write_sentiment_model],
)
def test_the_file_serves_just_what_the_bare_model_does_wherever_it_is_saved(tmp_path, write):
    target = write(tmp_path / "My.Model").relative_to(tmp_path)

    service = initialised(target, file="elsewhere/service.yaml")

    assert served("elsewhere/service.yaml") == served(target)
    assert "replicas" not in service.spec.as_written()


def test_the_flag_that_a_long_text_is_told_of_has_it_cut(tmp_path):
    folder = write_sentiment_model(tmp_path / "sentiment")
    Path("texts.csv").write_text(f"text\n{'good ' * 999}\n")
    score = ("score", folder, "texts.csv", "--output", "scores.csv")

    with pytest.raises(ModeletError, match="--truncate"):
        modelet(*score)
    modelet(*score, "--truncate")

    assert len(Path("scores.csv").read_text().splitlines()) == 2
    assert initialised(folder, "--truncate").spec.model.adapter.input.text.truncate
    with pytest.raises(InvalidSpec, match=r"text\.truncate in service\.yaml"):
        modelet("serve", "service.yaml", "--truncate")


def test_a_saved_model_gets_the_format_that_picks_its_image(tmp_path):
    assert initialised(a_saved_model(tmp_path / "m")).spec.model.format == "SavedModel"


def test_labels_and_nodes_that_kubectl_would_read_as_booleans_are_quoted(tmp_path):
    write_sentiment_model(tmp_path / "text")
    config = {"architectures": ["XForSequenceClassification"], "id2label": {"0": "no", "1": "on"}}
    Path("text/config.json").write_text(json.dumps(config))

    classes = initialised("text").spec.model.adapter.output.classification
    assert classes.labels == ["no", "on"]
    assert initialised(a_file(tmp_path)).spec.model.ordered_output_nodes == ["y"]


def test_what_an_adapter_lacks_is_in_a_comment(tmp_path):
    printed = modelet("init", write_text_model(tmp_path)).stdout
    assert re.search("Check: .*set pooling", re.sub(r"\n *#", "", printed))
    assert "  adapter:" not in printed


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("Half_Plus.Two", "half-plus-two"),
        ("3d", "model-3d"),
        ("模型", "model"),
        ("a" * 80, "a" * 63),
    ],
)
def test_the_resource_gets_a_valid_name_and_the_model_keeps_its_own(tmp_path, stem, name):
    service = initialised(write_model(tmp_path, HALF_PLUS_TWO, f"{stem}.onnx"))

    assert (service.metadata.name, service.spec.model.name) == (name, stem)


def test_a_given_name_is_also_the_models_and_must_be_valid(tmp_path):
    service = initialised(a_file(tmp_path), "--name", "half")

    assert (service.metadata.name, service.spec.model.name) == ("half", None)
    with pytest.raises(InvalidSpec, match="Try my-half"):
        modelet("init", a_file(tmp_path), "--name", "My_Half")


def test_each_setting_in_a_comment_is_valid_once_it_is_taken_out(tmp_path):
    text = modelet("init", a_file(tmp_path), "--uri", "s3://models/half.onnx").stdout
    Path("all.yaml").write_text(re.sub(r"(?m)^( +)# (?=[a-z]\w+:|  )", r"\1", text))

    spec = read_services(Path("all.yaml"))[0].spec.as_written()

    assert spec.keys() == {"model", "storage", "resources", "gpu"}
    assert spec["model"]["uri"] == "s3://models/half.onnx"
    assert "inference" in spec["model"]


def test_a_written_file_names_the_model_relative_to_itself_and_replaces_nothing(tmp_path):
    write_model(tmp_path / "models", HALF_PLUS_TWO)
    Path("deploy").mkdir()

    modelet("init", "models/model.onnx", "--output", "deploy/s.yaml")

    assert read_services(Path("deploy/s.yaml"))[0].spec.model.uri == "../models/model.onnx"
    with pytest.raises(InvalidSpec, match="File exists"):
        modelet("init", "models/model.onnx", "--output", "deploy/s.yaml")


def test_a_model_in_a_volume_gets_a_file_that_says_it_was_not_read():
    assert initialised("pvc://models/iris").spec.model.as_written() == {"uri": "pvc://models/iris"}
    assert "was not read" in Path("service.yaml").read_text()


def test_a_folder_of_versions_leaves_each_version_its_own_labels_and_settings(tmp_path):
    write_sentiment_model(tmp_path / "m/1")

    adapter = initialised("m").spec.model.adapter

    assert adapter.as_written() == {"input": {"text": {}}, "output": {"classification": {}}}
    assert served("service.yaml")["models"][0]["versions"][0]["state"] == "AVAILABLE"


def test_a_samediff_graph_is_shown_with_its_likely_outputs_but_not_served_with_them():
    write_samediff(Path("model.fb"))

    service = initialised("model.fb")
    shown = modelet("inspect", "model.fb").stdout

    model = service.spec.model
    assert (model.ordered_input_nodes, model.ordered_output_nodes) == (["input"], ["output"])
    assert "# Check: A SameDiff file does not say what its" in Path("service.yaml").read_text()
    assert "these are the likely ones" in " ".join(shown.split())
    assert served("service.yaml")["models"][0]["versions"][0]["notes"] == []
    with pytest.raises(ModelLoadFailed, match="The likely ones are 'output'"):
        modelet("serve", "model.fb", "--port", "0")
