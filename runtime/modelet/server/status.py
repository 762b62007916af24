"""The document at `/status`: what this process loaded, and how it runs it."""

from importlib.metadata import version
from typing import Any

from modelet.serving.catalog import Catalog, Entry, VersionStatus
from modelet.serving.cells import TableColumn
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import BoundStep, ServedPipeline
from modelet.serving.signature import Signature
from modelet.serving.version import ModelVersion
from modelet.tensors import TensorSpec
from modelet.workers.pool import WORKERS


def status_document(catalog: Catalog, revision: str | None) -> dict[str, Any]:
    return {
        "format": 1,
        "modeletVersion": version("modelet"),
        "revision": revision,
        "models": [_model(entry) for entry in catalog.entries.values()],
        "workerProcesses": _worker_processes(),
        **({"replay": verdicts} if (verdicts := _verdicts(catalog)) else {}),
        **({"contract": catalog.contract} if catalog.contract else {}),
    }


def _verdicts(catalog: Catalog) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for model in (*catalog.versions(), *catalog.pipelines()):
        if verdict := catalog.verdicts.get(model):
            found.setdefault(model.name, []).append(verdict.model_dump(by_alias=True))
    return found


def _worker_processes() -> dict[str, Any]:
    outage, last = WORKERS.outage(), WORKERS.restarts.last
    return {
        "running": len(WORKERS.processes()),
        "restarts": WORKERS.restarts.counts,
        "lastRestart": last
        and {
            "time": last[0].isoformat(timespec="seconds"),
            "reason": last[1].reason,
            "message": f"The worker process {last[1].description}.",
        },
        "unavailable": outage and outage.message,
    }


def _model(entry: Entry) -> dict[str, Any]:
    versions = [_version(status, entry.loaded.get(status.version)) for status in entry.statuses]
    return {"name": entry.name, "labels": entry.labels, "versions": versions}


def _version(status: VersionStatus, model: ServedModel | None) -> dict[str, Any]:
    state = {"version": status.version, "state": status.state}
    if model is None:
        return {**state, "reason": status.reason, "message": status.message}
    described = {
        **state,
        "format": model.format,
        "digest": model.digest,
        "orderedNodes": model.ordered and _nodes(model, model.ordered),
        "adapter": model.adapter and model.adapter.spec.as_written(),
        "signatures": [
            {"name": each.name, "methodName": each.method_name, **_nodes(model, each)}
            for each in model.signatures.values()
        ],
    }
    if isinstance(model, ServedPipeline):
        outputs = [link.as_written() for link in model.spec.outputs]
        return {**described, "steps": list(map(_step, model.steps)), "outputs": outputs}
    assert isinstance(model, ModelVersion)
    return {
        **described,
        "device": model.hardware.device,
        "cpuFallback": model.hardware.cpu_fallback,
        "mode": model.scheduler.settings.mode,
        "workers": model.hardware.workers,
        "threadsPerWorker": model.hardware.threads_per_worker,
        "stateLosses": model.loaded.state_losses,
        "queueSize": model.scheduler.waiting,
    }


def _step(step: BoundStep) -> dict[str, Any]:
    running = {"version": step.model.version, "signature": step.signature.name}
    return step.spec.as_written() | running


def _nodes(model: ServedModel, signature: Signature) -> dict[str, Any]:
    reason = model.why_not_merged(signature)
    overruled = signature.batcher.overruled
    table = signature.by_column
    return {
        **({"columns": list(map(_column, table.columns))} if table else {}),
        "inputs": [_tensor(entry.name, entry.spec) for entry in signature.shown.inputs],
        "outputs": [_tensor(name, spec) for name, spec in signature.outputs.items()],
        "merging": {"enabled": reason is None, "reason": reason, "overruled": overruled},
    }


def _column(column: TableColumn) -> dict[str, Any]:
    return {
        "name": column.name,
        "type": column.type_name,
        "takesMissing": column.takes_missing,
        "optional": column.is_optional,
    }


def _tensor(name: str, spec: TensorSpec) -> dict[str, Any]:
    return {"name": name, "node": spec.name, "type": spec.type_name, "shape": spec.shape}
