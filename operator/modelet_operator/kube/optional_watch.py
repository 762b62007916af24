"""Watches a kind that the cluster may lack, gain or lose while we run.

kopf can do that only by watching CRDs, which an operator that is confined to namespaces may not.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from modelet_operator.kube.api import API_FAILURES, Api, ApiError
from modelet_operator.kube.cache import Scope, version_of
from modelet_operator.kube.kinds import Manifest

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 1


class OptionalKindWatch:
    def __init__(
        self,
        api: Api,
        scope: Scope,
        *,
        selector: str | None,
        seconds: int,
        on_listing: Callable[[Scope, list[Manifest], int], None],
        on_event: Callable[[Scope, Manifest, str], None],
        on_state: Callable[[], None],
    ) -> None:
        """Its watch is opened anew after `seconds`, and a missing kind is looked for as often."""
        self._api = api
        self._scope = scope
        self._selector = selector
        self._seconds = seconds
        self._on_listing = on_listing
        self._on_event = on_event
        self._on_state = on_state
        self._is_needed = asyncio.Event()
        self.has_tried = asyncio.Event()
        self.is_served = False
        """Whether the cluster has the kind, and we have listed it."""
        self.failure: str | None = None
        """Why we do not know."""

    def retry_soon(self) -> None:
        """A service is waiting for the kind."""
        self._is_needed.set()

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except API_FAILURES as error:
                self._note_failure(error)
            self.has_tried.set()
            await asyncio.sleep(_PAUSE_SECONDS)
            if not self.is_served:
                # wait_for would start a task, which kopf waits for when the operator stops.
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._seconds):
                        await self._is_needed.wait()
            self._is_needed.clear()

    async def _follow(self) -> None:
        """Returns when it has fallen too far behind, and has to list again."""
        kind, namespace = self._scope
        found, version = await self._api.listing(kind, namespace, self._selector)
        self._on_listing(self._scope, found, version)
        self._set_state(is_served=True)
        self.has_tried.set()
        while True:
            async for event in self._api.watch(
                kind, namespace, self._selector, since=version, seconds=self._seconds
            ):
                if event["type"] == "ERROR":
                    return
                version = version_of(event["object"])
                if event["type"] != "BOOKMARK":
                    self._on_event(self._scope, event["object"], event["type"])
            await asyncio.sleep(_PAUSE_SECONDS)

    def _note_failure(self, error: Exception) -> None:
        """Through an outage, what we last knew stands."""
        if isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND:
            if self.is_served:
                self._on_listing(self._scope, [], 0)
            self._set_state(is_served=False)
            return
        cause = str(error) or "timed out"
        logger.warning("Cannot follow %s: %s", self._scope.kind.path(self._scope.namespace), cause)
        if not self.is_served:
            self._set_state(is_served=False, failure=cause)

    def _set_state(self, *, is_served: bool, failure: str | None = None) -> None:
        if (is_served, failure) != (self.is_served, self.failure):
            self.is_served, self.failure = is_served, failure
            self._on_state()
