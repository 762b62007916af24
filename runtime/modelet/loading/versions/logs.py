"""Tells the log what changed between two states of a model."""

import logging

from modelet.serving.catalog import Entry
from modelet.serving.model import ServedModel

logger = logging.getLogger(__name__)


def log_changes(before: Entry, after: Entry) -> None:
    for version, model in after.loaded.items():
        if before.loaded.get(version) is not model:
            _log_loaded(model)
    for status in after.statuses:
        title = f"{after.name!r} version {status.version}"
        # A failure with nothing loaded may yet end the start, with a message of its own.
        if status.reason and after.loaded and not (before.loaded and status in before.statuses):
            logger.warning("Cannot load %s, so another serves: %s", title, status.message)
        elif status.state == "END" and not status.reason and status not in before.statuses:
            logger.info("Unloaded %s.", title)


def _log_loaded(model: ServedModel) -> None:
    hardware = model.hardware
    logger.info(
        "Loaded %r version %d (%s) on %s; workers: %d, threads each: %d.",
        *(model.name, model.version, model.files.digest, hardware.device),
        *(hardware.workers, hardware.threads_per_worker),
    )
    for name, signature in model.signatures.items():
        if reason := model.why_not_merged(signature):
            logger.info("Requests to signature %r are not merged. %s.", name, reason.rstrip("."))
        if warning := signature.batcher.overruled:
            logger.warning(
                "Requests to signature %r are merged or split only because "
                "spec.model.inference.merging is Always. %s.",
                *(name, warning.rstrip(".")),
            )
