"""Where pods land is tested on the real scheduler. These are the parts that it does not show."""

import pytest

from modelet.errors import InvalidSpec
from modelet.spec.gpu import Gpu
from modelet.spec.pod import Pod
from modelet_operator.gpu.inventory import describe_nodes
from modelet_operator.manifests.gpu_labels import FAMILIES, PRODUCTS, find_product
from modelet_operator.manifests.gpu_placement import autopilot_placement, gpu_affinity
from tests.support.paths import ROOT

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def terms(affinity):
    return affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]


@pytest.mark.parametrize("name", ["T4", "t4", "Tesla-T4", "nvidia-tesla-t4"])
def test_a_product_is_known_however_it_is_written(name):
    assert find_product(name).name == "T4"


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.product_label)
def test_no_label_value_stands_for_two_products(family):
    values = [value for product in PRODUCTS for value in family.spellings(product)]

    assert len(values) == len(set(values))


def test_the_docs_name_every_product_and_label():
    docs = (ROOT / "docs/models/gpus.md").read_text()
    names = [product.name for product in PRODUCTS] + [family.product_label for family in FAMILIES]

    assert [name for name in names if f"`{name}`" not in docs] == []


def test_the_rest_of_the_users_affinity_is_kept():
    fields = [{"key": "metadata.name", "operator": "In", "values": ["big"]}]
    theirs = {
        "podAntiAffinity": {"x": 1},
        "nodeAffinity": {
            "preferred": [1],
            REQUIRED: {"nodeSelectorTerms": [{"matchFields": fields}]},
        },
    }

    joined = gpu_affinity(Gpu.parse({"products": ["L4"]}), theirs, default_image=True)

    assert (joined["podAntiAffinity"], joined["nodeAffinity"]["preferred"]) == ({"x": 1}, [1])
    assert [term["matchFields"] for term in terms(joined)] == [fields] * len(FAMILIES)


def test_a_request_that_nothing_can_meet_is_still_a_valid_affinity_that_asks_for_the_memory():
    gpu = Gpu.parse({"products": ["A10G"], "minMemory": "999Gi"})
    found = terms(gpu_affinity(gpu, {}, default_image=True))

    assert found
    for term in found:
        assert "Gt" in {each["operator"] for each in term["matchExpressions"]}
        assert all(each["values"] for each in term["matchExpressions"] if each["operator"] == "In")


@pytest.mark.parametrize(
    ("products", "why"),
    [
        (["V100"], "too old for CUDA 13"),
        (["Tesla-V100-SXM2-32GB", "nvidia-tesla-p4"], "too old for CUDA 13"),
        (["B200", "B300"], "without kernels in onnxruntime"),
    ],
)
def test_asking_only_for_gpus_that_the_default_image_cannot_use_says_why(products, why):
    with pytest.raises(InvalidSpec, match=rf"cannot run on {products[0]} \({why}\)"):
        gpu_affinity(Gpu.parse({"products": products}), {}, default_image=True)


ACCELERATOR, CLASS = "cloud.google.com/gke-accelerator", "cloud.google.com/compute-class"
LATEST = {"cloud.google.com/gke-gpu-driver-version": "latest"}


def on_autopilot(gpu, selector=None, *, default_image=True):
    pod = Pod.parse({"nodeSelector": selector or {}})
    return autopilot_placement(Gpu.parse(gpu), pod, default_image=default_image)


@pytest.mark.parametrize(
    ("gpu", "selector", "accelerator"),
    [
        ({}, {}, "nvidia-tesla-t4"),
        ({"minMemory": "20Gi"}, {}, "nvidia-l4"),
        ({"products": ["A10G", "B200", "H100", "L4"]}, {}, "nvidia-h100-80gb"),
        ({"products": ["A100"], "minMemory": "80Gi"}, {}, "nvidia-a100-80gb"),
        ({"products": ["nvidia-next"]}, {}, "nvidia-next"),
        ({"products": ["T4", "L4"]}, {ACCELERATOR: "nvidia-l4"}, "nvidia-l4"),
    ],
)
def test_autopilot_is_given_one_accelerator_and_a_recent_driver(gpu, selector, accelerator):
    assert on_autopilot(gpu, selector) == {"nodeSelector": {ACCELERATOR: accelerator} | LATEST}


def test_autopilot_leaves_the_driver_to_an_own_image_and_the_choice_to_a_compute_class():
    own = on_autopilot({"products": ["B200"]}, default_image=False)
    (term,) = terms(on_autopilot({"products": ["H200"]}, {CLASS: "ours"})["affinity"])

    assert own == {"nodeSelector": {ACCELERATOR: "nvidia-b200"}}
    assert on_autopilot({}, {CLASS: "ours"}) == {"affinity": {}}
    assert term["matchExpressions"] == [
        {"key": ACCELERATOR, "operator": "In", "values": ["nvidia-h200-141gb"]}
    ]


@pytest.mark.parametrize(
    ("gpu", "selector", "words"),
    [
        ({"products": ["A10G"]}, {}, "has no GPU of those products"),
        ({"minMemory": "160Gi"}, {}, "has no GPU of those products"),
        ({"products": ["L4"]}, {ACCELERATOR: "nvidia-tesla-t4"}, "which spec.gpu rules out"),
    ],
)
def test_what_autopilot_cannot_give_is_refused(gpu, selector, words):
    with pytest.raises(InvalidSpec, match=words):
        on_autopilot(gpu, selector)


def a_node(labels, gpus=None):
    offers = {"cpu": "4"} | ({"nvidia.com/gpu": gpus} if gpus else {})
    return {"metadata": {"labels": labels}, "status": {"allocatable": offers}}


def test_the_inventory_counts_like_nodes_and_points_out_unusable_ones():
    t4 = {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}
    nodes = [a_node({}), a_node(t4, "1"), a_node(t4, "1"), a_node({}, "8"), a_node(t4, "0")]

    assert describe_nodes(nodes, "nvidia.com/gpu").split("; ") == [
        "2 nodes with 1 x nvidia.com/gpu (nvidia-tesla-t4, 16Gi)",
        "1 node with 8 x nvidia.com/gpu (no product label)",
        "1 node with nvidia-tesla-t4, 16Gi but no device on offer, so check its device plugin",
    ]
    assert describe_nodes(nodes[:1], "nvidia.com/gpu") == "no node that offers nvidia.com/gpu"


def test_the_inventory_tells_a_fraction_of_a_gpu_and_one_that_is_too_old():
    sixth = {
        "karpenter.azure.com/sku-gpu-name": "A10",
        "karpenter.azure.com/sku-name": "Standard_NV6ads_A10_v5",
    }
    old = {"nvidia.com/gpu.product": "Quadro-P5000", "nvidia.com/gpu.family": "pascal"}

    assert describe_nodes([a_node(sixth, "1"), a_node(old, "1")], "nvidia.com/gpu").split("; ") == [
        "1 node with 1 x nvidia.com/gpu (A10, 4Gi, with a driver from before 580, so not for the "
        "default image)",
        "1 node with 1 x nvidia.com/gpu (Quadro-P5000, too old for CUDA 13, so not for the "
        "default image)",
    ]


def test_the_inventory_takes_no_number_of_karpenters_for_a_product():
    labels = {"nvidia.com/gpu.product": "5577006791947779410", ACCELERATOR: "nvidia-l4"}

    assert "(nvidia-l4, 24Gi)" in describe_nodes([a_node(labels, "1")], "nvidia.com/gpu")
