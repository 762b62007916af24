"""normalizer.bin is applied or ignored as the user says, and never by default."""

import numpy as np
import onnx
import pytest

from tests.support.deeplearning4j import (
    Loaded,
    chain,
    graph,
    layer,
    normalizer_bytes,
    refusal,
    vertex,
    write_deeplearning4j,
    write_zip,
)

STANDARD = normalizer_bytes("STANDARDIZE", False, [1, 2], [2, 4])
UNCHANGED = chain(layer("LossLayer", act="Identity"))


def with_normalizer(folder, content, configuration=UNCHANGED, name="normalizer.bin"):
    return write_zip(folder / "model.zip", configuration, entries={name: content})


def test_a_zip_with_a_normalizer_loads_only_once_the_user_has_chosen(tmp_path):
    source = write_deeplearning4j(tmp_path / "model.zip", answer=3, normalizer=True)

    assert "Set normalizer to Apply if that code called transform" in refusal(source)
    assert Loaded(source, tmp_path, normalizer="Ignore").run([[5]])[0].item() == 15
    assert Loaded(source, tmp_path, normalizer="Apply").run([[5]])[0].item() == 6


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (("STANDARDIZE", False, [1, 2], [2, 0]), [1, 4e5]),
        (("MIN_MAX", False, -1.0, 3.0, [1, 2], [9, 2]), [0, 16e5 - 1]),
        (("IMAGE_MIN_MAX", -1.0, 3.0, 12.0), [0, 1]),
    ],
)
def test_each_kind_scales_as_the_library_does(tmp_path, fields, expected):
    source = with_normalizer(tmp_path, normalizer_bytes(*fields))

    (answer,) = Loaded(source, tmp_path, normalizer="Apply").run([[3, 6]])

    np.testing.assert_allclose(answer, [expected], rtol=1e-6)


@pytest.mark.parametrize(("kind", "shape"), [("Rnn", (3, 2, 2)), ("Cnn", (3, 2, 2, 2))])
def test_statistics_lie_along_the_second_axis(tmp_path, kind, shape):
    source = with_normalizer(tmp_path, STANDARD, chain(layer(f"{kind}LossLayer", act="Identity")))
    model = Loaded(source, tmp_path, normalizer="Apply")

    (answer,) = model.run(np.full(shape, 4))

    assert (answer[:, 0] == 1.5).all()
    assert (answer[:, 1] == 0.5).all()
    assert model.info.row_dependence is None


@pytest.mark.parametrize(
    ("fields", "own", "reverted"),
    [
        (("STANDARDIZE", True, [1], [2], [100], [10]), 2, 120),
        (("MIN_MAX", True, -1.0, 1.0, [1], [6], [100], [200]), 0.6, 180),
    ],
)
def test_labels_that_were_fitted_are_reverted_and_a_note_says_so(tmp_path, fields, own, reverted):
    source = with_normalizer(tmp_path, normalizer_bytes(*fields))
    model = Loaded(source, tmp_path, "layer0/normalized", "layer0", normalizer="Apply")

    np.testing.assert_allclose(np.ravel(model.run([[5]])), [own, reverted], rtol=1e-6)
    assert "as after revertLabels" in onnx.load(model.file).graph.doc_string


@pytest.mark.parametrize(
    "fields",
    [
        ("MULTI_STANDARDIZE", True, 2, 1, [1], [2], [3], [4], [100], [10]),
        ("MULTI_MIN_MAX", True, 2, 1, 0.0, 1.0, [1], [3], [3], [7], [100], [110]),
    ],
)
def test_a_graph_has_statistics_for_each_input(tmp_path, fields):
    both = graph(["b", "a"], out=(vertex("ElementWise", op="Subtract"), "b", "a"))
    source = with_normalizer(tmp_path, normalizer_bytes(*fields), both)

    assert Loaded(source, tmp_path, normalizer="Apply").run([[7]], [[7]])[0].item() == 120


@pytest.mark.parametrize("name", ["preprocessor.bin", "normalizer.bin"])
def test_java_serialisation_is_never_read(tmp_path, name):
    source = with_normalizer(tmp_path, b"\xac\xed\x00\x05", name=name)

    for choice in (None, "Apply"):
        assert f"{name} is Java serialisation" in refusal(source, normalizer=choice)
    assert Loaded(source, tmp_path, normalizer="Ignore").run([[5]])[0].item() == 5


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (None, "the zip has no normalizer.bin"),
        (STANDARD[:-1], "normalizer.bin is cut off"),
        (STANDARD + b"x", "1 bytes too many"),
        (STANDARD.replace(b"NORMAL", b"FORMAL"), "does not start as a normalizer does"),
        (normalizer_bytes("MULTI_HYBRID"), "the type 'MULTI_HYBRID'"),
        (normalizer_bytes("MULTI_STANDARDIZE", False, 2, -1), "another number of inputs"),
        (normalizer_bytes("STANDARDIZE", False, [1, 2], [1]), "statistics of different sizes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_normalizer_that_cannot_be_applied_is_refused(tmp_path, content, why):
    assert why in refusal(with_normalizer(tmp_path, content), normalizer="Apply")
