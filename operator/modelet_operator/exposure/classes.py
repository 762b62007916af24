"""The class of an Ingress whose service names none. Pure.

The API server fills the default in only when an Ingress is created, which may be before any
controller is installed.
"""

from collections.abc import Mapping

from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.names import Key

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
