"""Each part, with random weights, against arithmetic that is written from the library's source."""

import numpy as np
import onnx
import pytest

from tests.support.deeplearning4j import (
    Loaded,
    activation,
    chain,
    graph,
    imported,
    layer,
    preprocessor,
    refusal,
    vertex,
    write_zip,
)
from tests.support.deeplearning4j_reference import ACTIVATIONS, Reference

NHWC, NWC = {"cnn2dDataFormat": "NHWC"}, {"rnnDataFormat": "NWC"}
SAME = {"convolutionMode": "Same"}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32).astype(float)


def check(folder, configuration, *inputs, dtype=np.float32, version=None, kernel_first=False):
    reference = Reference(dtype, kernel_first=kernel_first)
    expected = reference.run(configuration, *inputs)
    entries = {"version.txt": version and f"{version}\n"}
    source = write_zip(folder / "model.zip", configuration, reference.parameters, dtype, entries)
    model = Loaded(source, folder)
    tolerance = 1e-12 if model.info.inputs[0].dtype == np.float64 else 1e-5
    results = zip(model.info.outputs, model.run(*inputs), expected, strict=True)
    for spec, result, wanted in results:
        assert result.shape == wanted.shape, spec.name
        assert all(
            size in (None, real) for size, real in zip(spec.shape, result.shape, strict=True)
        )
        np.testing.assert_allclose(result, wanted, tolerance, tolerance, err_msg=spec.name)
    assert model.info.row_dependence is None
    return model


def side_by_side(parts):
    """One graph for many cases, as starting a session takes longer than running it."""
    return graph(["x"], list(parts), **{name: (part, "x") for name, part in parts.items()})


def window(kind, kernel, stride=(1, 1), nin=None, nout=None, **fields):
    return layer(kind, nin, nout, kernelSize=list(kernel), stride=list(stride), **fields)


def lstm(kind="LSTM", nin=3, act="TanH", gate="Sigmoid", **fields):
    return layer(kind, nin, 4, act, gateActivationFn=activation(gate), **fields)


def both_ways(inner, mode="CONCAT"):
    return layer("Bidirectional", fwd=inner, bwd=inner, mode=mode)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations(tmp_path, dtype):
    stored = {
        "alpha": activation("ELU", alpha=0.3),
        "slope": activation("LReLU", alpha=0.3),
        "theta": activation("ThresholdedReLU", theta=0.3),
        "capped": activation("ReLU", max=1.5, negativeSlope=0.2),
        "shifted": activation("ReLU", threshold=0.5, negativeSlope=0.2),
    }
    every = {name: activation(name) for name in ACTIVATIONS} | stored
    parts = {name: layer("DenseLayer", 5, 6, each) for name, each in every.items()}

    model = check(tmp_path, side_by_side(parts), 4 * normal(7, 5), dtype=dtype)

    assert model.info.inputs[0].dtype == dtype


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_layers_for_vectors(tmp_path, dtype):
    dense = layer("DenseLayer", 5, 3)
    parts = {
        "output": layer("OutputLayer", 5, 3, "Softmax"),
        "no bias": dense | {"hasBias": False},
        "layer norm": dense | {"hasLayerNorm": True},
        "only a gain": dense | {"hasLayerNorm": True, "hasBias": False},
        "centres": layer("CenterLossOutputLayer", 5, 3, alpha=0.1),
        "frozen": layer("FrozenLayer", layer=dense),
        "with backprop": layer("FrozenLayerWithBackprop", underlying=dense),
        "frozen vertex": vertex("Frozen", underlying=vertex("Layer", layerConf={"layer": dense})),
        **{kind: layer(f"{kind}Layer") for kind in ("Activation", "Loss", "Dropout", "Mask")},
        "norm": layer("BatchNormalization", 5, 5, eps=0.01),
        "log": layer("BatchNormalization", 5, 5, eps=0.01, useLogStd=True),
        "locked": layer("BatchNormalization", 5, 5, eps=0.01, lockGammaBeta=True),
        "fixed": layer("BatchNormalization", 5, 5, eps=0.1, lockGammaBeta=True, gamma=2, beta=3),
        "mean": layer(
            "VariationalAutoencoder",
            5,
            2,
            encoderLayerSizes=[4, 3],
            decoderLayerSizes=[6, 7],
            pzxActivationFn=activation("Sigmoid"),
            outputDistribution={"Gaussian": {}},
        ),
        "last": dense,
    }

    model = check(tmp_path, side_by_side(parts), normal(4, 5), dtype=dtype)

    assert model.info.inputs[0].dtype == (np.float64 if dtype == np.float64 else np.float32)
    assert ("float16" in onnx.load(model.file).graph.doc_string) == (dtype == np.float16)


