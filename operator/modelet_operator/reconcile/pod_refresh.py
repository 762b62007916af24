"""Touches pods, so that they see a canary's new share at once.

The kubelet refreshes a mounted ConfigMap about once a minute, and also when its pod changes.
"""

from collections.abc import Iterable
from contextlib import suppress

from modelet.spec.group import GROUP
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.kinds import POD, Manifest

_TOUCHED_AT = f"{GROUP}/nudged-at"
_PAUSE_SECONDS = 2


async def touch_pods(api: Api, pods: Iterable[Manifest], *, now: float) -> None:
    for pod in pods:
        last = pod["metadata"].get("annotations", {}).get(_TOUCHED_AT, "")
        if not (last.isdecimal() and abs(now - int(last)) < _PAUSE_SECONDS):
            with suppress(ApiError):  # The share arrives without this too, only later.
                await api.merge(
                    POD, pod, {"metadata": {"annotations": {_TOUCHED_AT: f"{now:.0f}"}}}
                )
