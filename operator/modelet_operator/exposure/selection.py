"""Which of a Gateway's listeners a route attaches to. Pure.

A route that names none attaches to all that fit. Its status would then not tell whether one of
them has TLS, and the model would be served in the clear beside it.
"""

from modelet_operator.kube.kinds import Kind, Manifest


def choose_listener(
    gateway: Manifest, kind: Kind, *, host: str, namespace: str, section: str | None
) -> Manifest | None:
    """HTTPS before HTTP, and then the most exact host name, which is the one that gets requests."""
    is_local = gateway["metadata"]["namespace"] == namespace
    fitting = (
        listener
        for listener in gateway["spec"]["listeners"]
        if section in (None, listener["name"])
        and listener["protocol"] in ("HTTP", "HTTPS")
        and _covers(listener.get("hostname"), host)
        and _allows(listener.get("allowedRoutes", {}), kind, is_local=is_local)
    )
    return max(fitting, key=_rank, default=None)


def _covers(pattern: str | None, host: str) -> bool:
    if pattern and pattern.startswith("*."):
        return host.endswith(pattern[1:])
    return pattern in (None, host)


def _allows(allowed: Manifest, kind: Kind, *, is_local: bool) -> bool:
    """We cannot read a namespace's labels, so a selector is left to the Gateway's controller."""
    kinds = [each["kind"] for each in allowed.get("kinds", ())]
    only_local = allowed.get("namespaces", {}).get("from", "Same") == "Same"
    return (not kinds or kind.name in kinds) and (is_local or not only_local)


def _rank(listener: Manifest) -> tuple[bool, int, bool]:
    exactness = len(listener.get("hostname", "").removeprefix("*"))
    return listener["protocol"] == "HTTPS", exactness, listener["port"] in (80, 443)
