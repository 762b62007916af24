"""Triton's `ensemble_scheduling`."""

import pytest

from modelet.errors import InvalidSpec, StartupError
from modelet.gate.pin import pin_of
from tests.support.in_process import serve_in_process, sources_at
from tests.support.models import identity, write_model

SWAP = """(float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {0, 1, 1, 0}> { y = MatMul(x, w) }"""
DOUBLE = "(float[N, 2] x) => (float[N, 2] y) { y = Add(x, x) }"


def step(model, reads, writes, more="model_version: -1"):
    return f"""step {{ model_name: "{model}" {more}
        input_map {{ key: "x" value: "{reads}" }} output_map {{ key: "y" value: "{writes}" }} }}"""


def ensemble(*steps, dims="[2]", output="", top='platform: "ensemble"'):
    return f"""{top} max_batch_size: 2
        input {{ name: "x" data_type: TYPE_FP32 dims: {dims} }}
        output {{ name: "y" data_type: TYPE_FP32 dims: [2] {output} }}
        ensemble_scheduling {{ {" ".join(steps)} }}"""


@pytest.fixture
def repository(tmp_path):
    """Its ensembles have no version folder, as when a bucket or git has dropped the empty one."""

    def write(**ensembles):
        write_model(tmp_path / "swap/1", SWAP)
        write_model(tmp_path / "double/1", identity("float", "[N, 2]"))
        write_model(tmp_path / "double/2", DOUBLE)
        (tmp_path / "double/config.pbtxt").write_text("version_policy { all { } }")
        for name, config in ensembles.items():
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "config.pbtxt").write_text(config)
        return tmp_path

    return write


def infer(client, name, rows, **more):
    tensor = {"name": "x", "datatype": "FP32", "shape": [len(rows), 2], "data": rows}
    return client.post(f"/v2/models/{name}/infer", json={"inputs": [tensor], **more}).json()


def test_an_ensemble_is_served_with_its_own_configuration(repository):
    twice = step("double", "b.1", "y"), step("swap", "x", "a"), step("double", "a", "b.1")
    root = repository(
        both=ensemble(*twice, output='label_filename: "labels.txt"'),
        all=ensemble(step("both", "x", "a"), step("double", "a", "y", "model_version: 1")),
    )
    (root / "both/labels.txt").write_text("left\nright\n")
    (root / "both/3").mkdir()
    client = serve_in_process(root)
    ranked = [{"name": "y", "parameters": {"classification": 1}}]

    assert infer(client, "both", [[1, 2]])["outputs"][0]["data"] == [8, 4]
    assert infer(client, "both", [[1, 2]])["model_version"] == "3"
    assert infer(client, "all", [[1, 2]])["outputs"][0]["data"] == [8, 4]
    assert infer(client, "both", [[1, 2]], outputs=ranked)["outputs"][0]["data"] == [
        "8.000000:0:left"
    ]
    assert "at most 2" in infer(client, "both", [[1, 2]] * 3)["error"]
    config = client.get("/v2/models/both/config").json()
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (2, [2])
    assert client.manager.catalog.first.name == "double"


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (ensemble(step("swap", "x", "y"), top=""), "needs the platform 'ensemble'"),
        (ensemble(step("swap", "z", "y")), "step 'swap' reads the tensor 'z'"),
        (ensemble(step("swap", "x", "z")), "an output reads the tensor 'y'"),
        (ensemble(step("swap", "x", "y"), step("double", "x", "y")), "both swap.y and double.y"),
        (
            ensemble(step("swap", "x", "y"), step("double", "x", "z")),
            "nothing reads the tensor 'z'",
        ),
        (
            ensemble(step("swap", "x", "y"), step("swap", "a", "b"), step("double", "b", "a")),
            "feed each other",
        ),
        (ensemble(step("e", "x", "y")), "'e' -> 'e' feed each other"),
        (ensemble(step("absent", "x", "y")), "names the model 'absent'"),
        (ensemble(step("swap", "x", "y", "")), "model_version: -1 means"),
        (ensemble(step("swap", "x", "y", 'model_namespace: "n"')), "model_namespace"),
        (
            ensemble(step("swap", "x", "y"), dims="[3]"),
            "input 'x' has shape [any, 3], but the model's is float32 of shape [any, 2]. That is "
            "step 'swap'",
        ),
    ],
)
def test_what_would_not_run_as_in_triton_is_refused(repository, config, words):
    with pytest.raises(StartupError) as refusal:
        serve_in_process(repository(e=config))

    assert words in str(refusal.value)


def test_an_ensemble_may_reshape_its_input_and_leave_one_optional(repository):
    config = """platform: "ensemble"
        input { name: "x" data_type: TYPE_FP32 dims: [1, 2] reshape { shape: [2] } }
        input { name: "by" data_type: TYPE_FP32 dims: [1] optional: true }
        output { name: "y" data_type: TYPE_FP32 dims: [2] }
        ensemble_scheduling { step { model_name: "times" model_version: -1
            input_map [ { key: "x" value: "x" }, { key: "k" value: "by" } ]
            output_map { key: "y" value: "y" } } }"""
    root = repository(e=config)
    times = "(float[2] x, float[1] k) => (float[2] y) <float[1] k = {3}> { y = Mul(x, k) }"
    write_model(root / "times/1", times)
    client = serve_in_process(root)

    def outputs(**inputs):
        return client.post("/v1/models/e:predict", json={"inputs": inputs}).json()["outputs"]

    assert (outputs(x=[[1, 2]]), outputs(x=[[1, 2]], by=[5])) == ([3, 6], [5, 10])


def test_settings_for_a_models_files_are_refused(repository):
    root = repository(e=ensemble(step("swap", "x", "y")))

    with pytest.raises(InvalidSpec, match="remove 'orderedInputNodes'"):
        sources_at(root / "e", orderedInputNodes=["x"])


def test_a_revision_pins_an_ensembles_steps(repository):
    pins = [
        pin_of(sources_at(repository(e=ensemble(step(model, "x", "y")))), []).digest
        for model in ("swap", "swap", "double")
    ]

    assert pins[0] == pins[1] != pins[2]
