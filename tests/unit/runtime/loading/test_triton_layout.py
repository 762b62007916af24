import asyncio
import logging

import numpy as np
import pytest

from modelet.errors import InvalidSpec
from tests.support.in_process import manage, serve_in_process, sources_at
from tests.support.models import HALF_PLUS_TWO, TEMPERED, identity, write_model

TUNED = """
# As Model Analyzer leaves a file.
name: "m"
backend: "onnxruntime"
max_batch_size: 2
instance_group [ { count: 2 kind: KIND_GPU gpus: [ 0, 1 ] rate_limiter { priority: 1 } } ]
dynamic_batching {
  preferred_batch_size: [ 1, 2 ]
  max_queue_delay_microseconds: 100
  default_queue_policy { timeout_action: DELAY }
}
optimization { execution_accelerators { gpu_execution_accelerator: [ {
  name: "tensorrt" parameters { key: "precision_mode" value: "FP16" }
} ] } }
model_warmup [ { name: "zeros" batch_size: 1 inputs {
  key: "x" value: { data_type: TYPE_FP32 dims: [ 1 ] zero_data: true }
} } ]
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
response_cache { enable: true }
"""


@pytest.fixture
def folder(tmp_path):
    def write(config, graph=HALF_PLUS_TWO, versions=(1,)):
        for version in versions:
            write_model(tmp_path / "m" / str(version), graph)
        (tmp_path / "m/config.pbtxt").write_text(config)
        return tmp_path / "m"

    return write


def entry(side, name, dims, more=""):
    return f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: {dims} {more} }}\n'


def infer(client, outputs=(), **tensors):
    inputs = [
        {"name": name, "datatype": "FP32", "shape": np.shape(data), "data": data}
        for name, data in tensors.items()
    ]
    return client.post("/v2/models/m/infer", json={"inputs": inputs, "outputs": outputs}).json()


def shapes(reply):
    assert "outputs" in reply, reply
    return {output["name"]: output["shape"] for output in reply["outputs"]}


def test_tuning_keys_parse_and_are_listed_in_one_line(folder, caplog):
    with caplog.at_level(logging.INFO):
        sources_at(folder(TUNED).parent)
    (line,) = caplog.messages
    assert (
        "dynamic_batching, instance_group, model_warmup, optimization, "
        "parameters.intra_op_thread_count, response_cache."
    ) in line


@pytest.mark.parametrize(
    ("policy", "versions", "loaded"),
    [
        ("", None, [3]),
        ("version_policy { latest { num_versions: 2 } }", None, [2, 3]),
        ("version_policy { all { } }", None, [1, 2, 3]),
        ("version_policy { specific { versions: [1, 3] } }", None, [1, 3]),
        ("version_policy { all { } }", {"specific": [2]}, [2]),
        ("version_policy { specific { versions: 1 } }", {"labels": {"next": 2}}, [1, 2]),
    ],
)
def test_the_version_policy_applies_unless_the_spec_has_one(folder, policy, versions, loaded):
    catalog = manage(folder(policy, versions=(1, 2, 3)), versions=versions).catalog
    assert sorted(catalog.entry("m").loaded) == loaded


@pytest.mark.parametrize(
    ("config", "file", "chosen"),
    [
        ('default_model_filename: "other.onnx"', None, "other.onnx"),
        ('default_model_filename: "other.onnx"', "model.onnx", "model.onnx"),
        ('backend: "onnxruntime"', None, "model.onnx"),
    ],
)
def test_the_file_name_applies_unless_the_spec_has_one(folder, config, file, chosen):
    root = folder(config)
    write_model(root / "1", HALF_PLUS_TWO, "other.onnx")
    assert manage(root, file=file).catalog.first.files.model.name == chosen


def test_the_name_applies_to_one_model_and_must_match_among_several(folder):
    root = folder('name: "theirs"')
    assert [source.name for source in sources_at(root)] == ["theirs"]
    assert [source.name for source in sources_at(root, name="ours")] == ["ours"]
    with pytest.raises(InvalidSpec, match=r"m/config\.pbtxt: name is 'theirs'"):
        sources_at(root.parent)


def test_the_batch_size_limits_a_request_unless_the_spec_raises_it(folder):
    root, x = folder("max_batch_size: 2"), [[1], [2], [3]]
    assert "at most 2" in infer(serve_in_process(root), x=x)["error"]
    client = serve_in_process(root, inference={"maxBatchSize": 3})
    assert shapes(infer(client, x=x)) == {"y": [3, 1]}


