"""Which of the files beside a model a pin holds."""

import pytest

from modelet.errors import PinLost
from modelet.gate.pin import pin_of, require_pinned
from modelet.spec.pod_api import Pin
from tests.support.in_process import sources_at
from tests.support.stores.fetching import write_files

NAMES = [
    "tokenizer.json",
    "modules.json",
    "1_Pooling/config.json",
    "2_Dense/config.json",
    "config_sentence_transformers.json",
    "processor_config.json",
]
# What the first release, which read only the first three, recorded for these files.
RELEASED = '{"digest": "8d8663804017f52f683181f1cb9687c62469441e5907125d6da32bd1ccd41241"}'


@pytest.fixture
def sources(tmp_path):
    write_files(tmp_path, {name: name.encode() for name in ["model.onnx", *NAMES]})
    return sources_at(tmp_path / "model.onnx", adapter={"input": {"text": {}}})


def test_a_pin_of_the_first_release_still_holds(sources):
    stored = Pin.model_validate_json(RELEASED)

    assert stored.admits(pin_of(sources, []))
    assert "adapterDigest" not in stored.model_dump(by_alias=True)


@pytest.mark.parametrize("name", [*NAMES, "sentence_roberta_config.json"])
def test_each_file_that_an_adapter_reads_is_pinned(sources, tmp_path, name):
    pin = Pin.model_validate_json(pin_of(sources, []).model_dump_json(by_alias=True))
    require_pinned(pin, pin_of(sources, []), sources)

    (tmp_path / name).write_text("changed")

    with pytest.raises(PinLost):
        require_pinned(pin, pin_of(sources, []), sources)
