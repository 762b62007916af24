"""What is unknown or damaged is refused at load, and a request that does not fit when it comes."""

import numpy as np
import pytest

from modelet.errors import InvalidRequest
from tests.support.deeplearning4j import (
    Loaded,
    activation,
    array_bytes,
    chain,
    graph,
    imported,
    layer,
    preprocessor,
    refusal,
    vertex,
    write_deeplearning4j,
    write_zip,
)

DENSE = layer("DenseLayer", 2, 2)
POOL = layer("SubsamplingLayer", kernelSize=[2, 2], stride=[2, 2], poolingType="MAX")
CONVOLUTION = layer("ConvolutionLayer", 1, 1, kernelSize=[3, 3], stride=[2, 2])
SAME = {"convolutionMode": "Same"}


def alone(part, *sources):
    return graph(["x"], it=(part, *(sources or ["x"])))


REFUSED = {
    "the layer 'layer0' has the layer 'PReLULayer'": chain(layer("PReLULayer")),
    "'com.example.DenseLayer'": chain(DENSE | {"@class": "com.example.DenseLayer"}),
    "the layer 'MaskZeroLayer'": chain(layer("FrozenLayer", layer=layer("MaskZeroLayer"))),
    "the vertex 'StackVertex'": alone(vertex("Stack")),
    "the activation 'ActivationRReLU'": chain(layer("DenseLayer", 2, 2, "RReLU")),
    "'ActivationCube', which Modelet does not implement in a recurrent layer": chain(
        layer("SimpleRnn", 2, 2, "Cube")
    ),
    "the preprocessor 'ZeroMeanPreProcessor'": chain(preprocessor("ZeroMean"), DENSE),
    '"newField": 3': chain(DENSE | {"newField": 3}),
    '"newSlope": 3': chain(DENSE | {"activationFn": activation("ReLU", newSlope=3)}),
    '"precise": true': chain(DENSE | {"activationFn": activation("GELU", precise=True)}),
    '"hasLayerNorm": true': chain(layer("SimpleRnn", 2, 2, hasLayerNorm=True)),
    '"poolingType": "SUM"': chain(POOL | {"poolingType": "SUM"}),
    '"convolutionMode": "Causal"': chain(CONVOLUTION | {"convolutionMode": "Causal"}),
    '"dilation": [2, 2]': chain(CONVOLUTION | SAME | {"dilation": [2, 2]}),
    '"stride": [5, 5]': chain(CONVOLUTION | SAME | {"stride": [5, 5]}),
    '"stride": [3, 3]': chain(POOL | SAME | {"stride": [3, 3]}),
    '"padding": [2, 0]': chain(POOL | {"padding": [2, 0]}),
    "whose channels come first": chain(CONVOLUTION | {"activationFn": activation("Softmax")}),
    '"gamma": 2': chain(layer("BatchNormalization", 2, 2, lockGammaBeta=True, gamma=2)),
    '"poolingDimensions": [0]': chain(layer("GlobalPoolingLayer", poolingDimensions=[0])),
    '"mergeAxis": 0': alone(vertex("Merge", mergeAxis=0)),
    '"newShape": [4, 2]': alone(vertex("Reshape", newShape=[4, 2])),
    "takes the rows of a batch as the channels": chain(
        layer("RnnLossLayer"), layer("BatchNormalization", 2, 2)
    ),
    '"kernelSize": [3, 3]': chain(
        layer("Convolution1DLayer", 1, 1, kernelSize=[3, 3], stride=[1, 1])
    ),
    '"permutationIndices": [1, 1]': chain(
        imported("PermutePreprocessor", permutationIndices=[1, 1]), DENSE
    ),
    "takes 4 values on an axis, but gets 2": chain(
        DENSE, imported("ReshapePreprocessor", targetShape=[4]), DENSE
    ),
    "looks up values that were computed": chain(
        layer("DenseLayer", 2, 1), layer("EmbeddingLayer", 2, 2)
    ),
    '"nin": "two", which must be a whole number': chain(DENSE | {"nin": "two"}),
    "takes 3 values on an axis, but gets 2": chain(DENSE, layer("DenseLayer", 3, 2)),
    "takes an input with 4 axes, but gets one with 2": chain(DENSE, POOL),
    "needs 4000000000 parameters": chain(layer("DenseLayer", 2, 2 * 10**9)),
    "has 34 more parameters than the layers": chain(DENSE),
    "the inputs of 'it' are missing": alone(DENSE, "it"),
    "on another axis than the layer 'layer0'": chain(POOL, POOL | {"cnn2dDataFormat": "NHWC"}),
    "resized too often": chain(*[POOL, layer("Upsampling2D", size=[2, 2])] * 101),
    "has 2 inputs, but takes 1": alone(DENSE, "x", "x"),
    "joins time steps with rows": graph(
        ["s", "x"],
        steps=(preprocessor("RnnToFeedForward"), "s"),
        both=(vertex("Merge"), "steps", "x"),
    ),
}


