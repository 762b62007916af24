"""How requests can enter the cluster: its IngressClasses, its Gateways and the kinds of route.

They are watched, so that looking at an exposed service costs no request either.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from modelet.spec.group import NAME_LABEL
from modelet_operator.kube.api import Api
from modelet_operator.kube.cache import Entry, Scope
from modelet_operator.kube.kinds import GATEWAY, INGRESS_CLASS, ROUTE_KINDS, Key, Kind, Manifest
from modelet_operator.kube.optional_watch import OptionalKindWatch
from modelet_operator.kube.watches import Watches
from modelet_operator.problem import Problem, sentence


class IngressDiscovery:
    def __init__(
        self,
        api: Api,
        watches: Watches,
        *,
        namespaces: Sequence[str],
        seconds: int,
        on_change: Callable[[], None],
    ) -> None:
        """No `namespaces` means all. Our own routes go to `watches`, as other children do."""
        self._watches = watches
        self._on_change = on_change
        self._known: dict[Scope, dict[Key, Manifest]] = defaultdict(dict)
        places = namespaces or (None,)
        scopes = [Scope(kind, place) for kind in (GATEWAY, *ROUTE_KINDS) for place in places]
        self._optional = {
            scope: OptionalKindWatch(
                api,
                scope,
                selector=NAME_LABEL if scope.kind in ROUTE_KINDS else None,
                seconds=seconds,
                on_listing=self._take_listing,
                on_event=self._take_event,
                on_state=on_change,
            )
            for scope in (*scopes, *([] if namespaces else [Scope(INGRESS_CLASS, None)]))
        }

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as group:
            for watch in self._optional.values():
                group.create_task(watch.run())

    async def wait_until_listed(self) -> None:
        for watch in self._optional.values():
            await watch.has_tried.wait()

    def why_unusable(self, kind: Kind, namespace: str) -> Problem | None:
        """Why that kind of the Gateway API cannot be used, if we are meant to see it there."""
        scope = self._scope_of(kind, namespace)
        if scope is None or (watch := self._optional[scope]).is_served:
            return None
        watch.retry_soon()
        if watch.failure:
            message = f"The operator cannot list {kind.plural}: {sentence(watch.failure)}"
            return Problem("ExposeFailed", message)
        return gateway_api_missing(kind)

    def visible(self, kind: Kind, namespace: str) -> dict[Key, Manifest] | None:
        """Gateways or IngressClasses, with those of that namespace. None if we cannot see them."""
        scope = self._scope_of(kind, namespace)
        return self._known[scope] if scope and self._optional[scope].is_served else None

    def _scope_of(self, kind: Kind, namespace: str) -> Scope | None:
        scopes = (Scope(kind, None), Scope(kind, namespace))
        return next((scope for scope in scopes if scope in self._optional), None)

    def _take_listing(self, scope: Scope, found: list[Manifest], version: int) -> None:
        if scope.kind in ROUTE_KINDS:
            self._watches.take_listing(scope, [Entry.of(scope.kind, e) for e in found], version)
        else:
            self._store(scope, {_key_of(each): _stable_fields(each) for each in found})

    def _take_event(self, scope: Scope, found: Manifest, change: str) -> None:
        if scope.kind in ROUTE_KINDS:
            self._watches.take_event(scope.kind, found, change)
            return
        known = self._known[scope] | {_key_of(found): _stable_fields(found)}
        if change == "DELETED":
            del known[_key_of(found)]
        self._store(scope, known)

    def _store(self, scope: Scope, known: dict[Key, Manifest]) -> None:
        if known != self._known[scope]:
            self._known[scope] = known
            self._on_change()


def gateway_api_missing(kind: Kind) -> Problem:
    return Problem(
        "GatewayApiMissing",
        f"The cluster has no {kind.name} in {kind.api_version}. Install the Gateway API's CRDs, "
        "1.1 or later, and a controller, or use expose.ingress.",
    )


def _key_of(found: Manifest) -> Key:
    return Key(found["metadata"].get("namespace", ""), found["metadata"]["name"])


def _stable_fields(found: Manifest) -> Manifest:
    """Without what changes with every route that anyone attaches."""
    kept = ("name", "namespace", "annotations", "creationTimestamp")
    status = found.get("status", {})
    return {
        "metadata": {name: value for name, value in found["metadata"].items() if name in kept},
        "spec": found["spec"],
        "status": {
            "conditions": _failing(status),
            "listeners": [
                {"name": each["name"], "conditions": _failing(each)}
                for each in status.get("listeners", ())
            ],
        },
    }


def _failing(status: Manifest) -> list[Manifest]:
    return [
        {name: each.get(name, "") for name in ("type", "status", "reason", "message")}
        for each in status.get("conditions") or ()
        if each["status"] == "False"
    ]
