"""Where a service's pods may connect. The integration tests try each flow of a whole release."""

import pytest

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.group import NAME_LABEL
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.network_policy import PolicySettings, build_network_policy
from modelet_operator.manifests.pod import build_pod_template
from tests.support.network_policies import End, allows, deny_all
from tests.support.resources import a_service, several
from tests.support.scaling_resources import a_canary

SETTINGS = PolicySettings.parse({"callers": [], "readers": [], "egress": [{}]})
POD, STORE = End("ml", {NAME_LABEL: "iris"}), End(address="192.0.2.1")
MOUNTED, DOWNLOADED = "pvc://models/iris", "s3://models/iris"


def policy_of(document, *retained):
    defaults = PodDefaults(
        cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="tabular:1"
    )
    templates = (build_pod_template(InferenceService.parse(e), "0", defaults) for e in retained)
    spec = InferenceService.parse(document).spec
    return build_network_policy(Key("ml", "iris"), SETTINGS, spec, templates)


@pytest.mark.parametrize(
    "documents",
    [
        *([a_service(uri=uri)] for uri in (DOWNLOADED, "https://a.invalid/m", "hf://a/b")),
        [several({"name": "a", "uri": MOUNTED}, {"name": "b", "uri": DOWNLOADED})],
        [a_service(uri=MOUNTED, canary=a_canary(uri=DOWNLOADED))],
        [a_service(uri=MOUNTED), a_service(uri=DOWNLOADED)],
        [a_service(uri=MOUNTED, runtime={"packages": ["spacy"]})],
        [a_service(uri=MOUNTED), a_service(uri=MOUNTED, runtime={"packages": ["spacy"]})],
    ],
    ids=[
        *("bucket", "web", "hub", "one of several", "the canary's", "an earlier revision's"),
        *("packages", "an earlier revision's packages"),
    ],
)
def test_pods_may_download_while_any_model_needs_that(documents):
    assert allows([deny_all("ml"), policy_of(*documents)], POD, STORE, 443)


@pytest.mark.parametrize("uri", [MOUNTED, "configmap://models/iris.onnx"])
def test_pods_that_download_nothing_connect_as_their_namespace_lets_them(uri):
    policy = policy_of(a_service(uri=uri))

    assert allows([policy], POD, STORE, 443)
    assert not allows([deny_all("ml"), policy], POD, STORE, 443)


@pytest.mark.parametrize("text", ["{", "[]", '{"callers": []}'])
def test_a_mistaken_flag_is_named(text):
    with pytest.raises(InvalidSpec, match="--network-policy"):
        PolicySettings.from_json(text)