def test_only_the_listed_outputs_are_served_unless_the_spec_names_others(folder):
    root, given = folder(entry("output", "total", [-1, 1]), TEMPERED), {"x": [[1, 2]], "t": [[1]]}
    assert shapes(infer(serve_in_process(root), **given)) == {"total": [1, 1]}
    client = serve_in_process(root, orderedOutputNodes=["hidden"])
    assert shapes(infer(client, **given)) == {"hidden": [1, 2]}


def test_dims_bind_callers_where_the_model_takes_any_size(folder):
    client = serve_in_process(folder(entry("input", "x", [2]), identity("float")))
    assert shapes(infer(client, x=[1, 2])) == {"y": [2]}
    assert "shape [2], but got shape [3]" in infer(client, x=[1, 2, 3])["error"]


def test_reshapes_carry_variable_sizes_and_leave_rows_merged(folder):
    config = (
        "max_batch_size: 8\n"
        + entry("input", "x", [-1, 4], "reshape { shape: [2, -1, 2] }")
        + entry("output", "y", [4, -1], "reshape { shape: [2, -1, 2] }")
    )
    client = serve_in_process(folder(config, identity("float", "[N, 2, M, 2]")))
    reply = infer(client, x=np.arange(12).reshape(1, 3, 4).tolist())
    assert (shapes(reply), reply["outputs"][0]["data"]) == ({"y": [1, 4, 3]}, list(range(12)))
    batcher = client.manager.catalog.first.positional.batcher
    assert batcher.why_not_merged is None

    batcher.seconds_per_value = 0  # So that large requests run apart.
    large = [[np.full((1, 2**13, 4), n, np.float32)] for n in range(2)]
    answers = asyncio.run(batcher.run(large, [1, 1], 0))
    assert [(y.shape, y.mean()) for (y,) in answers] == [((1, 4, 2**13), n) for n in range(2)]


def test_a_reshape_of_the_first_dimension_turns_merging_off(folder):
    config = entry("input", "x", [-1, 2], "reshape { shape: [2, -1] }")
    batcher = manage(folder(config, identity("float", "[N, M]"))).catalog.first.positional.batcher
    assert "reshapes the first dimension" in batcher.why_not_merged


@pytest.mark.parametrize(
    ("config", "declared", "x", "shape"),
    [
        ("max_batch_size: 4", "[N]", [[1], [2]], [2, 1]),
        (entry("input", "x", [1]) + entry("output", "y", [1]), "", [7], [1]),
    ],
)
def test_scalars_have_a_dimension_as_in_triton(folder, config, declared, x, shape):
    client = serve_in_process(folder(config, identity("float", declared)))
    assert shapes(infer(client, x=x)) == {"y": shape}


LABELLED = 'label_filename: "labels.txt"'
BEST = [{"name": "y", "parameters": {"classification": 2}}]


@pytest.mark.parametrize("content", ["\ufeffa\r\nb\r\né\r\n", "a \nb\t\né\n\n"])
def test_labels_are_read_as_people_save_them_and_a_model_that_does_not_batch_has_no_rows(
    folder, content
):
    config = entry("input", "x", [-1, 3]) + entry("output", "y", [-1, 3], LABELLED)
    root = folder(config, identity("float", "[N, 3]"))
    (root / "labels.txt").write_bytes(content.encode())
    client = serve_in_process(root)
    (y,) = infer(client, BEST, x=[[4, 2, 3]])["outputs"]
    assert (y["shape"], y["data"]) == ([2], ["4.000000:0:a", "3.000000:2:é"])
    (y,) = infer(client, BEST, x=[[0, 4, 0], [3, 0, 0]])["outputs"]
    assert y["data"] == ["4.000000:1:b", "3.000000:3"]


