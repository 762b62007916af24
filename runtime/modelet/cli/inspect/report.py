"""What `modelet inspect` finds: a server's `/status`, and what else a caller must know."""

from typing import Any

from modelet.server.status import status_document
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature

Report = dict[str, Any]


def report_on(catalog: Catalog) -> Report:
    report = status_document(catalog, revision=None)
    del report["revision"]
    for described in report["models"]:
        entry = catalog.entry(described["name"])
        described["defaultVersion"] = entry.default
        for version in described["versions"]:
            if model := entry.loaded.get(version["version"]):
                _add_details(version, model)
    return report


def _add_details(version: Report, model: ServedModel) -> None:
    version.pop("queueSize", None)
    version["notes"] = list(model.notes)
    version["adapterNotes"] = adapter_notes(model)
    version["faults"] = dict(model.unusable_signatures)
    table = model.ordered and model.ordered.table
    version["isTable"] = bool(table and table.hides_inputs)
    for described in version["signatures"]:
        signature = model.signatures[described["name"]]
        described["answers"] = _verbs(signature)
        classes = signature.classification
        described["classLabels"] = None if isinstance(classes, str) else classes.labels
        for tensor, entry in zip(described["inputs"], signature.shown.inputs, strict=True):
            tensor["optional"] = entry.default is not None
            tensor["features"] = entry.features


def adapter_notes(model: ServedModel) -> list[str]:
    """Why no adapter could be worked out."""
    if model.adapter_hint:
        return [f"It takes only tensors until it has an adapter. {model.adapter_hint}"]
    return []


def _verbs(signature: Signature) -> list[str]:
    readers = {"classify": signature.classification, "regress": signature.regression}
    return ["predict", *(verb for verb, reader in readers.items() if not isinstance(reader, str))]