WINDOWS = {
    "strict": ((3, 2), (1, 1), {"convolutionMode": "Strict"}),
    "truncate": ((3, 2), (2, 3), {"padding": [2, 1]}),
    "dilated": ((3, 2), (2, 1), {"padding": [1, 0], "dilation": [2, 3]}),
    "same": ((2, 3), (1, 1), SAME),
    "same strided": ((3, 4), (2, 3), SAME),
    "same sparse": ((2, 1), (3, 2), SAME),
    "same point": ((1, 1), (2, 2), SAME),
    "same dilated": ((3, 2), (1, 1), SAME | {"dilation": [2, 2]}),
}
POOLINGS = {
    "max": {"poolingType": "MAX"},
    "mean": {"poolingType": "AVG", "avgPoolIncludePadInDivisor": False},
    "padded mean": {"poolingType": "AVG"},
    "norm": {"poolingType": "PNORM", "pnorm": 3},
}


@pytest.mark.parametrize(
    ("shape", "form", "is_stated"),
    [((2, 3, 7, 8), "NCHW", False), ((2, 6, 7, 3), "NHWC", False), ((2, 3, 6, 7), "NCHW", True)],
)
def test_layers_for_images(tmp_path, shape, form, is_stated):
    parts = {}
    if is_stated:  # Some paddings can be worked out only then.
        parts["flat"] = preprocessor("CnnToFeedForward", shape[1:])
        parts["spread"] = window("ConvolutionLayer", (3, 2), (2, 3), 3, 2, dilation=[2, 3], **SAME)
    for name, (kernel, stride, own) in WINDOWS.items():
        fields = own | {"cnn2dDataFormat": form}
        parts[name] = window("ConvolutionLayer", kernel, stride, 3, 2, **fields)
        for kind, size in (("DepthwiseConvolution2D", 6), ("SeparableConvolution2D", 4)):
            parts[f"{name} {kind}"] = window(
                kind, kernel, stride, 3, size, depthMultiplier=2, **fields
            )
        for pooling, more in POOLINGS.items() if is_stated or name != "same sparse" else ():
            parts[f"{name} {pooling}"] = window(
                "SubsamplingLayer", kernel, stride, **fields, **more
            )
    axes = [2, 3] if form == "NCHW" else [1, 2]
    for kind in ("MAX", "AVG", "SUM", "PNORM"):
        parts[kind] = layer("GlobalPoolingLayer", poolingType=kind, pnorm=3, poolingDimensions=axes)
    parts |= {
        "no bias": parts["same"] | {"hasBias": False},
        "padding": layer("ZeroPaddingLayer", padding=[1, 2, 0, 3], dataFormat=form),
        "cropping": layer("Cropping2D", cropping=[1, 2, 3, 0], dataFormat=form),
        "upsampling": layer("Upsampling2D", size=[2, 3], format=form),
        "batch norm": layer("BatchNormalization", 3, 3, eps=0.01, cnn2DFormat=form),
        "loss": layer("CnnLossLayer", act="Softmax", format=form),
        "softmax": layer("ActivationLayer", act="Softmax"),
        "kept": layer("GlobalPoolingLayer", poolingType="AVG", collapseDimensions=False),
        "response": layer(
            "LocalResponseNormalization", n=2.0, k=2.0, alpha=0.3, beta=0.6, dataFormat=form
        ),
    }

    check(tmp_path, side_by_side(parts), normal(*shape))


def sequence_convolutions(**form):
    cases = {
        "truncate": ((3, 1), (2, 1), {"padding": [1, 0], "dilation": [2, 1]}),
        "same": ((4, 1), (2, 1), SAME),
        "causal": ((3, 1), (2, 1), {"convolutionMode": "Causal", "dilation": [2, 1]}),
    }
    return {
        name: window("Convolution1DLayer", kernel, stride, 3, 2, **fields, **form)
        for name, (kernel, stride, fields) in cases.items()
    }


def test_windows_over_sequences(tmp_path):
    parts = sequence_convolutions() | {
        "padding": layer("ZeroPadding1DLayer", padding=[1, 2]),
        "cropping": layer("Cropping1D", cropping=[2, 1]),
        "upsampling": layer("Upsampling1D", size=[3, 3]),
        "global": layer("GlobalPoolingLayer", poolingType="MAX"),
    }
    for name, fields in POOLINGS.items():
        parts[name] = window("Subsampling1DLayer", (3, 1), (2, 1), **SAME, **fields)

    check(tmp_path, side_by_side(parts), normal(2, 3, 8))


