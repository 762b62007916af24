from tests.e2e.harness.caller import EXEC_INTERVAL, assert_all_answered
from tests.e2e.harness.iris import EXAMPLE, FLOWERS, REQUEST, RETRAINED, predict_url
from tests.support.formats import TOKENS, write_transformers
from tests.support.models import parse
from tests.support.pipelines import pipeline, step
from tests.support.waiting import eventually

HALVE = "(float[N, 4] x) => (float[N, 4] y) <float k = {0.5}> { y = Mul(x, k) }"
OF_DOUBLES = pipeline(
    step("halve", x="request.X"),
    step("iris", X="halve.y"),
    name="doubles",
    checks=[
        {
            "name": "a-setosa",
            "request": {"examples": [{"X": (2 * FLOWERS[0]).tolist()}]},
            "expect": {"topLabels": ["setosa"]},
        }
    ],
    output_label="iris.output_label",
    output_probability="iris.output_probability",
)


def test_models_on_a_claim_are_served_and_joined_and_a_graph_is_built_once(namespace, tmp_path):
    (tmp_path / "iris.onnx").write_bytes(EXAMPLE.onnx)
    (tmp_path / "halve.onnx").write_bytes(parse(HALVE).SerializeToString())
    # The library leaves the weights readable by their owner alone.
    (write_transformers(tmp_path / "bert") / "model.safetensors").chmod(0o644)
    namespace.copy_to_claim(tmp_path)
    namespace.kubectl("delete", "pod/writer")

    iris = {"name": "iris", "uri": "pvc://models/iris.onnx", "digest": EXAMPLE.digest}
    bert = {"name": "bert", "uri": "pvc://models/bert"}
    halve = {"name": "halve", "uri": "pvc://models/halve.onnx"}
    namespace.serve("iris", models=[iris, bert, halve], pipelines=[OF_DOUBLES])

    EXAMPLE.assert_gave(namespace.caller.first_reply(predict_url("iris"), REQUEST))
    reply = namespace.caller.send("http://iris/v1/models/bert:predict", {"instances": [TOKENS]})
    assert reply.json() == {"predictions": [[21]]}
    doubled = {"instances": (2 * FLOWERS).tolist()}
    EXAMPLE.assert_gave(namespace.caller.send("http://iris/v1/models/doubles:predict", doubled))
    reported = {each["name"]: each["versions"] for each in namespace.reported_models("iris")}
    assert [each["format"] for each in reported["doubles"]] == ["Pipeline"]
    (pod,) = namespace.pods("iris")
    logs = namespace.kubectl("logs", pod["metadata"]["name"], "--all-containers").stdout
    assert logs.count("Built the graph") == 1, logs


def test_a_download_is_served_only_if_it_has_the_pinned_digest(namespace):
    namespace.upload("files", {"iris.onnx": EXAMPLE.onnx, "other.onnx": RETRAINED.onnx})
    web_server = ("python", "-m", "http.server", "--directory=/data", "8000")
    namespace.start_pod(
        "store", command=web_server, volume={"configMap": {"name": "files"}}, port=8000
    )
    namespace.kubectl("label", "pod/store", "app=store")
    namespace.kubectl("expose", "pod/store", "--port=80", "--target-port=8000")
    assert namespace.caller.first_reply("http://store/").status == 200

    namespace.serve("iris", model={"uri": "http://store/iris.onnx", "digest": EXAMPLE.digest})
    namespace.apply_service(
        "iris", model={"uri": "http://store/other.onnx", "digest": EXAMPLE.digest}
    )

    assert RETRAINED.digest in namespace.wait_until_stalled("iris", "DigestMismatch")["message"]
    EXAMPLE.assert_gave(namespace.caller.first_reply(predict_url("iris"), REQUEST))


def test_a_broken_polled_version_shows_in_describe_while_the_old_one_answers(
    namespace, tmp_path_factory
):
    def publish(version, content):
        staging = tmp_path_factory.mktemp("upload")
        (staging / "iris" / str(version)).mkdir(parents=True)
        (staging / "iris" / str(version) / "model.onnx").write_bytes(content)
        namespace.copy_to_claim(staging)

    def described():
        return " ".join(namespace.kubectl("describe", "msvc/iris").stdout.split())

    url = predict_url("iris")
    publish(1, EXAMPLE.onnx)
    model = {"uri": "pvc://models/iris", "versions": {"pollSeconds": 1}}
    revision = namespace.serve("iris", model=model)
    (pod,) = namespace.pods("iris")

    with namespace.caller.load(url, REQUEST) as outcomes:
        publish(2, RETRAINED.onnx[:300])
        cause = namespace.wait_for_reason("iris", "VersionsCurrent", "False", "VersionFailed")

    assert_all_answered(outcomes, {revision: EXAMPLE})
    assert cause["message"].startswith("Version 2 of model 'iris' failed to load")
    assert " ".join(cause["message"].split()) in described()
    eventually(lambda: "Warning VersionFailed" in described())
    assert namespace.condition("iris", "Ready")["status"] == "True"
    print(namespace.kubectl("describe", "msvc/iris").stdout)

    publish(2, RETRAINED.onnx)

    eventually(
        lambda: RETRAINED.assert_gave(namespace.caller.send(url, REQUEST)) is None,
        60,
        EXEC_INTERVAL,
    )
    namespace.wait_for_reason("iris", "VersionsCurrent", "True", "NoVersionFailed")
    assert [each["metadata"]["uid"] for each in namespace.pods("iris")] == [pod["metadata"]["uid"]]
