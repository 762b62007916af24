from modelet.spec.activator_api import ACTIVATOR_PORTS
from modelet_operator.scaling.ports import QUARANTINE_SECONDS, with_port_for


def port_of(uid, ledger):
    return next((int(port) for port, holder in ledger.items() if holder == uid), None)


def test_a_service_keeps_its_pair_and_a_freed_one_is_not_given_out_while_others_are_unused():
    ledger = with_port_for("a", {}, living={"a"}, now=0)
    ledger = with_port_for("b", ledger, living={"a", "b"}, now=0)
    assert with_port_for("a", ledger, living={"a", "b"}, now=9) == ledger

    for uid, now in (("c", 10), ("d", 10**6)):
        ledger = with_port_for(uid, ledger, living={"b", "c", "d"}, now=now)

    assert [port_of(uid, ledger) for uid in "abcd"] == [None, 10002, 10004, 10006]


def test_when_all_were_used_the_longest_free_one_comes_back_after_its_quarantine():
    ledger = {str(port): f"uid-{port}" for port in ACTIVATOR_PORTS}
    living = {*ledger.values(), "new"} - {"uid-20000"}
    ledger = with_port_for("new", ledger, living=living, now=0)
    living.remove("uid-10000")

    early = with_port_for("new", ledger, living=living, now=QUARANTINE_SECONDS - 1)

    assert port_of("new", early) is None
    assert port_of("new", with_port_for("new", early, living=living, now=10**6)) == 20000
