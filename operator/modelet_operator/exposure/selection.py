"""Which IngressClass an Ingress gets, and which of a Gateway's listeners a route gets. Pure.

The API server fills in the default class only when an Ingress is created, which may be before any
controller is installed. A route that names no listener attaches to all that fit. Its status would
then not tell whether one of them has TLS, and the model would be served in the clear beside it.
"""

from collections.abc import Mapping

from modelet_operator.kube.kinds import Key, Kind, Manifest

_DEFAULT = "ingressclass.kubernetes.io/is-default-class"


def unnamed_class(classes: Mapping[Key, Manifest] | None, *, present: str | None) -> str | None:
    """`classes` is None where we may not read them.

    It keeps the one it has, as another controller has another address, which no DNS record names.
    """
    if classes is None or (present and Key("", present) in classes):
        return present
    defaults = (
        (metadata["creationTimestamp"], key.name)
        for key, each in classes.items()
        if (metadata := each["metadata"]).get("annotations", {}).get(_DEFAULT) == "true"
    )
    # Of several, the newest, as the API server chooses.
    return max(defaults, default=("", None))[1]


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
