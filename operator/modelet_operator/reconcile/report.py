"""Writes the status if it has changed, and an Event for each transition."""

import logging
from http import HTTPStatus

from modelet.spec.status import Status
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.kinds import EVENT, INFERENCE_SERVICE, Manifest
from modelet_operator.status.compute import compute_status
from modelet_operator.status.events import build_event, naming_models, transitions
from modelet_operator.status.inputs import StatusInputs

logger = logging.getLogger(__name__)


async def report(
    api: Api,
    cache: Cache,
    resource: Manifest,
    inputs: StatusInputs,
    *,
    previous: Status,
    now: float,
) -> Status:
    status = compute_status(inputs, previous=previous, now=now)
    # An upgrade alone causes no write, so the first entry of a history waits for other news.
    news = status if previous.history else status.model_copy(update={"history": []})
    if news.as_written() == previous.as_written():
        return status
    try:
        written = await api.replace_status(
            INFERENCE_SERVICE, {**resource, "status": status.as_written()}
        )
    except ApiError as error:
        if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            return status  # The change that got in between brings us back.
        raise
    cache.expect(INFERENCE_SERVICE, written)
    for each in transitions(previous, status):
        transition = naming_models(each, status, inputs.revisions)
        logger.info("%s: %s: %s", inputs.key, transition.reason, transition.message)
        await api.create(EVENT, build_event(resource, transition, now=now))
    return status
