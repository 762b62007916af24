"""Records in a real bucket, for the command and for real pods."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from modelet.errors import RecordsUnreadable
from modelet.gate.replay.records import newest_first, newest_of
from modelet.spec import pod_api
from tests.support.cli import modelet
from tests.support.models import constant, write_model
from tests.support.pods import STABLE, free_ports, pod_from
from tests.support.replay import adds, as_file
from tests.support.waiting import eventually


@pytest.fixture
def capture(seaweed, setenv, tmp_path):
    """Adds a file of records, and gives the capture's URI."""
    setenv(**seaweed.environment)

    def capture(*records, content=None):
        name, own = as_file(*records)
        seaweed.bucket().put(f"{tmp_path.name}/{name}", content or own)
        return f"s3://models/{tmp_path.name}"

    return capture


def settings(*models):
    return json.dumps({"format": 1, "name": "m", "revision": STABLE, "models": models})


def verdicts(pod):
    own = pod.admin.get("/status").json()["replay"]["m"]
    return [(each["version"], each["agreed"], each["requests"]) for each in own]


def test_a_bucket_is_read_newest_first_and_no_further_than_needed(capture, tmp_path):
    old = replace(record := adds(1), timestamp=record.timestamp - timedelta(days=3))
    capture(old, content=b"damaged")
    made = [adds(1) for _ in range(4)]
    capture(*made[0::2])
    uri = capture(*made[1::2])

    assert list(newest_of(uri, ["m"], 4)) == made[::-1]
    model = write_model(tmp_path, constant(1))
    assert "4 of 4" in modelet("replay", f"{uri}/", model, "--since", "1d").stdout
    with pytest.raises(RecordsUnreadable, match=rf"{uri}/date=\S+ is not a whole gzip file"):
        modelet("replay", uri, model)


def test_an_empty_folder_has_no_records_and_a_store_that_refuses_is_unreadable(capture, setenv):
    uri = capture(adds(1))
    assert not list(newest_first(f"{uri}-other"))
    with pytest.raises(RecordsUnreadable, match="has no 'no-such-bucket'"):
        list(newest_first("s3://no-such-bucket/m"))
    setenv(AWS_SECRET_ACCESS_KEY="wrong")
    with pytest.raises(RecordsUnreadable, match="refused access"):
        list(newest_first(uri))


def test_a_server_with_no_credentials_replays_what_its_init_container_fetched(
    capture, seaweed, tmp_path
):
    uri = capture(adds(9), adds(1), adds(2), adds(9, model="other"))
    write_model(tmp_path / "source/pvc/models", constant(1))
    model = {"uri": "pvc://models", "replay": {"uri": uri, "requests": 2, "minAgreement": 0.5}}
    secret = [name for name in seaweed.environment if "KEY" in name]
    with pod_from(tmp_path, "127.0.0.1", free_ports(), settings(model), withheld=secret) as pod:
        assert verdicts(pod) == [(1, 1, 2)]


def test_a_server_that_polls_reads_the_records_of_each_versions_time(
    capture, seaweed, setenv, tmp_path
):
    uri, folder = capture(adds(1)), tmp_path / "source/pvc/models"
    write_model(folder / "1", constant(1))
    setenv(**{pod_api.PRIVATE_PREFIX + name: each for name, each in seaweed.environment.items()})
    replay, versions = {"uri": uri, "requests": 1}, {"pollSeconds": 0.1}
    given = settings({"uri": "pvc://models", "replay": replay, "versions": versions})
    with pod_from(tmp_path, "127.0.0.1", free_ports(), given, withheld=seaweed.environment) as pod:
        write_model(folder / "2", constant(2))
        eventually(lambda: "ReplayFailed" in pod.admin.get("/status").text)
        assert verdicts(pod) == [(1, 1, 1)]

        capture(adds(3))
        write_model(folder / "3", constant(3))
        eventually(lambda: verdicts(pod) == [(3, 1, 1)])
