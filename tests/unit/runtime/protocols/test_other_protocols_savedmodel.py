import io
import shutil

import numpy as np
import pytest

from tests.support import savedmodels
from tests.support.documents import try_openapi, try_swagger
from tests.support.in_process import serve_in_process

tf = savedmodels.tf


@pytest.fixture(scope="module")
def half_plus_two(tmp_path_factory):
    return serve_in_process(savedmodels.half_plus_two(tmp_path_factory.mktemp("model")))


def test_each_positional_form_runs_the_default_signature(half_plus_two):
    def post(**body):
        return half_plus_two.post("/v1/serving", **body)

    assert post(json={"inputs": [[[2]]]}).json() == {"outputs": [[[3]]]}
    samples = {"samples": [[{"data": [2], "shape": [1]}]]}
    assert post(json=samples).json() == {"samples": [[{"data": [3], "shape": [1]}]]}
    np.save(body := io.BytesIO(), np.array([[2], [4]], ">f4"))
    assert np.load(io.BytesIO(post(content=body.getvalue()).content)).tolist() == [[3], [4]]


def test_a_float32_overflows_only_on_tensorflow_servings_routes(half_plus_two):
    assert half_plus_two.answer("predict", instances=[[1e39]]) == [[float("inf")]]
    assert half_plus_two.post("/v1/serving", json={"inputs": [[[1e39]]]}).status_code == 400


def test_an_instance_is_one_row_of_the_declared_shape(half_plus_two):
    path = "/serving_default/predict/"
    reply = half_plus_two.post(path, json={"instances": [2, [4], {"x": [6]}]})
    assert reply.json() == {"predictions": [{"y": [3]}, {"y": [4]}, {"y": [5]}]}
    assert half_plus_two.post(path, json={"instances": [[1, 2]]}).status_code == 400


def test_instances_change_a_models_state_in_order(tmp_path):
    client = serve_in_process(savedmodels.counter(tmp_path))

    def outputs(signature, *instances):
        reply = client.post(f"/{signature}/predict/", json={"instances": instances})
        return [each["output"] for each in reply.json()["predictions"]]

    assert outputs("incr_counter_by", 1, {"delta": 10}, 100) == [1, 11, 111]
    assert client.get("/v1/models/m/outputs").json()["hasState"]
    assert client.post("/incr_counter_by/predict/", json={"instances": [1, "a"]}).status_code == 400
    assert client.get("/openapi.json").status_code == 200
    assert outputs("incr_counter", {}, {}) == [112, 113]
    assert len(try_swagger(client)) == 4
    assert "/v1/serving" not in try_openapi(client)


def test_examples_hold_the_features_that_the_graph_parses(half_plus_two):
    posted = try_openapi(half_plus_two)
    regress = {"signature_name": "regress_x_to_y", "examples": [{"x": 0.5}]}
    assert posted["/v1/models/m:regress"] == [regress]
    assert len(posted["/v1/models/m:classify"]) == 2
    assert len(try_swagger(half_plus_two)) == 4


def test_features_of_every_kind_are_found_in_an_old_export(tmp_path):
    def build():
        serialised = savedmodels.v1.placeholder(tf.string, [None])
        features = {
            "size": tf.io.FixedLenFeature([2, 2], tf.float32),
            "count": tf.io.FixedLenFeature([], tf.int64),
            "words": tf.io.VarLenFeature(tf.string),
        }
        total = tf.reduce_sum(tf.io.parse_example(serialised, features)["size"], [1, 2])
        return {"serving_default": ({"inputs": serialised}, {"outputs": total})}

    client = serve_in_process(savedmodels.export_v1(tmp_path, build))
    example = {"size": [0.5] * 4, "count": 1, "words": "ABC"}
    assert try_openapi(client)["/v1/models/m:regress"] == [{"examples": [example]}]


@pytest.mark.parametrize("batched", [True, False])
def test_the_parsers_of_tensorflow_1_are_read_too(tmp_path, batched):
    def build():
        given = savedmodels.v1.placeholder(tf.string, [None])
        shared = {
            "sparse_keys": ["words"],
            "sparse_types": [tf.string],
            "dense_keys": ["size"],
            "dense_defaults": [tf.constant([], tf.float32)],
            "dense_shapes": [[2]],
        }
        if batched:
            parsed = tf.raw_ops.ParseExample(serialized=given, names=[], **shared)
        else:
            parsed = tf.raw_ops.ParseSingleExample(serialized=given[0], num_sparse=1, **shared)
        scores = tf.reshape(parsed.dense_values[0], [-1, 2])
        return {"serving_default": ({"inputs": given}, {"scores": scores})}

    client = serve_in_process(savedmodels.export_v1(tmp_path, build))
    example = {"size": [0.5] * 2, "words": "ABC"}
    assert try_openapi(client)["/v1/models/m:classify"] == [{"examples": [example]}]


@pytest.mark.parametrize("build", [savedmodels.half_plus_two_v1, savedmodels.vocabulary])
def test_the_examples_of_other_exports_work(tmp_path, build):
    client = serve_in_process(build(tmp_path / "model"))
    assert "/v2/models/m/infer" in try_openapi(client)
    assert "/serving_default/predict/" in try_swagger(client)


def test_an_input_of_unknown_rank_is_a_scalar_where_the_output_is(tmp_path):
    def build():
        delta = savedmodels.v1.placeholder(tf.float32)
        total = savedmodels.v1.Variable(0.0, use_resource=False)
        return {"add": ({"delta": delta}, {"total": savedmodels.v1.assign_add(total, delta)})}

    client = serve_in_process(savedmodels.export_v1(tmp_path, build))
    assert try_swagger(client) == {"/add/predict/": [{"instances": [{"delta": 0.5}]}]}


def test_a_model_whose_files_are_gone_is_still_described(tmp_path):
    client = serve_in_process(savedmodels.half_plus_two_v1(tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    regress = {"signature_name": "regress_x_to_y", "examples": [{"x": 0.5}]}
    assert try_openapi(client)["/v1/models/m:regress"] == [regress]


def test_a_signature_that_parses_no_examples_names_no_features(tmp_path):
    def lengths(inputs):
        return {"outputs": tf.cast(tf.strings.length(inputs), tf.float32)}

    folder = savedmodels.function_of(tmp_path, lengths, inputs=tf.TensorSpec([None], tf.string))
    client = serve_in_process(folder)
    operation = client.get("/openapi.json").json()["paths"]["/v1/models/m:regress"]["post"]
    assert "does not say which features" in operation["description"]
