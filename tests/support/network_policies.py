"""Which connections NetworkPolicies allow, by Kubernetes' documented rules.

The test cluster's network enforces none, so this stands in for a network plugin's reading of them.
"""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network


@dataclass(frozen=True)
class End:
    """A pod, or with an `address` something outside the pods' network."""

    namespace: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    address: str | None = None


def deny_all(namespace):
    spec = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    return {"metadata": {"namespace": namespace}, "spec": spec}


def allows(policies, source: End, target: End, port: int, protocol="TCP") -> bool:
    """Both ends must agree."""
    return _lets(policies, "Egress", source, target, port, protocol) and _lets(
        policies, "Ingress", target, source, port, protocol
    )


def _lets(policies, direction, own, other, port, protocol):
    isolating = [
        each["spec"]
        for each in policies
        if each["metadata"]["namespace"] == own.namespace
        and direction in each["spec"]["policyTypes"]
        and _selects(each["spec"]["podSelector"], own.labels)
    ]
    side = "from" if direction == "Ingress" else "to"
    return not isolating or any(
        _any_or_all(rule.get(side), lambda peer: _is_peer(peer, other, own.namespace))
        and _any_or_all(rule.get("ports"), lambda entry: _has_port(entry, port, protocol))
        for spec in isolating
        for rule in spec.get(direction.lower(), ())
    )


def _any_or_all(entries, matches):
    return not entries or any(map(matches, entries))


def _has_port(entry, port, protocol):
    first, last = entry.get("port", 1), entry.get("endPort", entry.get("port", 65535))
    return entry.get("protocol", "TCP") == protocol and first <= port <= last


def _is_peer(peer, end, home):
    if block := peer.get("ipBlock"):
        blocks = (block["cidr"], *block.get("except", ()))
        within = [end.address and ip_address(end.address) in ip_network(each) for each in blocks]
        return within[0] and not any(within[1:])
    if end.address:
        return False
    name = "kubernetes.io/metadata.name"
    namespaces = peer.get("namespaceSelector", {"matchLabels": {name: home}})
    return _selects(namespaces, {name: end.namespace}) and _selects(
        peer.get("podSelector", {}), end.labels
    )


def _selects(selector, labels):
    def holds(term):
        is_in, exists = labels.get(term["key"]) in term.get("values", ()), term["key"] in labels
        outcomes = {"In": is_in, "NotIn": not is_in, "Exists": exists, "DoesNotExist": not exists}
        return outcomes[term["operator"]]

    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        map(holds, selector.get("matchExpressions", ()))
    )
