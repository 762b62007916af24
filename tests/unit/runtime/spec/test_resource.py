import pytest

from modelet.spec import InferenceService, InvalidSpec
from tests.support.resources import ACCEPTED, REFUSED_IN_STATUS, REFUSED_ON_APPLY, a_service

REFUSED = REFUSED_ON_APPLY | REFUSED_IN_STATUS


@pytest.mark.parametrize(("document", "words"), REFUSED.values(), ids=REFUSED)
def test_a_bad_resource_is_refused_with_its_cause(document, words):
    with pytest.raises(InvalidSpec) as refusal:
        InferenceService.parse(document)

    assert words in str(refusal.value)


@pytest.mark.parametrize("document", ACCEPTED.values(), ids=ACCEPTED)
def test_a_resource_just_inside_the_rules_is_accepted(document):
    assert InferenceService.parse(document).as_written() == document


def test_every_fault_is_listed_once_with_its_path():
    document = a_service(replicas="2", model={"orderedInputNodes": [True, 3]}, pods={})

    with pytest.raises(InvalidSpec) as refusal:
        InferenceService.parse(document)

    faults = dict(line.split(": ", 1) for line in str(refusal.value).splitlines())
    assert len(faults) == 4
    assert "as a boolean. Quote it" in faults["spec.model.orderedInputNodes[0]"]
    assert "got the number 3" in faults["spec.model.orderedInputNodes[1]"]
    assert "got '2'" in faults["spec.replicas"]
    assert "unknown field" in faults["spec.pods"]


def test_only_the_uri_is_needed():
    service = InferenceService.parse(a_service())

    assert service.service_name == "iris"
    assert (service.spec.replicas, service.spec.gpu) == (1, None)
    assert service.as_written() == a_service()


def test_the_model_and_the_service_can_have_names_of_their_own():
    document = a_service("3d.v2", model={"name": "Shapes_v2"}, service={"name": "shapes"})

    service = InferenceService.parse(document)

    assert (service.spec.model.name, service.service_name) == ("Shapes_v2", "shapes")


def test_an_empty_gpu_section_asks_for_one_device_with_no_fallback():
    gpu = InferenceService.parse(a_service(gpu={})).spec.gpu

    assert (gpu.count, gpu.resource_name, gpu.allow_cpu_fallback) == (1, "nvidia.com/gpu", False)


def test_tf32_is_allowed_with_a_gpu_and_may_be_turned_off_without_one():
    on = a_service(gpu={}, model={"inference": {"allowTF32": True}})
    off = a_service(model={"inference": {"allowTF32": False}})

    assert InferenceService.parse(on).spec.model.inference.allow_tf32
    assert not InferenceService.parse(off).spec.model.inference.allow_tf32


@pytest.mark.parametrize(
    ("amount", "mib"), [("16Gi", 16384), ("1.5Gi", 1536), ("512Mi", 512), ("24G", 22888)]
)
def test_gpu_memory_is_read_in_kubernetes_units(amount, mib):
    gpu = InferenceService.parse(a_service(gpu={"minMemory": amount})).spec.gpu

    assert int(gpu.min_memory_mib) == mib


def test_a_null_field_is_an_absent_one_as_in_a_cluster():
    document = a_service(pod=None, service={"annotations": None}, model={"signatures": None})

    assert InferenceService.parse(document).as_written() == a_service(service={})


def test_a_status_from_a_newer_operator_is_accepted():
    document = a_service() | {"status": {"observedGeneration": 3, "canaryPercent": 10}}

    assert InferenceService.parse(document).status.observed_generation == 3
