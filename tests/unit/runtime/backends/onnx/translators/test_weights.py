import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

from modelet.backends.onnx.translators.transformers import translate
from modelet.backends.onnx.translators.transformers.weights import open_weights
from modelet.errors import ModelLoadFailed
from tests.support.adapters import write_json
from tests.support.encoder_cases import SEQUENCE, write_sharded
from tests.support.encoders import write_encoder
from tests.support.translated import refusal

WORDS = "bert.embeddings.word_embeddings.weight"
INDEX = "model.safetensors.index.json"


def without(part):
    return lambda weights: {name: each for name, each in weights.items() if part not in name}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (without("layer.1.output.dense.bias"), "'encoder.layer.1.output.dense.bias' is not in"),
        (without("pooler"), "'pooler.dense.weight' is not in"),
        (without("classifier"), "'classifier.weight' is not in"),
        (lambda w: w | {"crf.transitions": w[WORDS] + 1}, "no use for 'crf.transitions'"),
        (lambda w: w | {WORDS: w[WORDS][:9]}, "shape [9, 16], but config.json asks for [10, 16]"),
        (lambda w: w | {WORDS: w[WORDS].astype(np.int8)}, f"{WORDS!r} is I8"),
        (lambda w: w | {WORDS.removeprefix("bert."): w[WORDS] + 1}, "is twice in"),
    ],
)
def test_a_weight_that_does_not_fit_is_named(edit, message, tmp_path):
    assert message in refusal(write_encoder(tmp_path, "bert", SEQUENCE, edit=edit))


def test_a_head_that_the_config_does_not_name_is_not_dropped(tmp_path):
    message = refusal(write_encoder(tmp_path, "bert", SEQUENCE, architectures=None))

    assert "no use for 'classifier.bias', 'classifier.weight'" in message


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model-00002-of-00003.safetensors", lambda content: content[:-1], "cut short"),
        ("model-00002-of-00003.safetensors", lambda content: b"", "cut short"),
        ("model-00002-of-00003.safetensors", None, "not in its folder"),
        (INDEX, lambda content: content[:-1], "not valid JSON"),
        ("config.json", lambda content: b"[]", "must hold a JSON object"),
        ("config.json", None, "Cannot read"),
    ],
)
def test_a_damaged_or_missing_file_is_named(file, damage, message, tmp_path):
    path = write_sharded(tmp_path) / file
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()

    why = refusal(tmp_path)

    assert file in why
    assert message in why


def test_shards_must_be_in_the_folder(tmp_path):
    write_encoder(tmp_path)
    write_json(
        write_sharded(tmp_path / "own"), INDEX, {"weight_map": {"a": "../model.safetensors"}}
    )

    assert "files in the model's folder" in refusal(tmp_path / "own")


def test_a_folder_that_cannot_be_written_to_is_named(tmp_path):
    with pytest.raises(ModelLoadFailed, match=r"Cannot write the model's graph to .*absent"):
        translate(write_encoder(tmp_path), tmp_path / "absent/model.onnx")


def test_the_build_never_holds_half_precision_weights_as_float32(tmp_path):
    table = np.ones((2**19, 16), np.float16)
    write_encoder(tmp_path, edit=lambda weights: weights | {WORDS.removeprefix("bert."): table})
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"vocab_size": 10', f'"vocab_size": {len(table)}'))

    tracemalloc.start()
    try:
        translate(tmp_path, tmp_path / "model.onnx")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert table.nbytes < peak < 1.5 * table.nbytes
    # So no size of model meets protobuf's limit, and onnxruntime can map each weight.
    stored = onnx.load(tmp_path / "model.onnx", load_external_data=False).graph.initializer
    places = [onnx.external_data_helper.ExternalDataInfo(w) for w in stored if w.external_data]
    assert {place.offset % 4096 for place in places} == {0}
    assert (tmp_path / "model.onnx").stat().st_size < 2**15


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="Only Linux lists its mappings")
def test_reading_a_weight_leaves_none_of_its_file_in_resident_memory(tmp_path):
    with open_weights(write_encoder(tmp_path)) as weights:
        weights.read(WORDS.removeprefix("bert."), 10, 16)

        assert str(tmp_path) not in Path("/proc/self/maps").read_text()
