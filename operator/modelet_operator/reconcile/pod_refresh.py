"""Hurries a canary's new share to the pods.

The kubelet refreshes a mounted ConfigMap about once a minute, and also when its pod changes.
"""

from collections.abc import Iterable
from contextlib import suppress

from modelet.spec.group import GROUP
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.kinds import POD, Manifest

_NUDGED_AT = f"{GROUP}/nudged-at"
_PAUSE_SECONDS = 2


async def nudge(api: Api, pods: Iterable[Manifest], *, now: float) -> None:
    for pod in pods:
        last = pod["metadata"].get("annotations", {}).get(_NUDGED_AT, "")
        if not (last.isdecimal() and abs(now - int(last)) < _PAUSE_SECONDS):
            with suppress(ApiError):  # The share arrives without this too, only later.
                await api.merge(POD, pod, {"metadata": {"annotations": {_NUDGED_AT: f"{now:.0f}"}}})