@pytest.mark.parametrize("version", ["1.0.0-beta7", "1.0.0-M1.1"])
def test_a_later_convolution_for_sequences_loads_once_its_version_is_known(tmp_path, version):
    parts = sequence_convolutions(**NWC)
    parts["pool"] = window("Subsampling1DLayer", (2, 1), (2, 1), poolingType="MAX", **NHWC)
    silent = write_zip(tmp_path / "silent.zip", side_by_side(parts), np.ones(99))

    assert "zip model.zip version.txt" in refusal(silent)
    is_later = "beta" not in version
    check(tmp_path, side_by_side(parts), normal(2, 7, 3), version=version, kernel_first=is_later)


def test_layers_for_sequences_as_the_last_releases_write_them(tmp_path):
    """They store a window's numbers twice, which shows the order of every convolution's weights."""
    twice = {"padding": [1, 1], "dilation": [2, 2], **NWC, **NHWC}
    convolution = window("Convolution1DLayer", (3, 3), (2, 2), 3, 2, **twice)
    parts = {
        "frozen": layer("FrozenLayer", layer=convolution),
        "point": window("Convolution1DLayer", (1, 1), (1, 1), 3, 2, **NWC, **NHWC),
        "pool": window("Subsampling1DLayer", (2, 1), (2, 2), poolingType="MAX", **NHWC),
        "norm": layer("BatchNormalization", 3, 3, eps=0.01, useLogStd=False, cnn2DFormat="NHWC"),
    }

    model = check(tmp_path, side_by_side(parts), normal(2, 7, 3), kernel_first=True)

    assert not onnx.load(model.file).graph.doc_string


def test_an_old_batch_normalization_says_that_versions_differ(tmp_path):
    model = check(tmp_path, chain(layer("BatchNormalization", 3, 3, eps=0.01)), normal(2, 3))

    assert "adds eps to the stored variance" in onnx.load(model.file).graph.doc_string


@pytest.mark.parametrize(("shape", "form"), [((2, 3, 5), {}), ((2, 5, 3), NWC)])
def test_recurrent_layers(tmp_path, shape, form):
    plain, simple, dense = lstm(**form), layer("SimpleRnn", 3, 4, **form), layer("DenseLayer", 3, 2)
    parts = {
        "peepholes": lstm("GravesLSTM", **form),
        "old pair": lstm("GravesBidirectionalLSTM", act="SoftSign", gate="HardSigmoid", **form),
        "output": layer("RnnOutputLayer", 3, 4, "Softmax", **form),
        "loss": layer("RnnLossLayer", act="Softmax", **form),
        "last": layer("LastTimeStep", underlying=plain),
        "last of both": layer("LastTimeStep", underlying=both_ways(simple)),
        "both lasts": both_ways(layer("LastTimeStep", underlying=plain)),
        "each step": layer("TimeDistributed", underlying=dense, **form),
        "axis": layer("TimeDistributed", underlying=dense, timeAxis=1 if form else 2),
        **{mode: both_ways(plain, mode) for mode in ("ADD", "MUL", "AVERAGE", "CONCAT")},
    }
    named = ["TanH", "Sigmoid", "ReLU", "Identity", "SoftSign", "HardSigmoid"]
    for at, own in enumerate([*named, *(activation(k, alpha=0.3) for k in ("ELU", "LReLU"))]):
        parts[f"simple {at}"] = layer("SimpleRnn", 3, 4, own, **form)
        parts[f"lstm {at}"] = lstm(act=own, **form)
        parts[f"hard {at}"] = lstm("GravesLSTM", act=own, gate="HardSigmoid", **form)

    check(tmp_path, side_by_side(parts), normal(*shape))


def test_a_float64_model_with_an_lstm_says_that_it_runs_in_float32(tmp_path):
    model = check(tmp_path, chain(lstm()), normal(2, 3, 5), dtype=np.float64)

    assert "runs in float32" in onnx.load(model.file).graph.doc_string


