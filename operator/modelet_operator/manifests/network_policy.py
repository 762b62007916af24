"""The NetworkPolicy of one service's pods, the canary's included."""

import json
import re
from collections.abc import Iterable
from typing import Self

from modelet.errors import InvalidSpec
from modelet.spec.base import KubernetesObject, Schema
from modelet.spec.group import NAME_LABEL
from modelet.spec.pod_api import ADMIN_PORT, GRPC_PORT, HTTP_PORT
from modelet.spec.resource import Spec
from modelet.spec.storage import DOWNLOADED_URI
from modelet_operator.kube.kinds import NETWORK_POLICY, Key, Manifest
from modelet_operator.manifests.children import child_metadata
from modelet_operator.manifests.names import canary_labels, is_canary, own_name
from modelet_operator.manifests.settings import has_packages, uris_in

# To any address, as a cluster's resolver may be a pod, the node, or neither.
_DNS = {"ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]}


class PolicySettings(Schema):
    """From the chart's `networkPolicy`."""

    callers: list[KubernetesObject]
    """The peers that may call a model. Empty for anyone."""
    readers: list[KubernetesObject]
    """The same for the admin port."""
    egress: list[KubernetesObject]
    """The rules for pods that have to connect to anything."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Raises InvalidSpec."""
        try:
            return cls.parse(json.loads(text))
        except (ValueError, InvalidSpec) as error:
            raise InvalidSpec(f"--network-policy cannot be used:\n{error}") from error


def build_network_policy(
    key: Key, settings: PolicySettings, spec: Spec, templates: Iterable[Manifest] = ()
) -> Manifest:
    """`templates` are those of the revisions, whose pods may need what `spec` no longer does."""
    templates, own = list(templates), {"matchLabels": {NAME_LABEL: key.name}}
    serving = _tcp(HTTP_PORT, GRPC_PORT)
    has_canary = spec.canary or any(map(is_canary, templates))
    # The stable pods call the canary's.
    callers = [*settings.callers, {"podSelector": own}] if settings.callers else []
    policy: Manifest = {
        "podSelector": own,
        "policyTypes": ["Ingress"],
        "ingress": [serving | _from(callers), _tcp(ADMIN_PORT) | _from(settings.readers)],
    }
    uris = [*spec.uris, *(uri for template in templates for uri in uris_in(template))]
    installs = spec.runtime.packages or any(map(has_packages, templates))
    # Naming Egress cuts a pod off from all that is not listed, so the others are left as they were.
    if has_canary or installs or any(re.match(DOWNLOADED_URI, uri) for uri in uris):
        to_canary = serving | {"to": [{"podSelector": {"matchLabels": canary_labels(key.name)}}]}
        policy["policyTypes"].append("Egress")
        policy["egress"] = [_DNS, *([to_canary] if has_canary else ()), *settings.egress]
    return NETWORK_POLICY.manifest(child_metadata(key, own_name(key.name)), spec=policy)


def _tcp(*ports: int) -> Manifest:
    return {"ports": [{"protocol": "TCP", "port": port} for port in ports]}


def _from(peers: list[Manifest]) -> Manifest:
    return {"from": peers} if peers else {}
