import asyncio
import json
from base64 import b64decode
from urllib.parse import urlsplit

import pytest
import yaml

from modelet.activator import watch
from modelet.activator.watch import api_client
from modelet.errors import StartupError
from modelet.spec.group import NAME_LABEL
from tests.support.activator.calls import predict, predicted
from tests.support.activator.process import activating
from tests.support.activator.slices import PORT, activator_slice, pod_slice
from tests.support.lax_authority import verify_strictly
from tests.support.waiting import eventually


def listings(feed):
    return sum("watch" not in query for query in feed.queries)


def test_it_serves_on_through_an_outage_and_then_catches_up(start, feed, pods):
    doomed = activator_slice("doomed", PORT + 2)
    activator = start(activator_slice(), pods.slice(pods.one), doomed, services=2)

    feed.hang_up(failure=503)
    eventually(lambda: "answered 503" in activator.log.read_text())
    assert predicted(predict(activator.http())) == 1
    assert activator.admin.get("/readyz").status_code == 200

    feed.delete(doomed)
    feed.put(pods.slice(pods.two))
    feed.rotate_token("second")
    feed.hang_up()
    eventually(lambda: not activator.demand_of("doomed"))
    assert predicted(predict(activator.http())) == 2


def test_it_goes_on_from_a_bookmark_and_lists_again_only_when_that_is_too_old(start, feed):
    activator = start(activator_slice())
    feed.bookmark()

    def resumes_from_the_bookmark():
        is_so = feed.queries[-1].get("resourceVersion") == str(len(feed.events))
        feed.hang_up()
        return is_so

    eventually(resumes_from_the_bookmark, interval=0.3)
    assert listings(feed) == 1

    with feed.changed:
        feed.hang_up()
        feed.delete(activator_slice())
        feed.compact()
    eventually(lambda: not activator.demand_of())
    assert listings(feed) == 2


def test_it_is_not_ready_before_it_has_listed(start, feed):
    feed.hang_up(failure=403)
    activator = start(activator_slice(), services=0)
    eventually(lambda: "answered 403" in activator.log.read_text())
    assert activator.admin.get("/readyz").status_code == 503
    assert activator.admin.get("/healthz").status_code == 200

    feed.hang_up()
    eventually(lambda: activator.admin.get("/readyz").status_code == 200)


def follow(monkeypatch, port, account, namespace, scenario):
    """Runs `scenario` with a watch that is running."""
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
    verify_strictly(monkeypatch)

    async def both():
        async with api_client(account) as client, asyncio.TaskGroup() as tasks:
            watching = watch.SliceWatch(client, namespace, lambda: None)
            task = tasks.create_task(watching.run())
            await asyncio.to_thread(scenario, watching)
            task.cancel()

    asyncio.run(both())


def test_a_silent_watch_is_replaced(feed, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", 1)
    monkeypatch.setattr(watch, "PATIENCE_SECONDS", 0.5)
    feed.is_silent = True

    def scenario(watching):
        eventually(lambda: "watch" in feed.queries[-1])
        feed.is_silent = False
        feed.put(activator_slice())
        eventually(lambda: watching.slices)

    follow(monkeypatch, feed.port, feed.account, None, scenario)


def test_outside_a_pod_it_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(StartupError, match="install the chart"):
        api_client(tmp_path)
    with pytest.raises(StartupError, match="automountServiceAccountToken"):
        follow(monkeypatch, 1, tmp_path, None, None)


def test_it_follows_a_real_api_server_with_only_the_rights_to_list_and_watch(
    control_plane, tmp_path, monkeypatch
):
    kubectl, here = control_plane.kubectl, {"namespace": "activated"}
    kubectl("create", "namespace", "activated")
    for arguments in (
        ("serviceaccount", "activator"),
        ("role", "activator", "--verb=list,watch", "--resource=endpointslices"),
        ("rolebinding", "activator", "--role=activator", "--serviceaccount=activated:activator"),
    ):
        kubectl("create", "-n", "activated", *arguments)
    config = yaml.safe_load(control_plane.kubeconfig_for("activated", "activator").read_text())
    cluster = config["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(config["users"][0]["user"]["token"])
    (tmp_path / "ca.crt").write_bytes(b64decode(cluster["certificate-authority-data"]))
    port = urlsplit(cluster["server"]).port

    def change(verb, *items):
        kubectl(verb, "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    slices = [activator_slice(f"m{n}", PORT + 2 * n, **here) for n in range(6)]
    unlabelled = activator_slice("unlabelled", PORT + 100, **here)
    del unlabelled["metadata"]["labels"][NAME_LABEL]
    change("apply", *slices[:5], unlabelled, pod_slice([], (8080, 8081), **here))

    flags = ("--namespace=activated", "--namespace=forbidden")
    with activating(tmp_path / "log", port, tmp_path, *flags) as activator:
        eventually(lambda: activator.admin.get("/readyz").status_code == 200)
        eventually(
            lambda: set(activator.demand().services) == {f"activated/m{n}" for n in range(5)}
        )
        change("delete", slices[0])
        change("apply", slices[5])
        later = {f"activated/m{n}" for n in range(1, 6)}
        eventually(lambda: set(activator.demand().services) == later)

    def listed_in_pages(watching):
        eventually(lambda: watching.has_listed)
        assert {str(each.owner) for each in watching.slices.values()} == later

    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    follow(monkeypatch, port, tmp_path, "activated", listed_in_pages)
