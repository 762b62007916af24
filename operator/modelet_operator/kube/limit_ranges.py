"""What each namespace's LimitRanges give containers. They are watched, so asking is free."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from modelet_operator.kube.api import Api
from modelet_operator.kube.cache import Scope
from modelet_operator.kube.kinds import Kind, Manifest
from modelet_operator.kube.optional_watch import OptionalKindWatch

_LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")


class LimitRanges:
    def __init__(self, api: Api, *, namespaces: Sequence[str], seconds: int) -> None:
        """No `namespaces` means all."""
        self._defaulted: dict[str, dict[str, set[str]]] = defaultdict(dict)
        """By namespace and name."""
        self._watches = [
            OptionalKindWatch(
                api,
                Scope(_LIMIT_RANGE, namespace),
                selector=None,
                seconds=seconds,
                on_listing=self._take_listing,
                on_event=self._take_event,
                on_state=lambda: None,
            )
            for namespace in namespaces or (None,)
        ]

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as group:
            for watch in self._watches:
                group.create_task(watch.run())

    async def wait_until_listed(self) -> None:
        for watch in self._watches:
            await watch.has_tried.wait()

    def defaulted_in(self, namespace: str) -> frozenset[str]:
        """The resources for which a container with no request gets one."""
        return frozenset[str]().union(*self._defaulted.get(namespace, {}).values())

    def _take_listing(self, scope: Scope, found: list[Manifest], version: int) -> None:
        if scope.namespace:
            self._defaulted.pop(scope.namespace, None)
        else:
            self._defaulted.clear()
        for each in found:
            self._take_event(scope, each, "ADDED")

    def _take_event(self, scope: Scope, found: Manifest, change: str) -> None:
        known, name = self._defaulted[found["metadata"]["namespace"]], found["metadata"]["name"]
        # The API server derives defaultRequest from any default, max or min for containers.
        limits = found.get("spec", {}).get("limits") or ()
        known[name] = {resource for each in limits for resource in each.get("defaultRequest", ())}
        if change == "DELETED":
            del known[name]
