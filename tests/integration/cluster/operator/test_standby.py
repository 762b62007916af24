"""Of several operators, only the one that holds the Lease acts."""

import signal

from tests.support.operator.api import path_of
from tests.support.resources import a_service
from tests.support.waiting import eventually

LEASE = path_of("leases", "system", "modelet-operator")
NEXT = "https://models.invalid/next.onnx"


def stand_by(standby):
    standby.launch()
    eventually(lambda: "Standing by" in standby.log.read_text(), timeout=60)
    assert standby.get("/readyz").is_success


def test_a_clean_stop_hands_over_as_soon_as_the_last_write_has_ended(namespace, new_operator):
    (leader, leaders), (standby, standbys) = new_operator(), new_operator()
    leader.start("--lease-seconds=3600")
    stand_by(standby)
    namespace.apply(a_service())

    with leaders.holding(lambda call: call.method == "PATCH") as held:
        namespace.patch({"spec": {"service": {"httpPort": 81}}})
        eventually(lambda: held)
        leader.process.terminate()
        eventually(lambda: not leader.leads())
        asked = len(standbys.calls)
        eventually(lambda: len(standbys.calls) >= asked + 2)
        assert namespace.api.get(LEASE)["spec"]["holderIdentity"] == leader.identity
        assert standbys.writes() == []

    assert leader.process.wait(30) == 0
    eventually(standby.leads)
    assert eventually(namespace.status)["url"].endswith(":81")


def test_a_frozen_leader_is_replaced_and_on_waking_writes_nothing_and_exits(
    namespace, new_operator
):
    (leader, leaders), (standby, _) = new_operator(), new_operator()
    leader.start("--lease-seconds=5")
    stand_by(standby)
    namespace.apply(a_service(replicas=0))

    # It freezes in the middle of a step that it would go on to write.
    with leaders.holding(lambda call: call.path.endswith("/pods")) as held:
        namespace.patch({"spec": {"model": {"uri": NEXT}}})
        eventually(lambda: held)
        leader.process.send_signal(signal.SIGSTOP)
    try:
        eventually(standby.leads)
        eventually(namespace.status)
        written = leaders.writes()
    finally:
        leader.process.send_signal(signal.SIGCONT)

    assert leader.process.wait(30) == 1
    assert "Error: Lost the Lease" in leader.log.read_text()
    assert leaders.writes() == written
    assert namespace.api.get(LEASE)["spec"]["holderIdentity"] == standby.identity


def test_a_restarted_holder_does_not_wait_for_itself_and_exits_if_another_takes_over(
    api, new_operator
):
    leader, _ = new_operator()
    spec = {"holderIdentity": leader.identity, "leaseDurationSeconds": 3600}
    lease = {"metadata": {"name": "modelet-operator"}, "spec": spec}
    api.delete(path_of("leases", "system"))
    api.create(path_of("leases", "system"), lease)
    leader.start("--lease-seconds=8")

    api.patch(LEASE, {"spec": {"holderIdentity": "another"}})

    assert leader.process.wait(30) == 1
    assert "Lost the Lease system/modelet-operator to another." in leader.log.read_text()
    assert api.get(LEASE)["spec"]["holderIdentity"] == "another"


def test_an_outage_of_many_terms_ends_no_operator_and_the_holder_goes_on(namespace, new_operator):
    (leader, leaders), (standby, standbys) = new_operator(), new_operator()
    leader.start("--lease-seconds=5")
    stand_by(standby)
    namespace.apply(a_service(replicas=0))

    def asked_for_the_lease(proxy, times):
        def count():
            return sum("/leases" in call.path for call in proxy.calls)

        before = count()
        eventually(lambda: count() >= before + times)

    leaders.refuse = standbys.refuse = lambda call: 503
    eventually(lambda: not leader.leads())
    # Its watches stay open, and all but the Lease works again: it sees an edit, and must not act.
    leaders.refuse = lambda call: "/leases" in call.path and 503
    written, failed = leaders.writes(), leader.metric("reconcile_seconds_count", result="error")
    namespace.patch({"spec": {"model": {"uri": NEXT}}})
    eventually(lambda: leader.metric("reconcile_seconds_count", result="error") > failed)
    standbys.refuse = lambda call: 403  # As an API server does before it has read its roles.
    asked_for_the_lease(standbys, 10)
    standbys.refuse = lambda call: None
    asked_for_the_lease(standbys, 2)
    assert leaders.writes() == written

    leaders.refuse = lambda call: None

    eventually(namespace.status)
    assert (leader.leads(), standby.leads(), standbys.writes()) == (True, False, [])
    assert namespace.api.get(LEASE)["spec"]["holderIdentity"] == leader.identity
