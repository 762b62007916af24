"""Each kernel against float64, at the sizes where its blocks and vectors end."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.kernels import ATTENTION, Kernels, attention_inputs, model_of, normal

LINEAR = "product = MatMul(x, w) y = Add(product, b)"
NORM = "sum = Add(x, residual) y = LayerNormalization<epsilon = 0.001>(sum, scale, b)"
LOWEST = np.finfo(np.float32).min


def layer(text, weights, threads=1, **examples):
    """A function of the inputs, which runs `text` beside some attention."""
    model = model_of(ATTENTION + text, attention_inputs() | examples, weights, ["y", "attended"])
    kernels = Kernels(model, threads)
    assert kernels.used.total() == 2
    return lambda **inputs: kernels.run(attention_inputs() | inputs)


def attend(inputs, threads=1):
    kernels = Kernels(model_of(ATTENTION, inputs), threads)
    assert kernels.used == {"Attention": 1}
    return kernels.run(inputs)


def attention_in_float64(query, key, value, mask):
    query, key, value = (each.astype(np.float64).swapaxes(1, 2) for each in (query, key, value))
    scores = query @ key.swapaxes(2, 3) / 3 + mask
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    return (weights / weights.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2)


@pytest.mark.parametrize("depth", [1, 3, 384, 385, 800])
@pytest.mark.parametrize("width", [16, 32, 48, 64, 208])
def test_a_product_is_right_for_any_number_of_rows(depth, width):
    w, b = normal(depth, width) / np.float32(depth**0.5), normal(width)
    linear = layer(LINEAR, {"w": w, "b": b}, x=normal(1, depth))

    for rows in (*range(14), 512, 513, 1100):
        x = normal(rows, depth)
        assert_allclose(linear(x=x), x.astype(np.float64) @ w + b, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2, 3, 8, 17])
def test_a_row_s_answer_depends_neither_on_its_neighbours_nor_on_the_threads(threads):
    weights, x = {"w": normal(400, 208), "b": normal(208)}, normal(600, 400)
    text = "product = MatMul(x, w) linear = Add(product, b) y = Gelu(linear)"
    alone, shared = (layer(text, weights, count, x=x) for count in (1, threads))
    x[1::2] = np.nan

    for rows in (1, 7, 68, 600):
        results = shared(x=x[:rows])

        assert_array_equal(results[::2], [alone(x=row[None])[0] for row in x[:rows:2]])
        assert np.isnan(results[1::2]).all()


def test_gelu_is_as_exact_as_float32_allows():
    x = np.float32([*np.linspace(-8, 8, 100_001), 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan])[
        :, None
    ]
    gelu = layer("product = MatMul(x, w) y = Gelu(product)", {"w": np.ones((1, 16))}, x=x)

    expected = [each * math.erfc(-each / math.sqrt(2)) / 2 for each in x[:, 0].tolist()]
    assert_allclose(gelu(x=x)[:, 0], expected, atol=1.5e-7, rtol=1.2e-7)


@pytest.mark.parametrize(
    ("shape", "other"),
    [
        ((16,), (16,)),
        ((0, 32), (1, 32)),
        ((3, 37, 384), (3, 37, 384)),
        ((3, 5, 48), (5, 48)),
        ((2, 1, 7, 16), (3, 1, 16)),
    ],
)
def test_a_norm_adds_its_residual_as_numpy_would(shape, other):
    x, residual = 30 + normal(*shape), normal(*other, seed=1)
    weights = {"scale": normal(shape[-1], seed=2), "b": normal(shape[-1], seed=3)}

    y = layer(NORM, weights, 2, x=x, residual=residual)(x=x, residual=residual)

    total = (x + residual).astype(np.float64)
    centred = total - total.mean(axis=-1, keepdims=True)
    deviation = np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 0.001)
    assert_allclose(y, centred / deviation * weights["scale"] + weights["b"], atol=2e-5)


@pytest.mark.parametrize("size", [1, 7, 32, 80])
@pytest.mark.parametrize(
    ("queries", "keys"), [(0, 3), (3, 0), (1, 1), (2, 17), (7, 8), (48, 64), (49, 65), (101, 515)]
)
def test_attention_is_right_for_any_lengths(queries, keys, size):
    inputs = attention_inputs(queries=queries, keys=keys, size=size)

    assert_allclose(attend(inputs, 2), attention_in_float64(**inputs), atol=1e-5)


@pytest.mark.parametrize(
    "shapes",
    [
        {"mask": (2, 3, 5, 5)},
        {"mask": (1, 3, 5, 1)},
        {"mask": (5, 5)},
        {"mask": ()},
        {"key": (2, 5, 1, 4), "value": (2, 5, 1, 9)},
        {"query": (1, 5, 3, 4)},
        {"query": (2, 1, 1, 4), "mask": (2, 3, 6, 5)},
    ],
)
def test_attention_broadcasts_as_the_standard_operators_do(shapes):
    inputs = attention_inputs() | {name: normal(*shape) for name, shape in shapes.items()}

    assert_allclose(attend(inputs), attention_in_float64(**inputs), atol=1e-5)


@pytest.mark.parametrize("masked", [-10_000, LOWEST, -np.inf])
def test_a_masked_token_has_no_effect_at_all(masked):
    short = attention_inputs(queries=9, keys=9)
    padding = attention_inputs(keys=70) | {"mask": np.full((2, 1, 1, 70), masked, np.float32)}
    padding["value"] *= 1e30
    axes = {"key": 1, "value": 1, "mask": 3}
    padded = {name: np.concatenate([short[name], padding[name]], axes[name]) for name in axes}

    assert_array_equal(attend(short | padded), attend(short))


def test_a_row_with_every_token_masked_gets_their_mean_and_a_nan_stays_in_its_head():
    inputs = attention_inputs()
    inputs["mask"][0] = LOWEST
    inputs["key"][1, 2, 1, 0] = np.nan

    result = attend(inputs)

    assert_allclose(result[0, 0], inputs["value"][0].mean(axis=0), atol=1e-6)
    assert np.isnan(result[1, :, 1]).all()
    assert np.isnan(result).sum() == result[1, :, 1].size


@pytest.mark.parametrize(
    "shapes",
    [
        {"key": (2, 6, 3, 4)},
        {"value": (2, 1, 3, 4)},
        {"value": (2, 5, 2, 4)},
        {"query": (3, 5, 3, 4)},
        {"query": (2, 5, 3, 8)},
        {"mask": (2, 1, 4, 5)},
        {"x": (2, 15)},
        {"residual": (3, 16)},
    ],
)
def test_inputs_that_do_not_fit_each_other_are_refused(shapes):
    inputs = attention_inputs() | {"x": normal(2, 16), "residual": normal(2, 16)}
    weights = {"w": normal(16, 16), "scale": normal(16), "b": normal(16)}
    text = f"{ATTENTION} product = MatMul(x, w) {NORM.replace('(x', '(product')}"
    model = model_of(text, inputs, weights, ["y", "attended"])
    for value in model.graph.input:
        if value.name in shapes and value.name != "residual":
            value.type.tensor_type.shape.dim[-1].Clear()

    with pytest.raises(Exception, match="do not fit each other"):
        Kernels(model).run(inputs | {name: normal(*s) for name, s in shapes.items()})


def test_attention_that_would_run_for_minutes_is_refused():
    with pytest.raises(Exception, match="too many tokens for attention"):
        attend(attention_inputs(rows=1, queries=100_000, keys=100_000, heads=2, size=1))
