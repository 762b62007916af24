"""With a certificate, the HTTP and gRPC ports speak only TLS, and follow its changes."""

import json
import socket
from contextlib import ExitStack

import grpc
import httpx
import pytest
import trustme

from modelet.errors import SecretInvalid
from modelet.transport.certificate import Certificate
from tests.support.activator.calls import (
    PREDICT,
    head,
    infer,
    inferred,
    is_reset,
    predict,
    predicted,
    read_reply,
)
from tests.support.models import constant
from tests.support.mounted_secrets import channel_to, mount, tls_secret, trusting
from tests.support.pods import CANARY, STABLE, free_ports, pod
from tests.support.waiting import eventually

HOSTS = "127.0.9.11", "127.0.9.12"
AUTHORITY = trustme.CA()


@pytest.fixture
def start_pod(tmp_path):
    ports = free_ports()
    with ExitStack() as running:

        def start(index, secret, **settings):
            folder = tmp_path / str(index)
            mount(folder / "TLS_FOLDER", secret)
            settings |= {"tls": {"secretName": "tls"}, "authority": AUTHORITY}
            return running.enter_context(
                pod(folder, HOSTS[index], ports, constant(index + 1), **settings)
            )

        yield start


def answers(to, authority):
    """Over new connections."""
    with (
        httpx.Client(base_url=to.http.base_url, verify=trusting(authority)) as client,
        channel_to(to.server.grpc_address, authority) as channel,
    ):
        call = infer(channel)
        assert call.code() == grpc.StatusCode.OK
        return predicted(predict(client)), inferred(call)


def test_it_serves_any_size_over_tls_and_nothing_without(start_pod):
    server = start_pod(0, tls_secret(AUTHORITY, *HOSTS))
    url, rows = server.http.base_url, list(range(200_000))

    assert answers(server, AUTHORITY) == (1, 1)
    reply = server.http.post(PREDICT, json={"instances": rows})
    assert reply.json()["predictions"] == [row + 1 for row in rows]
    plain = socket.create_connection((url.host, url.port))
    with trusting(AUTHORITY).wrap_socket(plain, server_hostname=url.host) as connection:
        connection.sendall(head(f"content-length: {2**30}"))
        assert read_reply(connection)[0] == 413
    with pytest.raises(httpx.TransportError):
        httpx.get(url.copy_with(scheme="http"))
    with channel_to(server.server.grpc_address) as channel:
        assert infer(channel).code() == grpc.StatusCode.UNAVAILABLE
    assert server.admin.get("/readyz").status_code == 200
    server.server.process.terminate()
    assert server.server.process.wait(60) == 0
    assert "Traceback" not in server.server.log.read_text()


def test_a_caller_that_does_not_read_is_dropped_and_an_idle_one_delays_no_stop(start_pod):
    limits = {"maxTransferSeconds": 1}
    server = start_pod(0, tls_secret(AUTHORITY, *HOSTS), limits=limits)
    url, body = server.http.base_url, json.dumps({"instances": [1e12] * 2**20}).encode()

    plain = socket.create_connection((url.host, url.port))
    with trusting(AUTHORITY).wrap_socket(plain, server_hostname=url.host) as deaf:
        deaf.sendall(head(f"content-length: {len(body)}") + body)
        eventually(lambda: is_reset(deaf))

    patient = start_pod(1, tls_secret(AUTHORITY, *HOSTS), limits={"maxTransferSeconds": 3600})
    assert predicted(predict(patient.http)) == 2
    patient.server.process.send_signal(2)
    assert patient.server.process.wait(60) == 0
    assert "timeout graceful shutdown exceeded" not in patient.server.log.read_text()


def test_a_new_certificate_reaches_new_connections_and_a_broken_one_none(start_pod):
    server, other = start_pod(0, tls_secret(AUTHORITY, *HOSTS)), trustme.CA()
    assert (predicted(predict(server.http)), inferred(infer(server.channel))) == (1, 1)
    renewed = tls_secret(other, *HOSTS, key_type=trustme.KeyType.RSA)

    mount(server.folder / "TLS_FOLDER", renewed | {"tls.key": "damaged"})
    eventually(lambda: "The last certificate stays" in server.server.log.read_text())
    assert answers(server, AUTHORITY) == (1, 1)

    mount(server.folder / "TLS_FOLDER", renewed)
    eventually(lambda: "get the new certificate" in server.server.log.read_text())
    assert answers(server, other) == (1, 1)
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.get(server.http.base_url, verify=trusting(AUTHORITY))


@pytest.mark.parametrize("name", ["m.shop.svc", "*.shop.svc"])
def test_the_hop_trusts_only_a_canary_with_the_same_certificate(start_pod, name):
    issuer = AUTHORITY.create_child_ca()
    secret = tls_secret(issuer, name, HOSTS[0])
    stable = start_pod(0, secret)
    canary = start_pod(1, secret, revision=CANARY, canaryOf=STABLE)
    stable.share(100, canary.host)
    assert answers(stable, AUTHORITY) == (2, 2)

    renewed = tls_secret(issuer, name, HOSTS[0])
    mount(canary.folder / "TLS_FOLDER", renewed)
    eventually(lambda: "get the new certificate" in canary.server.log.read_text())
    stable.share(100, "127.0.9.13", pods=0)  # So that it connects anew.
    stable.share(100, canary.host, pods=0)
    eventually(lambda: stable.forwards("no_pod") > 20 or not answers(stable, AUTHORITY))
    assert answers(stable, AUTHORITY) == (1, 1)

    mount(stable.folder / "TLS_FOLDER", renewed)
    eventually(lambda: answers(stable, AUTHORITY) == (2, 2))


def test_off_the_cluster_it_comes_from_two_files(start, service_file, tmp_path):
    mount(tmp_path / "tls", tls_secret(AUTHORITY, "127.0.0.1"))
    flags = "--tls-cert", tmp_path / "tls/tls.crt", "--tls-key", tmp_path / "tls/tls.key"

    server = start(service_file(constant(1)), *flags, verify=trusting(AUTHORITY))

    assert (server.url[:6], predicted(predict(server.client))) == ("https:", 1)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        (None, "Cannot read tls.key of the Secret"),
        ("hunter2", "as PEM"),
        (tls_secret(AUTHORITY, "other")["tls.key"], "that one's key"),
    ],
    ids=["missing", "not PEM", "another's"],
)
def test_a_pair_that_cannot_be_used_is_refused_in_plain_words(tmp_path, key, words):
    secret = tls_secret(AUTHORITY, "m") | {"tls.key": key}
    mount(tmp_path, {name: value for name, value in secret.items() if value})

    with pytest.raises(SecretInvalid, match=words):
        Certificate(tmp_path / "tls.crt", tmp_path / "tls.key", source="the Secret")
