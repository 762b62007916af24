"""A model whose graph is built at load."""

import logging
import re
import shutil

import numpy as np
import pytest

from modelet.advice import OTHER_ARCHITECTURES
from modelet.backends.onnx.translators.transformers.architectures import ARCHITECTURES
from modelet.errors import ModelLoadFailed
from modelet.formats.transformers import MODEL_TYPES
from modelet.loading import translation
from modelet.loading.placement import Allocation
from modelet.loading.stages import load_version
from modelet.storage import verify
from tests.support.bigdl import write_bigdl
from tests.support.cli import modelet
from tests.support.deeplearning4j import write_deeplearning4j
from tests.support.encoders import SIZE
from tests.support.formats import TOKENS, write_transformers
from tests.support.in_process import manage, serve_in_process, sources_at
from tests.support.stores.fetching import write_files


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MODELET_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


def answer(folder, **fields):
    client = serve_in_process(folder, **fields)
    (row,) = client.answer("predict", instances=[TOKENS])
    client.manager.catalog.first.close()
    return row


def test_the_same_bytes_are_built_once_and_other_bytes_take_their_place(tmp_path, cache, caplog):
    caplog.set_level(logging.INFO, "modelet")
    model = write_transformers(tmp_path / "a")

    assert answer(model) == answer(shutil.copytree(model, tmp_path / "b")) == [21]
    assert caplog.text.count("Built the graph") == 1
    assert answer(write_transformers(model, 22)) == [22]
    assert len(list(cache.rglob("model.onnx"))) == 1


def test_a_normalizer_or_a_weight_file_that_changes_gives_another_graph(tmp_path):
    def predicted(model, **fields):
        return serve_in_process(model, **fields).answer("predict", instances=[[5]])

    network = write_deeplearning4j(tmp_path / "net.zip", normalizer=True)
    assert [predicted(network, normalizer=each) for each in ("Apply", "Ignore")] == [[[2]], [[5]]]
    for factor in (2, 3):
        model = write_bigdl(tmp_path / "net.model", factor, tmp_path / "weights")
        assert predicted(model) == [[5 * factor]]


def test_the_commands_take_the_normalizer(tmp_path):
    network = write_deeplearning4j(tmp_path / "net.bin", normalizer=True)

    assert "normalizer: Apply" in modelet("init", network, "--normalizer", "apply").stdout
    deployed = modelet("deploy", network, "--normalizer", "Ignore", "--dry-run").stdout
    assert "normalizer: Ignore" in deployed
    assert re.search(r"configmap://.*/model\.bin", deployed)


def test_other_code_never_takes_the_graph(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "modelet")
    assert (translation._PACKAGE / "sentence_steps.py").is_file()
    monkeypatch.setattr(translation, "_PACKAGE", tmp_path / "code")
    model = write_transformers(tmp_path / "model")

    for epsilon in (b"1e-5", b"1e-6"):
        write_files(tmp_path, {"code/family/layer.py": b"EPSILON = " + epsilon})
        assert answer(model) == [21]

    assert caplog.text.count("Built the graph") == 2


def test_files_that_change_after_their_digest_was_taken_are_not_kept_under_it(tmp_path, cache):
    (source,) = sources_at(write_transformers(tmp_path))
    files = verify(tmp_path, source.spec)
    write_transformers(tmp_path, 22)

    with pytest.raises(ModelLoadFailed, match="changed while it loaded"):
        load_version(source, 1, files, Allocation(1, None))

    assert answer(write_transformers(tmp_path)) == [21]


def test_it_can_be_cut_at_an_inner_node(tmp_path):
    row = answer(write_transformers(tmp_path), orderedOutputNodes=["encoder.layer.0.output"])

    assert np.shape(row) == (3, SIZE)


@pytest.mark.parametrize("config", [{"model_type": "albert"}, {"hidden_act": "mish"}])
def test_what_is_not_implemented_is_refused_by_name_with_the_one_advice(tmp_path, config):
    with pytest.raises(ModelLoadFailed) as raised:
        manage(write_transformers(tmp_path, **config))

    ((key, value),) = config.items()
    assert all(each in str(raised.value) for each in (key, value, OTHER_ARCHITECTURES))


def test_only_what_the_translator_lacks_is_refused_before_it_is_downloaded():
    assert set(ARCHITECTURES) == set(MODEL_TYPES)
