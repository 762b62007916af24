"""What a bare model makes of a service that exists, and what is said to go."""

import json
from pathlib import Path

import pytest

from modelet.cli.deploy.changes import removals
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import make_plan
from modelet.errors import CheckFailed, InvalidSpec
from modelet.storage.digest import digest_of
from tests.support.adapters import write_sentiment_model
from tests.support.models import constant, padded, write_model
from tests.support.resources import a_service, several

ADDS_TWO = {
    "name": "two",
    "request": {"instances": [1]},
    "expect": {"response": {"predictions": [3]}},
}
IN_A_BUCKET = {"uri": "s3://models/iris", "storage": {"secretName": "s3"}}


@pytest.fixture
def over(tmp_path):
    """The spec that results."""

    def over(live, target, **wishes):
        (service,) = make_plan(
            str(target), DeployOptions(name="iris", **wishes), tmp_path, live
        ).services
        return service.resource["spec"]

    return over


@pytest.fixture
def new(tmp_path):
    return write_model(tmp_path, constant(2), "new.onnx")


def test_only_the_files_of_the_model_change(over, new):
    kept = {
        "name": "flowers",
        "checks": [ADDS_TWO],
        "signatures": [{"name": "s", "outputs": [{"name": "sum", "node": "y"}]}],
        "inference": {"maxBatchSize": 8},
    }
    old = {"file": "a.onnx", "digest": "sha256:" + "0" * 64, "format": "SavedModel"}
    live = a_service(model=kept | old, replicas=3, auth={"bearerTokens": {"secretName": "t"}})

    spec = over(live, new)

    assert spec["model"].pop("uri").startswith("configmap://iris-upload-")
    assert spec == live["spec"] | {"model": kept | {"digest": digest_of(new), "format": "ONNX"}}


def test_a_model_that_fails_the_services_checks_is_refused_here(over, tmp_path):
    with pytest.raises(CheckFailed, match=r"(?s)Check 'two'.*iris exists.*deploy a file"):
        over(a_service(model={"checks": [ADDS_TWO]}), write_model(tmp_path, constant(5)))


def test_a_file_that_the_service_names_must_be_beside_the_model_and_goes_along(over, new):
    live = a_service(model={"checksFile": "checks.json"})
    with pytest.raises(InvalidSpec, match=r"no file 'checks\.json'"):
        over(live, new)

    Path("checks.json").write_text(json.dumps([ADDS_TWO]))

    assert over(live, new)["model"]["file"] == "new.onnx"


def test_a_login_stays_while_any_model_needs_it(over, new):
    canary = {"percent": 5, "model": {"uri": "s3://models/next"}}

    assert "storage" not in over(a_service(**IN_A_BUCKET), new)
    assert over(a_service(**IN_A_BUCKET), new, to="s3://b")["storage"] == {"secretName": "s3"}
    assert over(a_service(**IN_A_BUCKET), new, to="s3://b", secret="b")["storage"] == {
        "secretName": "b"
    }
    spec = over(a_service(**IN_A_BUCKET, canary=canary), new)
    assert (spec["storage"], spec["canary"]) == ({"secretName": "s3"}, canary)


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ("new.onnx", None),
        ("versions", {"latest": 2}),
        ("pvc://models/iris", {"latest": 2, "pollSeconds": 5}),
        ("pvc://models/iris.tar", {"latest": 2}),
        ("pvc://models/iris.onnx", None),
        ("configmap://iris", None),
    ],
)
def test_versions_stay_as_far_as_the_new_place_can_have_them(over, new, tmp_path, target, left):
    write_model(tmp_path / "versions/1", constant(1))
    live = a_service(uri="pvc://old/m", model={"versions": {"latest": 2, "pollSeconds": 5}})

    assert over(live, target)["model"].get("versions") == left


def test_a_model_that_cannot_be_read_here_keeps_the_format(over):
    live = a_service(model={"format": "SavedModel"})

    assert over(live, "pvc://models/next")["model"]["format"] == "SavedModel"
    assert over(live, "pvc://models/next.onnx")["model"]["format"] == "ONNX"


def test_of_several_models_the_one_of_that_name_is_replaced(over, new):
    first, second = over(several("first", "new"), new)["models"]

    assert first == {"name": "first", "uri": "pvc://models/m"}
    assert (second["name"], second["digest"]) == ("new", digest_of(new))
    with pytest.raises(InvalidSpec, match="'first', 'second', and none is named 'new'"):
        over(several("first", "second"), new)


def test_the_affinity_to_a_claim_goes_with_the_claim(over, new, tmp_path):
    large, larger = (write_model(tmp_path / n, padded(constant(n), 2**20)) for n in "12")
    live = a_service(pod={"labels": {"team": "a"}})
    held = live | {"spec": over(live, large)}

    assert over(held, large) == held["spec"]
    assert over(held, larger) == over(live, larger)
    assert over(held, new)["pod"] == {"labels": {"team": "a"}}


class TestAnAdapter:
    @pytest.fixture
    def model(self, tmp_path):
        return write_sentiment_model(tmp_path / "text")

    def live(self, *labels):
        output = {"classification": {"labels": list(labels), "topK": 1}}
        return a_service(model={"adapter": {"input": {"text": {}}, "output": output}})

    def test_it_stays_as_it_was_written(self, over, model):
        live = self.live("long", "short")

        assert over(live, model)["model"]["adapter"] == live["spec"]["model"]["adapter"]
        assert "adapter" not in over(a_service(), model)["model"]

    def test_the_same_model_again_changes_nothing(self, over, model):
        spec = over({}, model)

        assert over(a_service() | {"spec": spec}, model) == spec

    def test_one_that_the_models_files_contradict_needs_a_decision(self, over, model):
        live = self.live("good", "bad")

        def labels(**wishes):
            return over(live, model, **wishes)["model"]["adapter"]["output"]["classification"]

        with pytest.raises(InvalidSpec, match=r"labels is \['good', 'bad'\].*--replace-adapter"):
            labels()
        assert labels(keep_adapter=True)["labels"] == ["good", "bad"]
        assert labels(keep_adapter=False)["labels"] == ["long", "short"]


def test_each_setting_that_goes_is_named_and_none_that_only_changes():
    other = ADDS_TWO | {"name": "other"}
    live = a_service(
        model={"checks": [other, ADDS_TWO]},
        annotations={"team": "a"},
        replicas=3,
        gpu={},
        pod={"tolerations": [{"key": "a"}, {"key": "b"}], "env": [{"name": "A", "value": "1"}]},
    )
    pod = {"tolerations": [{"key": "b"}], "env": [{"name": "A", "value": "2"}]}
    written = a_service(uri="s3://models/next", model={"checks": [ADDS_TWO]}, pod=pod)
    result = written | {"spec": written["spec"] | {"replicas": 1}}

    assert removals(live, result, written=written) == [
        "metadata.annotations.team",
        "spec.model.checks[other]",
        "spec.replicas",
        "spec.gpu",
        "spec.pod.tolerations[0]",
    ]
