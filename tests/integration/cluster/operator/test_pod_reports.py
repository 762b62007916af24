"""The real operator reads the runtime's real status document."""

from modelet.server.status import status_document
from tests.support.in_process import manage
from tests.support.models import constant, write_model
from tests.support.operator.admin_port import a_document, as_json, hang_up, loaded
from tests.support.operator.api import add_node
from tests.support.resources import a_service
from tests.support.waiting import eventually


def test_a_broken_polled_version_reaches_describe_and_nothing_is_written_meanwhile(
    namespace, operator, start_pod, tmp_path
):
    good = write_model(tmp_path / "1", constant(1)).read_bytes()
    fields = {"name": "m", "versions": {"pollSeconds": 1e-6}, "inference": {"maxBatchSize": 1}}
    manager = manage(tmp_path, **fields)
    revision = namespace.apply(a_service(uri="file:///models", model=fields))
    pod = start_pod(revision, lambda: as_json(status_document(manager.catalog, revision)))

    namespace.wait_for("VersionsCurrent", "True")
    (model,) = namespace.status()["models"]
    (version,) = model["versions"]
    assert (model["name"], version["state"], version["device"]) == ("m", "Available", "cpu")
    assert version["digest"] == manager.catalog.first.files.digest
    (signature,) = version["signatures"]
    assert signature["name"] == "serving_default"
    assert "maxBatchSize is 1" in signature["whyNotMerged"]

    (tmp_path / "2").mkdir()
    (tmp_path / "2/model.onnx").write_bytes(good[:40])
    manager.poll()

    message = namespace.wait_for("VersionsCurrent", "False", "VersionFailed")
    assert manager.catalog.statuses("m", 2)[0].message in message
    assert message.endswith("Version 1 goes on serving.")
    assert " ".join(message.split()) in " ".join(
        namespace.kubectl("describe", "msvc").stdout.split()
    )
    namespace.wait_for("Ready", "True")
    assert "CpuFallback" not in str(namespace.status())
    eventually(lambda: "VersionFailed" in namespace.events())

    written = namespace.resource()["metadata"]["resourceVersion"]
    operator.stop()
    asked = len(pod.asked)
    operator.start()
    eventually(lambda: len(pod.asked) >= asked + 2 and operator.is_idle())
    assert namespace.resource()["metadata"]["resourceVersion"] == written

    (tmp_path / "2/model.onnx").write_bytes(good)
    manager.poll()

    namespace.wait_for("VersionsCurrent", "True")
    assert namespace.events().count("VersionFailed") == 1


def test_a_pod_that_cannot_be_read_is_reported_and_the_service_is_ready_and_scales(
    namespace, start_pod
):
    revision = namespace.apply(a_service())
    start_pod(revision, hang_up)

    assert "NetworkPolicy" in namespace.wait_for("PodsReachable", "False", "PodsUnreachable")
    namespace.wait_for("Ready", "True")
    eventually(lambda: "PodsUnreachable" in namespace.events())

    namespace.scale(0)

    namespace.wait_for_sizes({revision: 0})
    from_pods = {"PodsReachable", "VersionsCurrent"}
    eventually(lambda: from_pods.isdisjoint(c["type"] for c in namespace.status()["conditions"]))


def test_a_model_that_fell_back_to_the_cpu_shows_in_a_condition_and_an_event(namespace, start_pod):
    offers, taints = {"nvidia.com/gpu": "1"}, [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]
    add_node(namespace.api, namespace.name, offers=offers, taints=taints)
    revision = namespace.apply(a_service(gpu={"allowCpuFallback": True}))
    version = loaded(1, device="cpu")  # As an older image has it, with no cause.
    start_pod(revision, lambda: as_json(a_document(revision, iris=[version])))

    assert "'iris' runs on the CPU" in namespace.wait_for("CpuFallback", "True", "OnCpu")
    version |= {"device": "cuda", "cpuFallback": "ZipMap has no GPU kernel"}
    assert namespace.wait_for("CpuFallback", "True", "PartlyOnCpu").endswith("no GPU kernel.")
    version["cpuFallback"] = None

    eventually(lambda: "CpuFallback" not in str(namespace.status()))
    assert [each for each in namespace.events() if "OnCpu" in each] == ["OnCpu", "PartlyOnCpu"]
