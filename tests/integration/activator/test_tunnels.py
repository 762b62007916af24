"""A service with TLS is woken by an activator that has no key."""

import ssl
import time
from contextlib import suppress

import grpc
import httpx
import pytest
import trustme

from modelet.activator.run import DRAIN_SECONDS
from tests.support.activator.calls import infer, inferred, predict, predicted
from tests.support.activator.slices import PORT, activator_slice, pod_slice
from tests.support.models import constant
from tests.support.mounted_secrets import mount, tls_secret, trusting
from tests.support.pods import free_ports, pod
from tests.support.waiting import eventually

AUTHORITY, HOST = trustme.CA(), "127.0.7.50"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A pod of 'm'. Gives its ports."""
    folder, ports = tmp_path_factory.mktemp("pod"), free_ports()
    mount(folder / "TLS_FOLDER", tls_secret(AUTHORITY, HOST, "m.invalid"))
    with pod(folder, HOST, ports, constant(1), tls={"secretName": "t"}, authority=AUTHORITY):
        yield ports["HTTP_PORT"], ports["GRPC_PORT"]


def hello():
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        trusting(AUTHORITY).wrap_bio(ssl.MemoryBIO(), sent, server_hostname="m").do_handshake()
    return sent.read()


def test_a_connection_is_held_and_then_passed_through_and_only_to_its_own_service(
    start, feed, secured, background
):
    slices = activator_slice(tls=True), activator_slice("other", PORT + 2, tls=True)
    activator = start(*slices, services=2)
    named = {"extensions": {"sni_hostname": "m.invalid"}}
    credentials = grpc.ssl_channel_credentials(AUTHORITY.cert_pem.bytes())
    options = [("grpc.ssl_target_name_override", "m.invalid")]
    with (
        httpx.Client(
            base_url=f"https://{activator.host}:{PORT}", verify=trusting(AUTHORITY), timeout=60
        ) as client,
        grpc.secure_channel(f"{activator.host}:{PORT + 1}", credentials, options) as channel,
    ):
        over_http = background(predict, client, 10, size=2**21, **named)
        over_grpc = infer(channel, 20, wait_for_ready=True)
        activator.wait_until_holding(2)
        feed.put(pod_slice([HOST], secured))

        assert (predicted(over_http.result()), inferred(over_grpc)) == (11, 21)
        assert predicted(predict(client, 1, **named)) == 2
        assert activator.demand_of().held == 0
    eventually(lambda: activator.metric("used_bytes") == 0)

    # The address that the other service's slice lists has passed to a pod of 'm'.
    feed.put(pod_slice([HOST], secured, name="other"))
    activator.connect(PORT + 2).sendall(hello())
    eventually(lambda: "is not a pod of shop/other" in activator.log.read_text())
    assert activator.metric("forwarded_total", service="other") == 0


def test_only_a_handshake_wakes_and_it_is_held_no_longer_than_its_caller_or_the_timeout(
    start, feed, pods
):
    activator = start(activator_slice(tls=True))
    activator.connect().close()
    plain = activator.connect()
    plain.sendall(b"GET /v1/models/m HTTP/1.1\r\n\r\n")
    assert plain.recv(1) == b""
    assert activator.demand_of().idle_seconds is None

    with activator.connect() as impatient:
        impatient.sendall(hello())
        activator.wait_until_holding(1)
    activator.wait_until_holding(0)

    feed.put(activator_slice(tls=True, seconds=1), activator_slice("later", PORT + 2))
    eventually(lambda: activator.demand_of("later"))
    patient = activator.connect()
    patient.sendall(hello())
    assert patient.recv(1) == b""
    assert activator.metric("refused_total", service="m", cause="timeout") == 1

    feed.put(activator_slice(), pods.slice(pods.one))
    assert eventually(lambda: predicted(predict(activator.http(), 1))) == 2


def test_a_stopping_activator_closes_a_connection_only_when_no_request_could_be_on_it(
    start, feed, secured
):
    def connect(activator):
        return trusting(AUTHORITY).wrap_socket(activator.connect(), server_hostname="m.invalid")

    slowest = DRAIN_SECONDS + 4
    activator = start(
        activator_slice(tls=True, request_seconds=slowest), pod_slice([HOST], secured)
    )
    with connect(activator) as idle, connect(activator) as slow:
        slow.sendall(b"GET /v1/models/m HTTP/1.1\r\n")

        activator.process.terminate()
        time.sleep(DRAIN_SECONDS + 1)  # The silence is what is tested.
        slow.sendall(b"Host: m\r\nConnection: close\r\n\r\n")

        assert slow.recv(12) == b"HTTP/1.1 200"
        slow.close()
        assert activator.process.wait(60) == 0
        assert idle.recv(1) == b""