def test_embeddings(tmp_path):
    sequence = layer("EmbeddingSequenceLayer", 9, 4, inferInputLength=True)
    configuration = graph(
        ["x"],
        ["fixed", "bias", "time first", "one", "no bias"],
        fixed=(layer("EmbeddingSequenceLayer", 9, 4, inputLength=3), "x"),
        bias=(sequence | {"hasBias": True}, "x"),
        **{"time first": (sequence | {"outputFormat": "NWC"}, "x")},
        column=(vertex("Subset", **{"from": 1, "to": 1}), "x"),
        one=(layer("EmbeddingLayer", 6, 4), "column"),
        **{"no bias": (layer("EmbeddingLayer", 6, 4, hasBias=False), "column")},
    )

    check(tmp_path, configuration, np.array([[8, 0, 3], [1, 5.5, 0]]))


TO_ROWS, TO_SEQUENCE = preprocessor("RnnToFeedForward"), preprocessor("FeedForwardToRnn")
CONVOLUTION = window("ConvolutionLayer", (2, 2), nin=2, nout=3)
CHAINS = {
    "flat images": (
        normal(2, 24),
        preprocessor("FeedForwardToCnn", (2, 3, 4)),
        CONVOLUTION,
        preprocessor("CnnToFeedForward", (3, 2, 3)),
        layer("OutputLayer", 18, 2),
    ),
    "channels last": (
        normal(2, 3, 4, 2),
        CONVOLUTION | NHWC,
        preprocessor("CnnToFeedForward", (3, 2, 3), format="NHWC"),
        layer("OutputLayer", 18, 2),
    ),
    "dense steps": (
        normal(2, 5, 6),
        TO_ROWS,
        layer("DenseLayer", 5, 3, "Softmax"),
        layer("BatchNormalization", 3, 3, eps=0.1),
        layer("DropoutLayer"),
        TO_SEQUENCE,
        lstm(),
    ),
    "time first": (
        normal(2, 6, 5),
        TO_ROWS | NWC,
        layer("DenseLayer", 5, 3),
        TO_SEQUENCE | NWC,
        lstm(**NWC),
    ),
    "pooled steps": (
        normal(2, 3, 5),
        lstm(),
        layer("GlobalPoolingLayer", poolingType="AVG"),
        TO_ROWS | {"rnnDataFormat": "NCW"},
        layer("OutputLayer", 4, 2),
    ),
    "Keras's images": (
        normal(2, 2, 3, 4),
        CONVOLUTION,
        imported(
            "TensorFlowCnnToFeedForwardPreProcessor", numChannels=3, inputHeight=2, inputWidth=3
        ),
        layer("OutputLayer", 18, 2),
    ),
    "Keras's shapes": (
        normal(2, 5, 3),
        imported("PermutePreprocessor", "preprocessors", permutationIndices=[2, 1]),
        lstm(),
        imported("KerasFlattenRnnPreprocessor", depth=4, tsLength=5),
        layer("DenseLayer", 20, 6),
        imported("ReshapePreprocessor", targetShape=[3, 2], hasMiniBatchDimension=False),
        lstm(),
        imported("PermutePreprocessor", permutationIndices=[0, 2, 1]),
        layer("DropoutLayer"),
        imported("ReshapePreprocessor", targetShape=[9, 8], hasMiniBatchDimension=True),
        layer("OutputLayer", 8, 2),
    ),
    "one step": (normal(2, 5), layer("DenseLayer", 5, 3), TO_SEQUENCE, lstm()),
    "words": (
        np.array([[[1, 4, 0]], [[2, 2, 3]]], float),
        TO_ROWS,
        layer("EmbeddingLayer", 5, 3),
        TO_SEQUENCE,
        lstm(),
    ),
    "video": (
        normal(2, 24, 5),
        preprocessor("RnnToCnn", (2, 3, 4)),
        CONVOLUTION,
        layer("Upsampling2D", size=[2, 1]),
        preprocessor("CnnToRnn", (3, 4, 3)),
        lstm(nin=36),
    ),
    "composed": (
        normal(2, 24, 5),
        preprocessor(
            "ComposableInput",
            inputPreProcessors=[TO_ROWS, preprocessor("FeedForwardToCnn", (2, 3, 4))],
        ),
        CONVOLUTION,
        preprocessor("CnnToFeedForward", (3, 2, 3)),
        layer("DenseLayer", 18, 3),
        TO_SEQUENCE,
        lstm(),
    ),
}


@pytest.mark.parametrize("case", CHAINS)
def test_preprocessors_keep_the_rows_apart(tmp_path, case):
    x, *parts = CHAINS[case]

    check(tmp_path, chain(*parts), x)