@pytest.mark.parametrize("dims", ["", "data_type: TYPE_FP32 dims: [-1, 3]"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"name\na\nb\nc\n", "'labels.txt' has 4 labels, but the output 'y' has shape [any, 3]"),
        (b"a\n\nc\n", "line 2 of 'labels.txt' is empty"),
        ("a\nb\nc".encode("utf-16-le"), "Save the file as UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    ],
)
def test_an_ambiguous_label_file_stops_the_start(folder, dims, content, words):
    root = folder(f'output {{ name: "y" {dims} {LABELLED} }}', identity("float", "[N, 3]"))
    (root / "labels.txt").write_bytes(content)
    with pytest.raises(InvalidSpec) as raised:
        manage(root)
    assert "m/config.pbtxt: " in str(raised.value) and words in str(raised.value)
    assert "or remove label_filename" in str(raised.value)


@pytest.mark.parametrize(("size", "count"), [(100, 80), (3, 2), (3, 5), (1, 2)])
def test_labels_of_another_count_refuse_only_classification(folder, size, count):
    config = "max_batch_size: 4\n" + entry("output", "y", [size], LABELLED)
    root = folder(config, identity("float", f"[N, {size}]"))
    (root / "labels.txt").write_text("label\n" * count)
    client = serve_in_process(root)
    assert infer(client, x=[[1] * size])["outputs"][0]["data"] == [1] * size
    refusal = infer(client, BEST, x=[[1] * size])["error"]
    assert f"has {count} labels" in refusal and "or remove label_filename" in refusal


def test_labels_of_an_output_of_any_size_are_counted_for_each_reply(folder):
    config = "max_batch_size: 4\n" + entry("output", "y", [-1], LABELLED)
    root = folder(config, identity("float", "[N, M]"))
    (root / "labels.txt").write_text("a\nb\nc")
    client = serve_in_process(root)
    assert infer(client, BEST, x=[[1, 2, 3]])["outputs"][0]["data"][0] == "3.000000:2:c"
    assert "'labels.txt' has 3 labels" in infer(client, BEST, x=[[1, 2]])["error"]


def test_an_entry_may_leave_its_type_and_dims_to_the_model(folder):
    root = folder('max_batch_size: 4 output { name: "y" label_filename: "labels.txt" }')
    (root / "labels.txt").write_text("only")
    wanted = [{"name": "y", "parameters": {"classification": 1}}]
    assert infer(serve_in_process(root), wanted, x=[[2]])["outputs"][0]["data"] == [
        "3.000000:0:only"
    ]


def test_an_optional_input_is_served_once_it_has_a_default(folder):
    config = entry("input", "x", [-1, 2]) + entry("input", "t", [-1, 1], "optional: true")
    root = folder(config, TEMPERED)
    with pytest.raises(InvalidSpec, match="'t' is optional"):
        manage(root)
    declared = {"name": "serving_default", "inputs": [{"name": "x"}, {"name": "t", "default": 2}]}
    reply = infer(serve_in_process(root, signatures=[declared]), x=[[2, 4]])
    assert reply["outputs"][0]["data"] == [1, 2]


@pytest.mark.parametrize(
    ("own", "stored", "batch", "dims", "k"),
    [
        ("[1]", "[1]", "", [-1, 1], [10]),
        ("", "", "", [-1, 1], [10]),
        ("[N, 1]", "[1, 1]", "max_batch_size: 4\n", [1], [[10], [10]]),
    ],
)
def test_an_optional_input_takes_its_initializer_as_the_default(
    folder, own, stored, batch, dims, k
):
    graph = f"""(float[N, 1] x, float{own} k) => (float[N, 1] y) <float{stored} k = {{2}}> {{
        y = Mul(x, k)
    }}"""
    config = batch + entry("input", "x", dims) + entry("input", "k", [1], "optional: true")
    client = serve_in_process(folder(config, graph))
    assert infer(client, x=[[1], [2]])["outputs"][0]["data"] == [2, 4]
    assert infer(client, x=[[1], [2]], k=k)["outputs"][0]["data"] == [10, 20]
    served = client.get("/v2/models/m/config").json()["input"]
    assert [(each["dims"], each["optional"]) for each in served] == [(dims, False), ([1], True)]


@pytest.mark.parametrize(
    "config",
    [
        'backend: "onnxruntime"',
        entry("input", "x", [3]),
        entry("output", "y", [3]),
        entry("output", "y", [-1, 3]),
        'output { name: "y" }',
    ],
)
def test_a_partial_configuration_ranks_each_row_by_itself(folder, config):
    client = serve_in_process(folder(config, identity("float", "[N, 3]")))
    wanted = [{"name": "y", "parameters": {"classification": 1}}]
    (y,) = infer(client, wanted, x=[[1, 2, 3], [9, 5, 6]])["outputs"]
    assert (y["shape"], y["data"]) == ([2, 1], ["3.000000:2", "9.000000:0"])


@pytest.mark.parametrize(
    ("config", "reduced", "limit", "shape"),
    [
        ("", "[N]", 64, [2, 1]),
        ("", "[2]", 0, [2]),
        (entry("input", "x", [-1, 3]) + entry("output", "y", [-1]), "[N]", 0, [2]),
    ],
)
def test_only_a_partial_configuration_with_rows_throughout_batches(
    folder, config, reduced, limit, shape
):
    graph = f"""(float[N, 3] x) => (float{reduced} y) <int64[1] columns = {{1}}> {{
        y = ReduceSum <keepdims = 0> (x, columns)
    }}"""
    client = serve_in_process(folder(config, graph))
    assert client.get("/v2/models/m/config").json()["max_batch_size"] == limit
    assert shapes(infer(client, x=[[1, 2, 3], [4, 5, 6]])) == {"y": shape}


# Both declare one value a row, and give a column. Only a run shows that of the second.
MISDECLARED = """(float[N, 2] x) => (float[N] y) {
    y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 10.0], intercepts = [0.0]>(x)
}"""
HIDDEN = MISDECLARED.replace("y = ", "z = ").replace("(x)", "(x) y = Relu(z)")
BATCHES = "max_batch_size: 4\n"


@pytest.mark.parametrize(
    ("graph", "config"),
    [
        (MISDECLARED, ""),
        (MISDECLARED, BATCHES + entry("output", "y", [1])),
        (MISDECLARED, BATCHES + entry("output", "y", [1], "reshape { shape: [] }")),
        (MISDECLARED, entry("output", "y", [-1])),
        (MISDECLARED, entry("input", "x", [-1, 2]) + entry("output", "y", [-1, 1])),
        (HIDDEN, ""),
        (HIDDEN, BATCHES + entry("output", "y", [1], "reshape { shape: [] }")),
    ],
    ids=range(7),
)
def test_a_column_that_is_declared_as_a_vector_is_served(folder, graph, config):
    (y,) = infer(serve_in_process(folder(config, graph)), x=[[1, 2], [3, 4]])["outputs"]
    assert (y["shape"], y["data"]) == ([2, 1], [21, 43])


def test_a_changed_configuration_loads_the_version_again(folder):
    manager = manage(folder(""))
    loaded = manager.catalog.first
    manager.apply(sources_at(folder("version_policy { all { } }")))
    assert manager.catalog.first is loaded
    manager.apply(sources_at(folder(entry("input", "x", [5, 1]))))
    assert manager.catalog.first.positional.inputs[0].spec.shape == (5, 1)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("max_batch: 4", 'no field named "max_batch"'),
        ("max_batch_size: -1", "max_batch_size"),
        ("sequence_batching { oldest { max_candidate_sequences: 4 } }", "'sequence_batching'"),
        ('platform: "ensemble" ensemble_scheduling { step { } }', "its inputs and outputs"),
        ("model_transaction_policy { decoupled: true }", "decoupled"),
        ('model_operations { op_library_filename: "a.so" }', "'model_operations'"),
        ('model_repository_agents { agents { name: "checksum" } }', "'model_repository_agents'"),
        ('cc_model_filenames { key: "7.5" value: "a" }', "'cc_model_filenames'"),
        ("batch_input { kind: BATCH_ITEM_SHAPE }", "'batch_input'"),
        ('parameters { key: "TF_GRAPH_TAG" value { string_value: "train" } }', "TF_GRAPH_TAG"),
        ('parameters { key: "TF_SIGNATURE_DEF" value { string_value: "s" } }', "TF_SIGNATURE_DEF"),
        ('backend: "python"', "backend is 'python'"),
        ('platform: "tensorflow_savedmodel"', "for SavedModel, but the model is ONNX"),
        ("version_policy { latest { } }", "version_policy"),
        ('default_model_filename: "../2/model.onnx"', "default_model_filename"),
        (entry("input", "x", [-1, 1], "allow_ragged_batch: true"), "allow_ragged_batch on x"),
        (entry("input", "z", [-1, 1]), "no node 'z'"),
        (entry("input", "x", [-1, 1]) * 2, "a name of its own"),
        (entry("input", "x", [-1, 2]), "input 'x' has shape [any, 2]"),
        (entry("input", "x", [-1, 1]).replace("FP32", "FP16"), "data_type TYPE_FP16"),
        (entry("input", "x", [4], "reshape { shape: [3, 1] }"), "reshape [3, 1]"),
        ("max_batch_size: 4\n" + entry("input", "x", [-1, 1]), "max_batch_size and dims"),
        (entry("output", "y", [-1, 1], 'label_filename: "none.txt"'), "cannot read 'none.txt'"),
        (entry("output", "y", [-1, 1], 'label_filename: "../a.txt"'), "label_filename"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_honoured_is_refused_by_name(folder, config, words):
    with pytest.raises(InvalidSpec) as raised:
        manage(folder(config))
    assert "m/config.pbtxt: " in str(raised.value) and words in str(raised.value)
