"""`modelet export`."""

import tracemalloc

import onnx
import pytest

from modelet.backends.onnx.translators import builder
from modelet.backends.onnx.translators.transformers import translate
from modelet.errors import InvalidSpec, ModeletError
from tests.support.cli import modelet
from tests.support.encoders import write_encoder
from tests.support.formats import TOKENS, write_transformers
from tests.support.in_process import serve_in_process
from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.stores.fetching import contents


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("bert"), head="ForSequenceClassification")


def logits(path):
    return serve_in_process(path).answer("predict", instances=[TOKENS])


def test_one_file_answers_as_its_source_does(model, tmp_path):
    (tmp_path / "bert.onnx").write_text("An earlier export.")

    said = modelet("export", model, "-o", tmp_path / "bert.onnx").stdout

    assert list(contents(tmp_path)) == ["bert.onnx"]
    assert logits(tmp_path / "bert.onnx") == logits(model)
    assert "tokenizer" in said


def test_a_folder_takes_texts_as_its_source_does(model, tmp_path):
    modelet("export", model, "-o", tmp_path / "out")

    adapter = {"input": {"text": {}}, "output": {"classification": {}}}
    ours, theirs = (
        serve_in_process(each, adapter=adapter).post("/v1/serving", json={"text": "good"})
        for each in (tmp_path / "out", model)
    )
    assert (ours.status_code, ours.json()) == (200, theirs.json())


def test_weights_that_are_too_large_for_one_file_go_beside_it(model, tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "LARGEST_FILE", 1000)
    translate(model, tmp_path / "built.onnx")
    (out := tmp_path / "out").mkdir()

    builder.export(tmp_path / "built.onnx", out / "large.onnx")

    assert sorted(contents(out)) == ["large.onnx", "large.onnx.data"]
    assert logits(out) == logits(model)


def test_one_file_is_written_with_few_of_its_weights_in_memory(tmp_path):
    translate(write_encoder(tmp_path / "bert", vocab_size=100_000), tmp_path / "built.onnx")

    tracemalloc.start()
    builder.export(tmp_path / "built.onnx", tmp_path / "whole.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    expected = onnx.load(tmp_path / "built.onnx")
    for tensor in expected.graph.initializer:
        tensor.ClearField("data_location")
    assert onnx.load(tmp_path / "whole.onnx", load_external_data=False) == expected
    assert peak < (tmp_path / "whole.onnx").stat().st_size / 2


def test_of_several_versions_the_newest_is_written(tmp_path):
    for version in (9, 10):
        write_transformers(tmp_path / f"bert/{version}", version)

    modelet("export", tmp_path / "bert", "-o", tmp_path / "bert.onnx")

    assert logits(tmp_path / "bert.onnx") == [[10]]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("bert/model.onnx", "own files"),
        ("link.onnx", "own files"),
        ("bert", "not an empty folder"),
        ("bert/model.safetensors", "not an empty folder"),
        ("absent/model.onnx", "Cannot write"),
    ],
)
def test_it_never_overwrites_its_source(tmp_path, output, words):
    write_model(folder := write_transformers(tmp_path / "bert"), HALF_PLUS_TWO)
    (tmp_path / "link.onnx").symlink_to(folder / "model.safetensors")
    before = contents(tmp_path)

    with pytest.raises(ModeletError, match=words):
        modelet("export", folder, "--file", "model.safetensors", "-o", tmp_path / output)

    assert contents(tmp_path) == before


def test_a_format_that_is_not_translated_is_refused(tmp_path):
    with pytest.raises(InvalidSpec, match="format ONNX, which Modelet runs as it is"):
        modelet("export", write_model(tmp_path, HALF_PLUS_TWO), "-o", tmp_path / "out.onnx")
