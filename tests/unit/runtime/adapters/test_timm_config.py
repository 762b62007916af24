import json

import numpy as np
import pytest

from modelet.adapters.binding import bind_adapter
from modelet.adapters.python_api import Context
from modelet.errors import InvalidSignature
from modelet.loading.adapter import suggest
from modelet.spec.adapter import Adapter
from tests.support.adapters import encoded, view_of, write_json
from tests.support.vision import TIMM_PREPROCESSING, VISION_ANSWERS, noise, timm_config


def view(folder, saved=(), **config):
    write_json(folder, "config.json", timm_config("resnet18", saved) | config)
    inputs = {"pixel_values": ("float32", None, 3, None, None)}
    return view_of(folder, inputs, {"logits": ("float32", None, 3)})


@pytest.mark.parametrize("case", TIMM_PREPROCESSING)
def test_pictures_get_timms_own_pixels_also_by_what_init_writes(tmp_path, case):
    model = view(tmp_path, TIMM_PREPROCESSING[case])
    suggested = bind_adapter(suggest(model), model)
    expected = json.loads(VISION_ANSWERS.read_bytes())["pixels"][case]
    for adapter in (suggested, bind_adapter(suggested.spec, model)):
        (pixels,) = adapter.reader.read(Context(request=encoded(noise())))
        np.testing.assert_allclose(pixels.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "labels"),
    [
        ({}, ["LABEL_0", "LABEL_1", "LABEL_2"]),
        ({"label_names": ["a", "b", "c"]}, ["a", "b", "c"]),
        ({"label_names": {"2": "c", "0": "a", "1": "b"}}, ["a", "b", "c"]),
    ],
)
def test_classes_have_the_configs_names_or_else_their_numbers(tmp_path, config, labels):
    model = view(tmp_path, **config)
    output = bind_adapter(suggest(model), model).spec.output.classification
    assert (output.labels, output.activation) == (labels, "Softmax")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"crop_mode": "border"}, "set 'resize'.*crop_mode is 'border'"),
        ({"input_size": [3, 4, 8]}, "set 'resize'.*4 by 8"),
        ({"interpolation": "box"}, "set 'interpolation'.*'box'"),
        ({"crop_pct": "most"}, "a fraction as crop_pct"),
    ],
)
def test_steps_that_are_not_followed_are_refused(tmp_path, saved, message):
    with pytest.raises(InvalidSignature, match=message):
        bind_adapter(Adapter.parse({"input": {"image": {}}}), view(tmp_path, saved))


def test_a_spec_that_has_every_step_of_its_own_keeps_its_defaults(tmp_path):
    own = {
        "size": {"height": 21, "width": 21},
        "resize": "CenterCrop",
        "mean": [0.5],
        "std": [0.5],
        "layout": "NCHW",
        "channelOrder": "RGB",
    }
    bound = bind_adapter(Adapter.parse({"input": {"image": own}}), view(tmp_path))
    assert bound.spec.input.image.as_written() == own
