"""What a version must pass before it serves: the same in a pod, `modelet serve` and `check`."""

from functools import partial

from modelet.loading.versions.manager import BeforeServing
from modelet.protocols.calls import send_items
from modelet.protocols.tensorflow import warmup
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing


def before_serving(
    settings: TensorflowServing, *, replay_warmup: bool = True
) -> list[BeforeServing]:
    return [_allow_calls, *([warmup.replay] if replay_warmup else []), partial(_check, settings)]


def _allow_calls(model: ServedModel) -> None:
    """First, as its checks may need that."""
    model.peers.send = send_items


def _check(settings: TensorflowServing, model: ServedModel) -> None:
    if model.source.spec.checks or model.source.spec.checks_file:
        from modelet.gate.checks import run_checks

        run_checks(model, settings)
