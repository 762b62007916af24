"""The chart's pre-delete hook is an operator that takes over, wakes all services, and ends.

It asks nothing of the installed operator, which may be the reason for the uninstall.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from modelet_operator.kube.api import API_FAILURES, Api
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.kinds import (
    DEPLOYMENT,
    ENDPOINT_SLICE,
    INFERENCE_SERVICE,
    Key,
    condition_of,
)
from modelet_operator.manifests.activator_slice import addresses_in
from modelet_operator.scaling.activators import Activators
from modelet_operator.status.conditions.availability import UNINSTALLED

logger = logging.getLogger(__name__)

_DISMISSAL_SECONDS = 15
_POLL_SECONDS = 0.5


async def stop_installed_operator(api: Api, deployment: Key) -> None:
    """It gives up the Lease as it stops, which it could not once Helm has deleted its role."""
    try:
        await api.scale(DEPLOYMENT, deployment, replicas=0)
    except API_FAILURES as error:
        logger.warning("Cannot stop the Deployment %s: %r.", deployment, error)


async def still_there(api: Api, namespaces: Sequence[str]) -> tuple[str, ...]:
    """One that was deleted keeps an operator from starting, and must not keep the rest asleep."""
    usable = []
    for namespace in namespaces:
        with suppress(*API_FAILURES):
            await api.check_access(INFERENCE_SERVICE, namespace)
            usable.append(namespace)
    return tuple(usable or namespaces)


async def wait_until_awake(cache: Cache, activators: Activators, *, seconds: float) -> None:
    """Afterwards no Service leads to the activator, even if its own pod is still starting."""
    await _until(lambda: not (_without_pod(cache) or _is_any_routed(cache)), seconds)
    if late := _without_pod(cache):
        logger.warning("These have no ready pod yet: %s.", ", ".join(map(str, late)))
    activators.dismiss()
    await _until(lambda: not _is_any_routed(cache), _DISMISSAL_SECONDS)


def _without_pod(cache: Cache) -> list[Key]:
    """Of the services that may sleep. One that we have yet to see to may be about to."""
    resources = ((entry.key, entry.parsed()) for entry in cache.resources())
    return [
        key
        for key, each in resources
        if (wakeable := condition_of(each, "Wakeable"))
        and not (wakeable["reason"] == UNINSTALLED and each["status"].get("readyReplicas"))
    ]


def _is_any_routed(cache: Cache) -> bool:
    return any(addresses_in(entry.parsed()) for entry in cache.of_kind(ENDPOINT_SLICE))


async def _until(is_so: Callable[[], bool], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not is_so():  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
