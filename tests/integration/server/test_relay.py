"""The container that reads a pod's contract from the inside."""

import threading

from modelet.cli.pod import relay
from modelet.spec import pod_api
from tests.support.models import constant
from tests.support.pods import free_ports, pod
from tests.support.waiting import eventually


def test_it_waits_for_the_server_and_needs_no_token(tmp_path, monkeypatch, caplog):
    ports, report = free_ports(), tmp_path / "relayed"
    monkeypatch.setattr(pod_api, "ADMIN_PORT", ports["ADMIN_PORT"])
    monkeypatch.setattr(pod_api, "TERMINATION_LOG", report)
    (tmp_path / "TOKENS_FOLDER").mkdir()
    (tmp_path / "TOKENS_FOLDER/caller").write_text("a-token-that-is-long-enough")
    auth = {"bearerTokens": {"secretName": "tokens"}}

    relaying = threading.Thread(target=relay, daemon=True)
    relaying.start()
    eventually(lambda: "does not answer yet" in caplog.text)
    with pod(tmp_path, "127.0.0.1", ports, constant(1), auth=auth) as started:
        relaying.join(60)
        contract = started.admin.get("/status").json()["contract"]

    assert pod_api.Relayed.decode(report.read_text()).contract == contract
