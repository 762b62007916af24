"""From the last release's chart and images to this checkout's. `make test-upgrade` runs it."""

import os

import pytest

from tests.e2e.harness.iris import EXAMPLE, RETRAINED, SLEEPY, a_model, calls, under_load
from tests.support.checkout import checkout_of
from tests.support.images import build_images
from tests.support.node import Node

RELEASE = os.environ.get("UPGRADE_FROM", "6a98b82")
CANARY = {"percent": 50, "model": {"uri": "configmap://models/next.onnx"}}


@pytest.fixture
def first_install(installation, _turns, tmp_path):
    """As the release's own `make install` does it."""
    release = checkout_of(RELEASE, tmp_path)
    if isinstance(installation.cluster, Node):
        build_images(release, ("runtime", "operator"))
    installation.install(release)
    _turns.open()


def running(namespace):
    """What a restart of any pod, or a change to any Deployment, would alter."""
    pods = {
        pod["metadata"]["uid"]: [
            each["restartCount"] for each in pod["status"]["containerStatuses"]
        ]
        for pod in namespace.pods("iris")
    }
    templates = {e["metadata"]["name"]: e["spec"]["template"] for e in namespace.deployments()}
    return pods, templates


def test_an_upgrade_under_load_restarts_no_model_pod_and_loses_no_request(
    first_install, installation, namespace
):
    namespace.upload("models", {"stable.onnx": EXAMPLE.onnx, "next.onnx": RETRAINED.onnx})
    asleep = namespace.serve("sleepy", model=a_model("stable.onnx"), autoscaling=SLEEPY)
    stable = namespace.serve("iris", model=a_model("stable.onnx"), replicas=2, canary=CANARY)
    namespace.wait_for_reason("iris", "CanaryServing", "True", "Serving")
    revisions = {stable: EXAMPLE, namespace.status("iris")["canary"]["servingRevision"]: RETRAINED}
    namespace.wait_until_asleep("sleepy")
    before, old_image = running(namespace), installation.image("cpu")

    with under_load(namespace, revisions):
        installation.install()
        # The new operator has dealt with a service once it says this.
        for name in ("iris", "sleepy"):
            namespace.wait_for_reason(name, "UpToDate", "False", "OlderImage")
        namespace.wait_for_reason("iris", "CanaryServing", "True", "Serving")
        assert namespace.wait_until_ready("iris") == stable

        # The new activator and operator wake a revision that the release made.
        with namespace.caller.load(*calls("sleepy")[0], on="now") as woken:
            namespace.caller.give("now")
            namespace.wait_until_awake("sleepy")
        assert {each.reply.revision for each in woken} == {asleep}
        for each in woken:
            EXAMPLE.assert_gave(each.reply)

        assert installation.image("cpu") != old_image
        assert running(namespace) == before
        assert len(before[0]) == 3

        promoted = namespace.serve("iris", model=a_model("next.onnx"))
        revisions[promoted] = RETRAINED
        namespace.wait_until_only("iris", promoted)

    (pod,) = namespace.pods("iris")
    assert pod["spec"]["containers"][0]["image"] == installation.image("cpu")
