"""Our pods before a model of Karpenter, by its requirements.go, nodeclaimtemplate.go and
topology.go. It takes the first term that one of its machines can meet."""

from collections import defaultdict

import pytest

from modelet.spec import InferenceService
from modelet.spec.pod import required_node_terms
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from tests.support.resources import a_service

DEFAULTS = PodDefaults(cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="d")


def aws(domain):
    name, memory = f"{domain}/instance-gpu-name", f"{domain}/instance-gpu-memory"
    sizes = {"v100": 32768, "b200": 183359, "t4": 16384, "l4": 22888}
    return {gpu.upper(): {name: gpu, memory: str(mib)} for gpu, mib in sizes.items()}


def azure(size, gpu):
    return {"karpenter.azure.com/sku-name": size, "karpenter.azure.com/sku-gpu-name": gpu}


# Each provider's machines, in the order in which it would choose them.
PROVIDERS = {
    "AWS": aws("karpenter.k8s.aws"),
    "EKS Auto Mode": aws("eks.amazonaws.com"),
    "AKS": {
        "A10": azure("Standard_NV36ads_A10_v5", "A10"),
        "T4": azure("Standard_NC4as_T4_v3", "T4"),
        "A100": azure("Standard_NC24ads_A100_v4", "A100"),
    },
    "another": {"its own": {"example.com/gpu": "its own"}},
}


def pod_of(**spec):
    return build_pod_template(InferenceService.parse(a_service(**spec)), "r", DEFAULTS)["spec"]


def meets(value, operator, values=()):
    match operator:
        case "In" | "NotIn":
            return (value in values) == (operator == "In")
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case _:
            return (value is not None) == (operator == "Exists")


def merged_operator(requirements):
    """What Karpenter makes of all that a term says of one label."""
    operators = {each["operator"] for each in requirements}
    if lists := [each["values"] for each in requirements if each["operator"] == "In"]:
        left = (
            all(meets(v, e["operator"], e.get("values")) for e in requirements) for v in lists[0]
        )
        return "In" if any(left) else "DoesNotExist"
    return next((each for each in ("DoesNotExist", "NotIn") if each in operators), "Exists")


def provision(pod, machines):
    """The machine that it starts, and the labels that it makes up for it."""
    for term in required_node_terms(pod["affinity"]):
        by_label = defaultdict(list)
        for each in term["matchExpressions"]:
            by_label[each["key"]].append(each)
        for name, own in machines.items():
            labels = own | {"karpenter.sh/nodepool": "gpus"}
            unknown = {k: merged_operator(v) for k, v in by_label.items() if k not in labels}
            known = (each for each in term["matchExpressions"] if each["key"] in labels)
            if {"NotIn", "DoesNotExist"}.issuperset(unknown.values()) and all(
                meets(labels[each["key"]], each["operator"], each.get("values")) for each in known
            ):
                return name, [label for label, operator in unknown.items() if operator == "NotIn"]
    return None, []


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [
        ({}, ["T4", "T4", "T4", "its own"]),
        ({"allowCpuFallback": True}, ["T4", "T4", "A10", "its own"]),
        ({"minMemory": "24Gi"}, ["L4", "L4", "A100", None]),
        ({"products": ["V100", "L4"]}, ["L4", "L4", None, None]),
        ({"products": ["A10"]}, [None] * 4),
        ({"products": ["A100"], "minMemory": "80Gi"}, [None, None, "A100", None]),
    ],
)
def test_it_starts_a_machine_that_the_image_runs_on_and_makes_up_no_label(gpu, expected):
    started = [provision(pod_of(gpu=gpu), machines) for machines in PROVIDERS.values()]

    assert started == [(name, []) for name in expected]


def test_a_pool_of_unfit_machines_starts_none():
    assert provision(pod_of(gpu={}), {"V100": PROVIDERS["AWS"]["V100"]}) == (None, [])


@pytest.mark.parametrize("spec", [{}, {"gpu": {}}])
def test_replicas_have_no_preference_that_it_would_take_for_a_rule(spec):
    pod = pod_of(replicas=3, **spec)

    assert "topologySpreadConstraints" not in pod
    assert "preferred" not in str(pod.get("affinity"))
