import json

import pytest

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.compute import Resources
from modelet.spec.pod import Pod
from modelet.spec.storage import Storage
from modelet_operator.manifests.defaults import SpecDefaults
from tests.support.paths import CHART
from tests.support.resources import a_service

STORAGE = {"secretName": "store", "caBundle": {"configMapName": "ca"}}


def merged(section, default, **fields):
    spec = InferenceService.parse(a_service(**fields)).spec
    defaults = SpecDefaults.from_json(json.dumps({section: default}))
    return getattr(defaults.under(spec), section).as_written()


@pytest.mark.parametrize(
    ("field", "default", "own", "expected"),
    [
        ("serviceAccountName", "models", "own", "own"),
        ("nodeSelector", {"a": "1", "b": "1"}, {"b": "2"}, {"a": "1", "b": "2"}),
        ("affinity", {"podAffinity": {"x": 1}}, {"podAffinity": {}}, {"podAffinity": {}}),
        (
            "env",
            [{"name": "A", "value": "1"}, {"name": "B"}],
            [{"name": "A", "valueFrom": {}}],
            [{"name": "A", "valueFrom": {}}, {"name": "B"}],
        ),
        ("envFrom", [{"prefix": "A"}], [{"prefix": "B"}], [{"prefix": "A"}, {"prefix": "B"}]),
        (
            "volumeMounts",
            [{"name": "a", "mountPath": "/x"}, {"name": "b", "mountPath": "/y"}],
            [{"name": "b", "mountPath": "/x"}],
            [{"name": "b", "mountPath": "/x"}, {"name": "b", "mountPath": "/y"}],
        ),
        (
            "tolerations",
            [{"key": "a", "value": "1"}, {"key": "b"}],
            [{"key": "a", "value": "2"}],
            [{"key": "a", "value": "2"}, {"key": "b"}],
        ),
    ],
)
def test_a_services_own_pod_setting_wins(field, default, own, expected):
    assert merged("pod", {field: default}) == {field: default}
    assert merged("pod", {field: default}, pod={field: own}) == {field: expected}


def test_a_default_limit_never_falls_below_a_services_own_request():
    default = {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {"cpu": 2, "memory": "1Gi"}}

    found = merged("resources", default, resources={"requests": {"memory": "8Gi"}})

    assert found == {"requests": {"cpu": 1, "memory": "8Gi"}, "limits": {"cpu": 2}}


@pytest.mark.parametrize(
    ("uri", "used"),
    [("s3://b/m", ["secretName", "caBundle"]), ("https://h/m", ["caBundle"]), ("pvc://c/m", [])],
)
def test_storage_defaults_reach_only_services_that_can_use_them(uri, used):
    assert merged("storage", STORAGE, uri=uri) == {name: STORAGE[name] for name in used}


def test_a_services_own_secret_wins():
    found = merged("storage", STORAGE, uri="s3://b/m", storage={"secretName": "own"})

    assert found == STORAGE | {"secretName": "own"}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{"pod": {"serviceAccount": "a"}}', "pod.serviceAccount: unknown field"),
        ('{"pod": {"labels": {"serving.modelet.dev/name": "a"}}}', "are set by Modelet"),
        ('{"resources": {"limits": {"memory": "1GB"}}}', "expected a quantity"),
        ("pod: {}", "Expecting value"),
    ],
)
def test_a_mistake_is_refused_by_name(text, fault):
    with pytest.raises(InvalidSpec, match=f"The defaults cannot be used:\n.*{fault}"):
        SpecDefaults.from_json(text)


def test_the_charts_schema_has_the_same_fields_as_the_resource():
    schema = json.loads((CHART / "values.schema.json").read_text())
    sections = schema["properties"]["defaults"]["properties"]

    assert {name: set(section["properties"]) for name, section in sections.items()} == {
        name: {field.alias for field in model.model_fields.values()}
        for name, model in {"pod": Pod, "resources": Resources, "storage": Storage}.items()
    }
