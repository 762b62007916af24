"""Reads one service and all that belongs to it, from the cache or from the API server.

The cache is enough to find that nothing needs doing, to report status, and to give a new service
its first children. Any other change to a child is decided again on a direct read.
"""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from modelet_operator.kube.api import Api
from modelet_operator.kube.cache import Cache, Objects
from modelet_operator.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    INFERENCE_SERVICE,
    POD,
    Key,
    Kind,
    Manifest,
)
from modelet_operator.manifests.names import is_canary, revision_name
from modelet_operator.pods.state import is_live, needed_config_maps
from modelet_operator.problem import Problem
from modelet_operator.reconcile.children import Children, Snapshot, is_labelled
from modelet_operator.rollout.revisions import Revision, observe_revisions, read_records


def from_cache(cache: Cache, key: Key) -> Snapshot:
    objects: Objects = defaultdict(list)
    for entry in cache.entries(key):
        objects[entry.kind].append(entry.parsed())
    return Snapshot(key, objects, is_direct=False)


async def read_directly(api: Api, cache: Cache, key: Key) -> Snapshot:
    """Children are read by name, which costs the same however many others the namespace holds."""
    known, cached_uids = cache.known(key), [entry.uid for entry in cache.entries(key)]
    resource = await api.get(INFERENCE_SERVICE, key)
    objects: Objects = defaultdict(list)
    if resource:
        names = {(kind, name) for kind, name, _ in known if kind not in (INFERENCE_SERVICE, POD)}
        wanted = list(names | _named_in_status(resource))
        newest_pod = max((version for kind, _, version in known if kind is POD), default=0)
        pods, children = await asyncio.gather(
            api.select(POD, key, not_older_than=newest_pod),
            asyncio.gather(*(api.get(kind, Key(key.namespace, name)) for kind, name in wanted)),
        )
        objects |= {INFERENCE_SERVICE: [resource], POD: list(pods)}
        for (kind, _), child in zip(wanted, children, strict=True):
            if child and is_labelled(child, key):
                objects[kind].append(child)
    cache.expect_only(key, objects, instead_of=cached_uids)
    return Snapshot(key, objects, is_direct=True)


def _named_in_status(resource: Manifest) -> set[tuple[Kind, str]]:
    """The operator before us may have made these since our watches last heard anything."""
    status = resource.get("status", {})
    return {
        (kind, revision_name(resource["metadata"]["name"], revision))
        for revision in filter(None, map(status.get, ("servingRevision", "wantedRevision")))
        for kind in (CONFIG_MAP, DEPLOYMENT)
    }


class Observed(NamedTuple):
    stable: list[Revision]
    canary: list[Revision]
    unreadable: Problem | None


async def read_revisions(
    api: Api, key: Key, children: Children, pods: list[Manifest], *, now: float
) -> Observed:
    records, unreadable = read_records(children.of(CONFIG_MAP).values())
    deployments = children.of(DEPLOYMENT).values()
    pending = [pod for pod in pods if is_live(pod) and pod["status"]["phase"] == "Pending"]
    missing = await missing_config_maps(api, key.namespace, pending)
    canaries = {name for name, record in records.items() if is_canary(record.template)}
    stable, canary = (
        observe_revisions(
            {name: each for name, each in records.items() if (name in canaries) == side},
            [each for each in deployments if is_canary(each) == side],
            pods,
            missing_config_maps=missing,
            now=now,
        )
        for side in (False, True)
    )
    return Observed(stable, canary, unreadable)


async def missing_config_maps(api: Api, namespace: str, pods: list[Manifest]) -> list[str]:
    return [
        name
        for name in {name for pod in pods for name in needed_config_maps(pod)}
        if not await api.get(CONFIG_MAP, Key(namespace, name), metadata_only=True)
    ]
