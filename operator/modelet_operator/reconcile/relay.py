"""Gets the contract from a pod whose admin port the operator cannot reach.

An ephemeral container reads it from inside the pod, and ends with it as its termination message.
That takes no restart, no room for a further pod, and no second load of the models.
"""

import logging
from collections.abc import Collection, Iterable

from modelet.spec import pod_api
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.containers import RELAY_CONTAINER, SERVER_CONTAINER
from modelet_operator.rollout.revisions import Revision

logger = logging.getLogger(__name__)


async def write_relays(
    api: Api, pods: list[Manifest], revisions: Iterable[Revision], *, silent: Collection[str]
) -> None:
    """`silent` has the names of the pods that were asked in vain."""
    chosen = {_next_to_relay(each, silent) for each in revisions if each.record.contract_unread}
    for pod in pods:
        if (name := pod["metadata"]["name"]) in chosen:
            try:
                await api.add_ephemeral_container(pod, build_relay(pod))
            except ApiError as error:
                # It holds up nothing but the next change, which then says so.
                logger.warning("The pod %s gets no container for its contract: %s", name, error)


def _next_to_relay(revision: Revision, silent: Collection[str]) -> str | None:
    """One pod at a time."""
    if any(pod.relay == "running" for pod in revision.ready_pods):
        return None
    return next((e.name for e in revision.ready_pods if e.name in silent and not e.relay), None)


def build_relay(pod: Manifest) -> Manifest:
    """With no variables and no volumes, and so no credentials."""
    (server,) = (each for each in pod["spec"]["containers"] if each["name"] == SERVER_CONTAINER)
    return {
        "name": RELAY_CONTAINER,
        "command": list(pod_api.RELAY_COMMAND),
        "terminationMessagePath": str(pod_api.TERMINATION_LOG),
        **{field: server[field] for field in ("image", "imagePullPolicy", "securityContext")},
    }
