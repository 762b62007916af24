"""kopf watches, and all that it sees goes into the cache.

Its event handlers store nothing and add no finalizer. They are not told where a listing ends, nor
of a watch that keeps being refused, so we learn both from the HTTP session that we lend to kopf.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import kopf
from pydantic_core import from_json

from modelet.spec.activator_api import MANAGER, MANAGER_LABEL
from modelet.spec.group import NAME_LABEL
from modelet_operator.kube.cache import Cache, Entry, Scope, is_edited, is_new, version_of
from modelet_operator.kube.kinds import (
    CHILD_KINDS,
    COPY_MANAGER,
    ENDPOINT_SLICE,
    INFERENCE_SERVICE,
    POD,
    ROUTE_KINDS,
    Key,
    Kind,
    Manifest,
)
from modelet_operator.kube.login import Login, connect
from modelet_operator.kube.workqueue import Lane

_WATCHED_BY_LABEL = (*(kind for kind in CHILD_KINDS if kind not in ROUTE_KINDS), POD)
_WATCHED = (INFERENCE_SERVICE, *_WATCHED_BY_LABEL)
_RETRY_SECONDS = 2


class _NoHistory(kopf.DiffBaseStorage):
    """kopf would copy each object several times, for a diff that event handlers never get."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        raise NotImplementedError("Event handlers store nothing.")


class Watches:
    def __init__(
        self,
        login: Login,
        cache: Cache,
        *,
        namespaces: Sequence[str],
        seconds: int,
        on_change: Callable[[Key, Lane], None],
    ) -> None:
        """No `namespaces` means all. Each watch is opened anew after `seconds`."""
        self._login = login
        self._cache = cache
        self._namespaces = namespaces
        self._seconds = seconds
        self._on_change = on_change
        self._scopes = {
            kind.path(namespace): Scope(kind, namespace)
            for kind in _WATCHED
            for namespace in namespaces or (None,)
        }
        self._listings: dict[Scope, list[Entry]] = {}
        self._without_status: set[Key] = set()
        self._began = time.monotonic()
        self._opened_at: dict[Scope, float] = {}
        self.all_open = asyncio.Event()
        """Set once everything has been listed and is being watched."""

    async def run(self) -> None:
        """Returns on SIGTERM or SIGINT."""
        await kopf.operator(
            registry=self._handlers(),
            settings=self._settings(),
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    def ages(self) -> dict[Scope, float]:
        """The seconds since the API server last accepted each watch."""
        now = time.monotonic()
        return {
            each: now - self._opened_at.get(each, self._began) for each in self._scopes.values()
        }

    def _handlers(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def lend_session(**_: Any) -> kopf.AiohttpSession:
            session = connect(self._login, self._observe_response)
            return kopf.AiohttpSession(server=self._login.host, aiohttp_session=session)

        async def on_event(event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
            if event["type"]:  # Otherwise it is part of a listing, which we have taken whole.
                self.take_event(param, cast(Manifest, event["object"]), event["type"])

        for kind in _WATCHED:
            kopf.on.event(kind.api_version, kind.plural, param=kind, registry=registry)(on_event)
        return registry

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoHistory()
        settings.persistence.progress_storage = kopf.MultiProgressStorage([])
        settings.networking.connect_timeout = 10
        settings.networking.request_timeout = 60
        # kopf would give up within a minute. How long a watch may be down is for `health` to say.
        settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
        settings.watching.server_timeout = self._seconds
        settings.watching.client_timeout = self._seconds * 7 / 6
        settings.watching.inactivity_timeout = self._seconds * 7 / 6
        settings.watching.chunk_size = 100
        # kopf keeps a task for each object, which holds all of it until the task has idled so long.
        settings.queueing.idle_timeout = 0.01
        # A handler's own label filter would apply only after every pod had been downloaded.
        for kind in _WATCHED_BY_LABEL:
            settings.watching.label_selectors[kind.api_version, kind.plural] = NAME_LABEL
        # Kubernetes' own slices have their Service's labels, and so that one too.
        settings.watching.label_selectors[ENDPOINT_SLICE.api_version, ENDPOINT_SLICE.plural] = (
            f"{NAME_LABEL},{MANAGER_LABEL} in ({MANAGER},{COPY_MANAGER})"
        )
        return settings

    async def _observe_response(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await send(request)
        scope = self._scopes.get(request.url.path.removeprefix(self._path_prefix()))
        if scope is None or response.status != HTTPStatus.OK:
            return response
        if "watch" in request.url.query:
            self._opened_at[scope] = time.monotonic()
            if len(self._opened_at) == len(self._scopes):
                self.all_open.set()
        else:
            page = from_json(await response.read())
            self._take_page(scope, page, is_first="continue" not in request.url.query)
        return response

    def _path_prefix(self) -> str:
        """A proxy, such as Rancher's, may serve the API below a path."""
        return urlsplit(self._login.host).path.rstrip("/")

    def _take_page(self, scope: Scope, page: Manifest, *, is_first: bool) -> None:
        if is_first:
            self._listings[scope] = []
        self._listings[scope] += (Entry.of(scope.kind, found) for found in page["items"])
        if not page["metadata"].get("continue"):
            self.take_listing(scope, self._listings.pop(scope), version_of(page))

    def take_listing(self, scope: Scope, entries: list[Entry], version: int) -> None:
        for key in self._cache.replace(scope, entries, version):
            self._on_change(key, Lane.PROGRESS)

    def take_event(self, kind: Kind, found: Manifest, change: str) -> None:
        entry, deleted = Entry.of(kind, found), change == "DELETED"
        old = self._cache.update(entry, deleted=deleted)
        if old and old.key != entry.key:
            self._on_change(old.key, Lane.EDIT)
        if kind is INFERENCE_SERVICE:
            lane = lane_of(found, otherwise=Lane.PROGRESS)
            if lane is Lane.NEW and not deleted:
                self._without_status.add(entry.key)
            else:
                self._without_status.discard(entry.key)
        elif entry.key in self._without_status:
            lane = Lane.FIRST_STATUS
        elif kind is POD or not old:
            lane = Lane.PROGRESS
        else:
            only_status = not deleted and entry.generation and entry.generation == old.generation
            lane = Lane.PROGRESS if only_status else Lane.EDIT
        self._on_change(entry.key, lane)


def lane_of(resource: Manifest, *, otherwise: Lane) -> Lane:
    if is_new(resource):
        return Lane.NEW
    return Lane.EDIT if is_edited(resource) else otherwise