@pytest.mark.parametrize("why", REFUSED)
def test_what_cannot_be_translated_is_refused_by_name(tmp_path, why):
    assert why in refusal(write_zip(tmp_path / "model.zip", REFUSED[why], np.ones(40)))


WEIGHTS = array_bytes(np.ones(6))
DAMAGED = {
    "the zip has no configuration.json": {"configuration.json": None},
    "the zip has no coefficients.bin": {"coefficients.bin": None},
    "configuration.json is not JSON": {"configuration.json": "{"},
    "nested too deeply": {"configuration.json": "[" * 10**5},
    "does not describe the network": {"configuration.json": "[]"},
    "coefficients.bin is cut off": {"coefficients.bin": WEIGHTS[:-1]},
    "has 1 bytes too many": {"coefficients.bin": WEIGHTS + b"x"},
    "holds no array": {"coefficients.bin": b"\0\1x"},
    "the type 'UINT8'": {"coefficients.bin": WEIGHTS.replace(b"FLOAT", b"UINT8")},
    "is cut off": {"coefficients.bin": WEIGHTS.replace(b"TYPES\0", b"TYPES\x7f")},
}


@pytest.mark.parametrize("why", DAMAGED)
def test_a_damaged_entry_is_refused(tmp_path, why):
    assert why in refusal(
        write_zip(tmp_path / "m.zip", chain(DENSE), np.ones(6), entries=DAMAGED[why])
    )


def test_a_zip_that_is_cut_off_or_has_a_changed_byte_is_refused(tmp_path):
    source = write_deeplearning4j(tmp_path / "model.zip")
    whole = source.read_bytes()

    for content in (b"", whole[:100], whole[:-1], whole[:90] + bytes([whole[90] ^ 1]) + whole[91:]):
        source.write_bytes(content)
        assert "Cannot load model.zip: the zip is cut off or damaged" in refusal(source)


def test_an_image_may_have_any_size_that_the_layers_bring_to_the_stated_one(tmp_path):
    configuration = chain(POOL, preprocessor("CnnToFeedForward", (1, 2, 3)), layer("DropoutLayer"))
    model = Loaded(write_zip(tmp_path / "model.zip", configuration), tmp_path)

    assert model.info.inputs[0].shape == (None, 1, None, None)
    for size in ((4, 6), (5, 7)):
        assert model.run(np.ones((1, 1, *size)))[0].shape == (1, 6)
    for size, why in {(6, 4): "4 to 5 on axis 2", (4, 8): "6 to 7 on axis 3"}.items():
        with pytest.raises(InvalidRequest, match=f"the model takes from {why}"):
            model.run(np.ones((1, 1, *size)))


def test_an_input_that_is_smaller_than_a_window_is_the_callers_error(tmp_path):
    model = Loaded(write_zip(tmp_path / "model.zip", chain(POOL, POOL)), tmp_path)

    with pytest.raises(InvalidRequest, match=r"\[1, 1, 3, 9\], but the model takes at least 4 on"):
        model.run(np.ones((1, 1, 3, 9)))


@pytest.mark.parametrize("shape", [(0, 1, 4), (2, 1, 0)])
def test_an_empty_input_never_reaches_an_lstm(tmp_path, shape):
    source = write_zip(tmp_path / "model.zip", chain(layer("LSTM", 1, 1)), np.ones(12))

    with pytest.raises(InvalidRequest, match=f"at least 1 on axis {shape.index(0)}"):
        Loaded(source, tmp_path).run(np.ones(shape))


@pytest.mark.parametrize("index", [-1, 3, 1e30, np.nan])
def test_an_index_that_is_out_of_range_is_the_callers_error(tmp_path, index):
    configuration = graph(
        ["x"],
        column=(vertex("Subset", **{"from": 1, "to": 1}), "x"),
        row=(layer("EmbeddingLayer", 3, 1, "Identity", hasBias=False), "column"),
    )
    model = Loaded(write_zip(tmp_path / "model.zip", configuration, [10, 11, 12]), tmp_path)

    assert model.run([[-7, 2]])[0].item() == 12
    with pytest.raises(InvalidRequest, match="the model takes those from 0 to 2"):
        model.run([[0, 1], [0, index]])
