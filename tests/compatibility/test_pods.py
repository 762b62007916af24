"""What passes between the operator and a pod, when one of them is the release's."""

import base64
import json
import shutil
import zlib
from contextlib import ExitStack
from pathlib import PurePosixPath

import pytest

from modelet.spec import pod_api
from tests.support.models import constant, identity, write_model
from tests.support.pods import free_ports, pod_from
from tests.support.release import VOLUME, recorded

PODS = recorded("pods.json")
FAILURES = recorded("failures.json")
# The keys that pins and contracts have gained since. The release's lack them, and must still hold.
ADDED = {"adapterDigest", "prompt", "truncate_dim"}


@pytest.fixture
def volume(tmp_path):
    return shutil.copytree(VOLUME, tmp_path / "source/pvc/models")


@pytest.fixture
def start(tmp_path, volume, downloads):
    """Starts a real pod with the release's settings, less these keys of its revision's config."""
    with ExitStack() as running:

        def start(name, *without):
            config = json.loads(PODS[name]["config"]) | dict.fromkeys(without)
            settings = PODS[name]["settings"]
            pod = pod_from(tmp_path, "127.0.0.1", free_ports(), settings, json.dumps(config))
            return running.enter_context(pod)

        yield start


@pytest.fixture
def report(tmp_path):
    return lambda: json.loads((tmp_path / "TERMINATION_LOG").read_bytes(), object_hook=less_added)


def less_added(document):
    return {key: value for key, value in document.items() if key not in ADDED}


def unpacked(contract):
    """Another build of zlib may pack the same text differently."""
    return json.loads(zlib.decompress(base64.b85decode(contract)), object_hook=less_added)


def assert_serves_every_model(pod, name):
    for model in json.loads(PODS[name]["settings"])["models"]:
        reply = pod.http.get(f"/v2/models/{model.get('name', name)}/ready")
        assert reply.status_code == 200, reply.text


@pytest.mark.parametrize("name", PODS)
def test_a_later_pod_holds_to_the_pin_and_the_contract_and_serves(name, start, report):
    assert_serves_every_model(start(name), name)

    assert report() == json.loads(PODS[name]["laterReport"])


@pytest.mark.parametrize("name", PODS)
def test_a_first_pod_reports_the_same_digests_pin_and_contract(name, start, report):
    assert_serves_every_model(start(name, "pin"), name)

    ours, theirs = report(), json.loads(PODS[name]["firstReport"])
    offered, kept = unpacked(ours.pop("contract")), unpacked(theirs.pop("contract"))
    assert ours == theirs
    # A fingerprint takes in the added keys too. The pod serves, so the old one still holds.
    assert offered == kept or "fingerprint" in offered.keys() & kept.keys()


def test_the_pin_still_refuses_other_bytes(start, volume, report):
    write_model(volume, constant(1), "half.onnx")

    with pytest.raises(AssertionError, match="no longer holds the bytes"):
        start("plain")

    assert report()["reason"] == "PinLost"


@pytest.mark.parametrize(("name", "file"), [("plain", "half.onnx"), ("wide", "wide.onnx")])
def test_the_contract_still_refuses_a_model_that_breaks_it(name, file, start, volume, report):
    write_model(volume, identity("double"), file)

    with pytest.raises(AssertionError, match="would break callers"):
        start(name, "pin")

    assert report()["reason"] == "ContractBroken"


@pytest.mark.parametrize("name", PODS)
def test_reports_and_a_revisions_config_are_read_whole(name):
    """These readers pass over a key that they do not know, so a renamed one would be lost."""
    for message in (PODS[name]["firstReport"], PODS[name]["laterReport"]):
        assert pod_api.Fetched.decode(message).encode().decode() == message
    config = json.loads(PODS[name]["config"])
    read = pod_api.RevisionConfig.parse(config)
    assert read.model_dump(by_alias=True, exclude_unset=True) == config


@pytest.mark.parametrize("reason", FAILURES)
def test_a_failure_is_read_whole(reason):
    message = FAILURES[reason]

    failure = pod_api.Failure.decode(message)

    assert (failure.reason, failure.encode().decode()) == (reason, message)


def test_a_pod_looks_where_the_releases_template_mounts_things():
    ours = {str(each) for each in vars(pod_api).values() if isinstance(each, PurePosixPath)}

    assert ours >= set(recorded("paths.json"))
