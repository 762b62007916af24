"""What a version must pass before it serves: the same in a pod, `modelet serve` and `check`.

A pod's init container uses `pin` and `staging`, so this file imports nothing that loads a model.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelet.loading.sources import ModelSource
from modelet.spec.tensorflow import TensorflowServing

if TYPE_CHECKING:
    from modelet.loading.versions.manager import BeforeServing, ModelManager
    from modelet.serving.model import ServedModel


class PodFiles(NamedTuple):
    """What replay knows in a pod, and not off the cluster."""

    revision: str
    is_pinned: bool
    """Whether the revision has passed the gate."""
    records: Path
    """Where `stage_records` left them."""
    config: Path
    """The revision's, which has the verdicts of all its pods."""
    own_verdicts: Path
    """In the same form, for when this container restarts."""


def before_serving(
    settings: TensorflowServing, *, replay_warmup: bool = True
) -> list["BeforeServing"]:
    from modelet.protocols.tensorflow import warmup

    return [_allow_calls, *([warmup.replay] if replay_warmup else []), partial(_check, settings)]


def _allow_calls(model: "ServedModel") -> None:
    """First, as its checks may need that."""
    from modelet.protocols.calls import send_items

    model.peers.send = send_items


def add_replay(
    manager: "ModelManager",
    sources: Sequence[ModelSource],
    settings: TensorflowServing,
    pod: PodFiles | None = None,
) -> Callable[[], None]:
    """For the versions that `manager` loads from now on. Call the result once all are loaded."""
    if not any(each.spec.replay for each in sources):
        return lambda: None
    from modelet.gate.replay.gate import ReplayGate

    return ReplayGate(manager, settings, pod).admit


def _check(settings: TensorflowServing, model: "ServedModel") -> None:
    if model.source.spec.checks or model.source.spec.checks_file:
        from modelet.gate.checks import run_checks

        run_checks(model, settings)
