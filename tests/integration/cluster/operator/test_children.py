import json

import pytest
import yaml

from tests.support.commands import run
from tests.support.operator.process import COMMAND, CPU_IMAGE, CUDA_IMAGE
from tests.support.resources import a_service
from tests.support.waiting import eventually

CHILDREN = ("services", "deployments", "configmaps")


def create_foreign_service(namespace, name, labels=None):
    body = {"metadata": {"name": name, "labels": labels}, "spec": {"ports": [{"port": 5432}]}}
    return namespace.api.create(namespace.path("services"), body)


@pytest.mark.parametrize("labels", [None, {"serving.modelet.dev/name": "iris"}], ids=str)
def test_someone_elses_service_is_reported_and_left_alone(namespace, labels):
    foreign = create_foreign_service(namespace, "iris", labels)

    revision = namespace.apply(a_service())

    assert "spec.service.name" in namespace.wait_for("Stalled", "True", "NameConflict")
    namespace.wait_for(
        "Available", "False", "NoService", meanwhile=lambda: namespace.run_pods(revision)
    )

    namespace.serve(a_service(service={"name": "iris-model"}))
    namespace.kubectl("delete", "msvc/iris")
    eventually(lambda: "iris-model" not in namespace.names("services"), timeout=60)
    assert namespace.api.get(namespace.path("services", "iris")) == foreign


def test_someone_elses_config_map_is_reported_until_it_is_gone(namespace):
    revision = namespace.apply(a_service(replicas=0))
    foreign = namespace.api.create(
        namespace.path("configmaps"),
        {"metadata": {"name": f"other-{revision}"}, "data": {"a": "b"}},
    )

    assert namespace.apply(a_service("other")) == revision

    assert f"'other-{revision}'" in namespace.wait_for("Stalled", "True", "NameConflict")
    assert namespace.api.get(namespace.path("configmaps", f"other-{revision}")) == foreign
    namespace.api.delete(namespace.path("configmaps", f"other-{revision}"))
    namespace.roll_out(revision)


def test_renaming_the_service_removes_the_old_one_only_once_the_new_one_exists(namespace):
    revision = namespace.serve(a_service())
    create_foreign_service(namespace, "taken")

    namespace.apply(a_service(service={"name": "taken"}))
    assert namespace.condition("Stalled")["reason"] == "NameConflict"
    assert namespace.names("services") == {"iris"}

    assert namespace.apply(a_service(service={"name": "flowers"})) == revision
    assert namespace.names("services") == {"flowers"}
    assert namespace.status()["url"] == f"http://flowers.{namespace.name}.svc"


def test_service_settings_come_and_go_without_a_new_revision(namespace):
    settings = {
        "type": "NodePort",
        "httpPort": 8081,
        "grpcPort": 8500,
        "annotations": {"example.com/lb": "inner"},
    }
    revision = namespace.apply(a_service(service=settings))
    (before,) = namespace.list("services")
    assert before["spec"]["type"] == "NodePort"
    assert before["metadata"]["annotations"]["example.com/lb"] == "inner"

    assert namespace.apply(a_service()) == revision

    (after,) = namespace.list("services")
    assert (after["spec"]["type"], after["spec"]["clusterIP"]) == (
        "ClusterIP",
        before["spec"]["clusterIP"],
    )
    assert [port["port"] for port in after["spec"]["ports"]] == [80, 8081]
    assert "example.com/lb" not in after["metadata"]["annotations"]


@pytest.mark.parametrize(
    "spec",
    [
        {"service": {"name": "other"}, "pod": {"env": [{"nme": "A"}]}},
        {"service": {"httpPort": 81}, "pod": {"env": [{"nme": "A"}]}},
        {"service": {"httpPort": 81, "annotations": {"not valid": ""}}},
    ],
    ids=["name", "port", "port and a bad annotation"],
)
def test_a_faulty_spec_leaves_the_service_as_it_is(namespace, spec):
    namespace.apply(a_service())
    before = namespace.list("services")

    namespace.apply(a_service(**spec))

    assert namespace.condition("Stalled")["reason"] == "InvalidSpec"
    assert namespace.list("services") == before


def test_a_service_that_someone_edits_is_put_back(namespace):
    namespace.apply(a_service(service={"type": "NodePort"}))
    path = namespace.path("services", "iris")
    before = namespace.api.get(path)["spec"]

    for edit in (
        {"op": "add", "path": "/spec/selector/debug", "value": "x"},
        {"op": "replace", "path": "/spec/ports/0/port", "value": 8080},
        {"op": "replace", "path": "/spec/ports/0/name", "value": "web"},
        {"op": "replace", "path": "/spec/ports/0/targetPort", "value": 1},
        {"op": "add", "path": "/spec/ports/0", "value": {"name": "extra", "port": 1}},
    ):
        namespace.api.patch(path, [edit], style="json")
        eventually(lambda: namespace.api.get(path)["spec"] == before)

    namespace.apply(a_service(service={"httpPort": 81}))
    assert namespace.status()["url"].endswith(".svc:81")


def test_a_deployment_that_someone_scales_is_put_back(namespace):
    revision = namespace.serve(a_service())

    namespace.kubectl("scale", f"deployment/iris-{revision}", "--replicas=0")

    namespace.wait_for_sizes({revision: 1})


def test_long_names_that_differ_only_at_the_end_get_their_own_children(namespace):
    for name in ("a" * 62 + "b", "a" * 62 + "c"):
        namespace.serve(a_service(name))

    assert [len(namespace.names(plural)) for plural in CHILDREN] == [2, 2, 2]
    assert max(len(name) for plural in CHILDREN for name in namespace.names(plural)) == 63


def test_a_name_that_cannot_name_a_service_works_with_a_service_name(namespace):
    namespace.serve(a_service("3d.v2", service={"name": "shapes"}))

    assert namespace.names("services") == {"shapes"}
    eventually(lambda: "Serving" in namespace.events())


def test_deleting_the_resource_removes_everything(namespace):
    namespace.serve(a_service())
    namespace.serve(a_service(uri="https://models.invalid/next.onnx"))

    namespace.kubectl("delete", "msvc/iris")

    # The garbage collector takes up to half a minute to learn of a new CRD.
    eventually(lambda: not any(map(namespace.names, CHILDREN)) and not namespace.pods(), timeout=60)


def test_render_prints_what_the_operator_applies(namespace, tmp_path):
    document = a_service(
        uri="pvc://models/iris",
        replicas=2,
        gpu={"products": ["L4"], "minMemory": "16Gi"},
        resources={"limits": {"cpu": 2}},
        pod={"env": [{"name": "A", "value": "y"}]},
    )
    (tmp_path / "service.yaml").write_text(json.dumps(document))
    namespace.apply(document)

    flags = [f"--cpu-image={CPU_IMAGE}", f"--cuda-image={CUDA_IMAGE}", "-n", namespace.name]
    rendered = run(COMMAND, "render", tmp_path / "service.yaml", *flags).stdout

    # As the operator's own field manager, so that a field missing from the output shows too.
    apply = ["--server-side", "--field-manager=modelet-operator", "--dry-run=server", "-ojson"]
    merged = json.loads(namespace.kubectl("apply", *apply, "-f-", stdin=rendered).stdout)["items"]
    assert (
        len(merged) == len(list(yaml.safe_load_all(rendered))) == len(CHILDREN) + 1
    )  # The budget.
    for ours in merged:
        (live,) = namespace.list(f"{ours['kind'].lower()}s")
        for part in ("spec", "data"):
            assert ours.get(part) == live.get(part)
        assert ours["metadata"]["labels"] == live["metadata"]["labels"]