def test_an_output_for_time_steps_has_them_after_the_rows(tmp_path):
    configuration, x = chain(TO_ROWS, layer("OutputLayer", 3, 2)), normal(4, 3, 5)
    reference = Reference()
    (steps,) = reference.run(configuration, x)

    model = Loaded(write_zip(tmp_path / "m.zip", configuration, reference.parameters), tmp_path)

    np.testing.assert_allclose(model.run(x)[0], steps.reshape(5, 4, 2).swapaxes(0, 1), atol=1e-5)
    assert model.info.row_dependence is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vertices(tmp_path, dtype):
    vertices = {
        "p": (layer("DenseLayer", 3, 4), "a"),
        "q": (layer("DenseLayer", 2, 4), "b"),
        "one": (layer("DenseLayer", 2, 1), "b"),
        "steps": (layer("RnnOutputLayer", 2, 4), "s"),
        "merged": (vertex("Merge"), "p", "b", "q"),
        "after": (layer("DenseLayer", 10, 2), "merged"),
        "difference": (vertex("ElementWise", op="Subtract"), "p", "q"),
        **{
            op: (vertex("ElementWise", op=op), "one", "p", "q")
            for op in ("Add", "Average", "Product", "Max")
        },
        "subset": (vertex("Subset", **{"from": 1, "to": 2}), "steps"),
        "scaled": (vertex("Scale", scaleFactor=0.3), "steps"),
        "shifted": (vertex("Shift", shiftFactor=0.3), "p"),
        "unit": (vertex("L2Normalize", eps=1e-8), "steps"),
        "capped": (vertex("L2Normalize", eps=50.0, dimension=[1]), "p"),
        "distance": (vertex("L2", eps=1e-8), "p", "q"),
        "image": (vertex("Reshape", newShape=[-1, 1, 2, 2], reshapeOrder="c"), "p"),
        "corner": (vertex("PoolHelper"), "image"),
        "last": (vertex("LastTimeStep", maskArrayInputName="s"), "steps"),
        "reversed": (vertex("ReverseTimeSeries"), "steps"),
        "repeated": (vertex("DuplicateToTimeSeries", inputName="s"), "p"),
        "context": (vertex("Merge"), "repeated", "reversed"),
        "longer": (vertex("Merge", mergeAxis=2), "steps", "reversed"),
    }
    configuration = graph(["b", "s", "a"], list(vertices)[::-1], **vertices)

    model = check(tmp_path, configuration, normal(3, 2), normal(3, 2, 5), normal(3, 3), dtype=dtype)

    assert model.cut.inputs == ("b", "s", "a")
    assert list(model.cut.outputs) == configuration["networkOutputs"]
    assert model.info.inputs[0].dtype == dtype


def test_a_float64_value_may_be_multiplied_by_its_own_sigmoid(tmp_path):
    configuration = graph(
        ["x"],
        gate=(layer("ActivationLayer", act="Sigmoid"), "x"),
        gated=(vertex("ElementWise", op="Product"), "x", "gate"),
    )

    check(tmp_path, configuration, normal(3, 2), dtype=np.float64)


def test_an_old_graph_has_its_parameters_in_the_order_of_javas_hash_set(tmp_path):
    """Of the input's two readers, number 16 comes before number 1."""
    dense = layer("DenseLayer", 2, 2)
    tail = {f"v{at:02}": (dense, f"v{at - 1:02}") for at in range(2, 16)}
    configuration = graph(["x"], ["v15", "v16"], v16=(dense, "x"), v01=(dense, "x"), **tail)
    reference, x = Reference(), normal(3, 2)
    expected = reference.run(configuration, x)
    del configuration["topologicalOrder"], configuration["topologicalOrderStr"]

    model = Loaded(write_zip(tmp_path / "m.zip", configuration, reference.parameters), tmp_path)

    np.testing.assert_allclose(model.run(x), expected, atol=1e-5)


def test_a_layer_is_an_inner_node_under_its_name_or_its_number(tmp_path):
    names = ["input", "hidden", None, "twice", "twice"]
    configuration = chain(*(layer("DenseLayer", 2, 2, layerName=name) for name in names))
    reference, x = Reference(), normal(3, 2)
    reference.run(configuration, x)
    source = write_zip(tmp_path / "model.zip", configuration, reference.parameters)

    model = Loaded(source, tmp_path, "layer0", "hidden", "layer2", "layer3", "layer4")

    np.testing.assert_allclose(model.run(x), list(reference.values.values()), atol=1e-5)
