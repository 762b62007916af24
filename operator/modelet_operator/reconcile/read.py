"""Reads a service's revisions out of its snapshot, with what only further requests can add."""

from typing import NamedTuple

from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, Key, Manifest
from modelet_operator.manifests.names import is_canary
from modelet_operator.pods.state import is_live, needed_config_maps
from modelet_operator.problem import Problem
from modelet_operator.reconcile.children import Children
from modelet_operator.rollout.revisions import Revision, observe_revisions, read_records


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
