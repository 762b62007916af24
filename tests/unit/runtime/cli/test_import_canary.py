"""A canary keeps its share, and its stable model is never made up."""

import pytest
import yaml

from modelet.errors import InvalidSpec
from modelet.spec.files import dump_yaml
from tests.support.cli import modelet
from tests.support.kserve import ONNX, account, imported, kserve, secret

OLD, NEW = "pvc://models/old", "pvc://models/new"


def rolling_out(percent=10, **predictor):
    return kserve(model={"storageUri": NEW}, canaryTrafficPercent=percent, **predictor)


def canary(percent=25, uri=NEW, **predictor):
    model = ONNX | {"storageUri": uri}
    return {"trafficPercent": percent, "predictor": {"name": "v2", "model": model, **predictor}}


def with_canaries(*canaries, **predictor):
    return kserve(model={"storageUri": OLD}, beside={"canary": list(canaries)}, **predictor)


def split(spec):
    return spec["model"]["uri"], spec["canary"]["model"]["uri"], spec["canary"]["percent"]


@pytest.mark.parametrize("percent", [0, 10, "10", 150])
def test_without_its_stable_model_a_canary_is_refused(percent):
    with pytest.raises(InvalidSpec, match=r"iris cannot be imported.*--stable-uri"):
        modelet("import", "-", input=dump_yaml([rolling_out(percent)]))


@pytest.mark.parametrize("percent", [0, 10])
def test_a_flag_names_the_stable_model(percent):
    content = dump_yaml([rolling_out(percent, timeout=9)])

    result = modelet("import", "-", "--stable-uri", OLD, input=content)

    spec = yaml.safe_load(result.stdout)["spec"]
    assert split(spec) == (OLD, NEW, percent)
    assert spec["model"] | {"uri": NEW} == spec["canary"]["model"]
    assert "canaryTrafficPercent" not in result.output


def test_the_earlier_manifest_gives_the_stable_model_and_its_differences_are_listed():
    model = {"storageUri": OLD, "modelFormat": {"name": "tensorflow"}}
    earlier = kserve(model=model, timeout=5, nodeSelector={"disk": "hdd"}, priorityClassName="p")

    spec, omitted, _ = imported(
        earlier, rolling_out(nodeSelector={"disk": "ssd"}, priorityClassName="p")
    )

    assert spec["model"] == {"uri": OLD, "format": "SavedModel", "inference": {"timeoutSeconds": 5}}
    assert spec["canary"] == {"percent": 10, "model": {"uri": NEW, "format": "ONNX"}}
    assert spec["pod"]["nodeSelector"] == {"disk": "ssd"}
    assert list(omitted) == ["EARLIER.spec.predictor.nodeSelector.disk"]


@pytest.mark.parametrize("other", [{"name": "other"}, {"name": "iris", "namespace": "far"}])
def test_another_service_is_never_taken_for_the_stable_one(other):
    with pytest.raises(InvalidSpec, match="--stable-uri"):
        modelet("import", "-", input=dump_yaml([kserve() | {"metadata": other}, rolling_out()]))


@pytest.mark.parametrize(
    ("services", "uri", "words"),
    [
        ([kserve()], OLD, "has 0 of those"),
        ([rolling_out(), rolling_out() | {"metadata": {"name": "b"}}], OLD, "has 2 of those"),
        ([rolling_out()], "model.onnx", "stable model.*plain path"),
        ([rolling_out(150)], OLD, "from 0 to 100"),
    ],
)
def test_a_stable_uri_that_cannot_apply_is_refused(services, uri, words):
    with pytest.raises(InvalidSpec, match=words):
        modelet("import", "-", "--stable-uri", uri, input=dump_yaml(services))


@pytest.mark.parametrize(
    "service",
    [
        rolling_out(annotations={"serving.kserve.io/deploymentMode": "RawDeployment"}),
        rolling_out()
        | {
            "status": {
                "components": {"predictor": {"traffic": [{"latestRevision": True, "percent": 100}]}}
            }
        },
    ],
    ids=["without Knative", "the first revision"],
)
def test_a_share_that_kserve_did_not_apply_is_listed(service):
    spec, omitted, _ = imported(service)

    assert (spec["model"]["uri"], "canary" in spec) == (NEW, False)
    assert "had all requests" in omitted["spec.predictor.canaryTrafficPercent"]


def test_a_listed_canary_is_carried_over_and_what_its_pods_would_not_share_is_listed():
    first = canary(timeout=7, minReplicas=2, priorityClassName="p")

    spec, omitted, _ = imported(with_canaries(first, canary(5), priorityClassName="p"))

    assert split(spec) == (OLD, NEW, 25)
    assert spec["canary"]["model"]["inference"] == {"timeoutSeconds": 7}
    assert omitted.keys() == {
        "spec.canary[0].predictor.name",
        "spec.canary[0].predictor.minReplicas",
        "spec.canary[1]",
    }


@pytest.mark.parametrize("entry", [canary(uri="hdfs://a/b"), canary(101), canary(None)])
def test_a_canary_that_cannot_be_imported_leaves_all_requests_to_the_stable_model(entry):
    spec, omitted, _ = imported(with_canaries(entry))

    assert (spec["model"]["uri"], "canary" in spec) == (OLD, False)
    assert "goes to the stable model" in omitted["spec.canary[0]"]


def test_a_login_that_only_the_canary_needs_is_found():
    spec, _, _ = imported(
        with_canaries(canary(uri="s3://b/new")),
        account("default", "s3"),
        secret("s3", ["AWS_ACCESS_KEY_ID"]),
    )

    assert spec["storage"] == {"secretName": "s3"}


def test_without_knative_an_earlier_manifest_makes_no_canary():
    later = rolling_out(annotations={"serving.kserve.io/deploymentMode": "RawDeployment"})
    content = dump_yaml([kserve(model={"storageUri": OLD}), later])

    spec = yaml.safe_load(modelet("import", "-", input=content).stdout)["spec"]

    assert (spec["model"]["uri"], "canary" in spec) == (NEW, False)
