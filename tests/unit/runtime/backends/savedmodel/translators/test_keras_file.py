"""A Keras file becomes a SavedModel that answers as `predict` does, and runs none of its code."""

import json
import zipfile

import h5py
import numpy as np
import pytest

from modelet.backends.savedmodel import open_model
from modelet.backends.savedmodel.translators import keras_2
from modelet.backends.savedmodel.translators.keras_file import translate
from modelet.errors import ModelLoadFailed
from modelet.model import Hardware, TranslationOptions
from tests.support.tensorflow_files import keras, write_keras

layers = keras.layers
RANDOM = np.random.default_rng(0)


def loaded(file):
    """Its stored signature, what is known of its ordered nodes, and a function that runs those."""
    translate(file, built := file.with_name("built"), TranslationOptions())
    backend = open_model(built)
    info = backend.describe()
    model = backend.load([info.whole], Hardware("cpu", 1, 1))
    signature = info.signatures["serving_default"]
    return signature, model.cuts[info.whole], lambda *tensors: model.run(info.whole, tensors, 0)


def own_loss(true, predicted):
    return predicted


def with_random_weights(model):
    model.set_weights([RANDOM.uniform(0.1, 1, each.shape) for each in model.get_weights()])
    return model


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_inputs_and_outputs_keep_their_names_and_order_in_inference_mode(tmp_path, suffix):
    sizes = keras.Input((3,), batch_size=8, name="Sizes-cm")
    item = keras.Input((), batch_size=8, dtype="int32", name="item")
    scaled = layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(sizes)
    joined = layers.Concatenate()([layers.Embedding(5, 2)(item), scaled])
    hidden = layers.BatchNormalization()(layers.Dropout(0.5)(joined))
    outputs = [layers.Dense(1, name="z")(hidden), layers.Dense(2, "softmax", name="a")(hidden)]
    model = with_random_weights(keras.Model([item, sizes], outputs))
    model.compile("adam", loss=own_loss)
    model.save(file := tmp_path / f"model{suffix}")
    tensors = [np.array([4, 0, 2], np.int32), RANDOM.random((3, 3), np.float32)]

    signature, info, run = loaded(file)

    assert [each.name for each in info.inputs] == [
        signature.inputs[n] for n in ("item", "Sizes-cm")
    ]
    assert [each.name for each in info.outputs] == [signature.outputs[n] for n in "za"]
    assert [each.shape for each in info.inputs] == [(None,), (None, 3)]
    assert not info.has_state
    for got, wanted in zip(run(*tensors), model(tensors, training=False), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_layers_several_outputs_do_not_take_another_layers_name(tmp_path):
    x, shared = keras.Input((1,)), layers.Rescaling(2, name="y")
    outputs = [shared(x), shared(shared(x)), layers.Rescaling(7, name="y_1")(x)]
    keras.Model(x, outputs).save(file := tmp_path / "model.keras")

    signature, _, run = loaded(file)

    assert {*signature.outputs} == {"y_0", "y_2", "y_1"}
    assert [each.item() for each in run(np.ones((1, 1), np.float32))] == [2, 4, 7]


def a_lookup():
    lookup = layers.StringLookup(name="words")
    lookup.set_vocabulary(["red", "green"])
    text = keras.Input((1,), dtype="string", name="colour")
    return text, lookup(text)


def test_texts_are_looked_up_and_dictionaries_give_the_names(tmp_path):
    text, number = a_lookup()
    keras.Model({"colour": text}, {"double": number * 2}).save(file := tmp_path / "model.keras")

    signature, _, run = loaded(file)

    assert (*signature.inputs, *signature.outputs) == ("colour", "double")
    assert run(np.array([[b"green"], [b"blue"]], object))[0].tolist() == [[4], [0]]


def test_a_vocabulary_that_an_hdf5_file_has_lost_is_missed(tmp_path):
    keras.Model(*a_lookup()).save(file := tmp_path / "model.h5")

    def forget(config):
        config["config"]["layers"][1]["config"]["vocabulary"] = None

    with pytest.raises(ModelLoadFailed, match="'words' has no vocabulary"):
        loaded(edited(file, file, forget))


def edited(file, copy, edit, version=None):
    """`edit` changes the configuration in place."""
    if file.suffix == ".h5":
        copy.write_bytes(file.read_bytes())
        with h5py.File(copy, "r+") as stored:
            edit(config := json.loads(stored.attrs["model_config"]))
            stored.attrs["model_config"] = json.dumps(config)
            stored.attrs["keras_version"] = version or keras.__version__
        return copy
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(copy, "w") as new:
        edit(config := json.loads(old.read("config.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return copy


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    return {suffix: write_keras(folder / f"model{suffix}") for suffix in (".keras", ".h5")}


def layer(kind, module="keras.layers", **settings):
    return {"module": module, "class_name": kind, "config": {"name": "own", **settings}}


def function(module, name):
    return {"module": module, "class_name": "function", "config": name}


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize(
    ("added", "words"),
    [
        (layer("Lambda", function=["4wEA", None, None]), "the Lambda layer 'own'"),
        (layer("Dense", units=1, activation={"class_name": "__lambda__"}), "a lambda"),
        (layer("Attend", "mine"), "custom layer or object 'Attend'"),
        ({"class_name": "Attend", "config": {}}, "custom layer or object 'Attend'"),
        (layer("Dense", "keras_hub.layers"), "custom layer or object 'Dense'"),
        (layer("Dense") | {"registered_name": "Mine>Dense"}, "custom layer or object 'Dense'"),
        (layer("Activation", activation=function("keras.utils", "get_file")), "'get_file'"),
        (layer("Activation", activation=function("builtins", "deserialize")), "'deserialize'"),
        (layer("TimeDistributed", layer=layer("TFSMLayer", filepath="other")), "TFSMLayer"),
        (layer("TorchModuleWrapper", "keras.utils"), "TorchModuleWrapper"),
        (layer("StringLookup", vocabulary="words.txt"), "the path 'words.txt'"),
    ],
)
def test_what_could_run_code_or_read_a_file_never_reaches_keras(
    plain, suffix, added, words, tmp_path, monkeypatch
):
    monkeypatch.delattr(keras.saving, "load_model")
    copy = tmp_path / f"model{suffix}"
    edited(plain[suffix], copy, lambda config: config["config"]["layers"].append(added))

    with pytest.raises(ModelLoadFailed, match=f"is not loaded.*{words}.*model.export"):
        loaded(copy)


@pytest.mark.parametrize(
    ("version", "added", "words"),
    [
        ("2.2.4", layer("LSTM", recurrent_activation="hard_sigmoid"), "hard_sigmoid"),
        ("2.15.0", layer("Softmax", axis=[1, 2]), r"axes \[1, 2\]"),
        ("2.15.0", layer("Attention", layer=layer("Masking")), "Attention .* a mask"),
        ("2.3.1", layer("UpSampling2D", interpolation="bilinear"), "bilinear UpSampling2D"),
        ("2.2.4-tf", layer("Dense", units=1, activation="gelu"), "custom function 'gelu'"),
        ("1.2.2", layer("Flatten"), "Keras 1"),
    ],
)
def test_what_keras_3_would_read_wrongly_is_refused(plain, version, added, words, tmp_path):
    copy = tmp_path / "model.h5"
    edited(plain[".h5"], copy, lambda config: config["config"]["layers"].append(added), version)

    with pytest.raises(ModelLoadFailed, match=words):
        loaded(copy)


def test_settings_that_only_keras_2_knew_are_dropped_where_they_do_nothing(tmp_path):
    stack = [keras.Input((3, 1)), layers.SeparableConv1D(2, 2), layers.SimpleRNN(1, unroll=True)]
    (model := keras.Sequential(stack)).save(file := tmp_path / "model.h5")
    rows = RANDOM.random((2, 3, 1), np.float32)

    def as_keras_2(time_major):
        def edit(config):
            *_, convolution, recurrent = (each["config"] for each in config["config"]["layers"])
            convolution |= {"groups": 1, "kernel_constraint": None}
            recurrent["time_major"] = time_major

        return edited(file, tmp_path / "old.h5", edit, "2.15.0")

    with pytest.raises(ModelLoadFailed, match="time_major"):
        loaded(as_keras_2(True))
    np.testing.assert_allclose(loaded(as_keras_2(False))[2](rows)[0], model(rows), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_padding_stays_masked_after_a_recurrent_layer_as_in_the_keras_that_saved_it(tmp_path):
    recurrent = layers.SimpleRNN(1, return_sequences=True, unroll=True)
    stack = [keras.Input((2, 1)), layers.Masking(), recurrent, layers.GlobalAveragePooling1D()]
    model = keras.Sequential(stack)
    model.set_weights([np.ones((1, 1)), np.zeros((1, 1)), np.zeros(1)])
    recurrent.zero_output_for_mask = True
    model.save(file := tmp_path / "model.h5")

    *_, run = loaded(edited(file, file, lambda config: None, "3.15.0"))

    np.testing.assert_allclose(run(np.float32([[[1], [0]]]))[0], [[np.tanh(1)]], atol=1e-6)


def test_the_calls_of_a_model_that_keras_2_nested_are_told_apart():
    def called(name, kind, *sources):
        calls = [[[*source, 0, {}]] for source in sources]
        return {"name": name, "class_name": kind, "inbound_nodes": calls}

    tower = called("tower", "Functional", ("x", 0), ("y", 0))
    head = called("head", "Dense", ("tower", 1))
    model = {"layers": [tower, head], "output_layers": [["head", 0, 0], ["tower", 2, 0]]}

    keras_2.mend("Functional", model)

    assert head["inbound_nodes"] == [[["tower", 0, 0, {}]]]
    assert model["output_layers"] == [["head", 0, 0], ["tower", 2, 0]]


@pytest.mark.parametrize("kind", ["link", "storage"])
def test_weights_are_never_taken_from_another_file(plain, kind, tmp_path):
    copy = edited(plain[".h5"], tmp_path / "model.h5", lambda config: None)
    with h5py.File(copy, "r+") as file:
        if kind == "link":
            file["model_weights/more"] = h5py.ExternalLink(plain[".h5"], "/")
        else:
            file.create_dataset("model_weights/more", (1,), "f", external=[(plain[".h5"], 0, 4)])

    with pytest.raises(ModelLoadFailed, match="'model_weights/more' is a link, or is kept in"):
        loaded(copy)


def test_a_file_that_is_cut_short_is_called_so(plain, tmp_path):
    (copy := tmp_path / "model.h5").write_bytes(plain[".h5"].read_bytes()[:-500])

    with pytest.raises(ModelLoadFailed, match=r"model\.h5 is damaged or cut short"):
        loaded(copy)
