"""The document at `/status`: what this process loaded, and how it runs it."""

from importlib.metadata import version
from typing import Any

from modelet.backends.base import TensorSpec
from modelet.serving.model import Catalog, ServedModel
from modelet.serving.signature import Signature


def status_document(catalog: Catalog, revision: str | None) -> dict[str, Any]:
    return {
        "format": 1,
        "modeletVersion": version("modelet"),
        "revision": revision,
        "models": [_model(model) for model in catalog.models],
    }


def _model(model: ServedModel) -> dict[str, Any]:
    """What depends on the model's files is under `versions`."""
    return {
        "name": model.name,
        "device": model.hardware.device,
        "workers": model.hardware.workers,
        "threadsPerWorker": model.hardware.threads_per_worker,
        "queueSize": model.scheduler.waiting,
        "versions": [
            {
                "version": model.version,
                "digest": model.digest,
                "orderedNodes": _nodes(model.positional),
                "signatures": [
                    {"name": each.name, "method": each.method, **_nodes(each)}
                    for each in model.signatures.values()
                ],
            }
        ],
    }


def _nodes(signature: Signature) -> dict[str, Any]:
    reason = signature.batcher.why_not_merged
    return {
        "inputs": [_tensor(entry.name, entry.spec) for entry in signature.inputs],
        "outputs": [_tensor(name, spec) for name, spec in signature.outputs.items()],
        "merging": {"enabled": reason is None, "reason": reason},
    }


def _tensor(name: str, spec: TensorSpec) -> dict[str, Any]:
    return {"name": name, "node": spec.name, "type": spec.type_name, "shape": spec.shape}
