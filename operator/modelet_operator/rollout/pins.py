"""Records what a revision's pods fetched, and what follows when those bytes are gone. Pure.

Other bytes are another model, so they go through the gate as a revision of their own. The spec is
the same, so that revision's name comes from the spec's and from a count, its epoch.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from modelet.spec.replay import Verdicts, merge_verdicts
from modelet_operator.pods.state import ReadyPod
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import DesiredRevision, Revision


def record_pin(revision: Revision) -> Revision:
    """Only a ready pod's report counts: what a refused one fetched is best not fetched again."""
    record = revision.record
    if not record.promotion and not revision.ready:
        # The contract stays, as a pod that has read the pin already works out none.
        return revision.with_record(pin=None, replay={}, contract_unread=False)
    pinned = [pod for pod in revision.ready_pods if pod.pin]
    if record.pin is None and pinned:
        first = max(pinned, key=lambda pod: bool(pod.contract))
        earlier = None if first.contract_in_status else record.contract
        record = record.changed(pin=first.pin, contract=first.contract or earlier)
    if record.pin:
        # Pods that start together are not held to each other.
        differs = any(pod.pin and not record.pin.admits(pod.pin) for pod in pinned)
        record = record.changed(lost=record.lost or differs or revision.unpinned > 0)
        record = _with_contract(record, pinned)
    return replace(revision, record=record)


def _with_contract(record: Record, pods: Iterable[ReadyPod]) -> Record:
    """Only that of the pinned bytes counts."""
    own = [pod for pod in pods if record.pin and pod.pin and record.pin.admits(pod.pin)]
    contract = record.contract or next((pod.contract for pod in own if pod.contract), None)
    is_offered = record.contract_unread or any(pod.contract_in_status for pod in own)
    return record.changed(contract=contract, contract_unread=is_offered and not contract)


def with_contracts(revision: Revision, read: Mapping[str, str | None]) -> Revision:
    """`read` has what came of asking each pod for its /status."""
    pods = (
        pod._replace(contract=pod.contract or read[pod.name], is_given_up_on=not read[pod.name])
        if pod.contract_in_status and pod.name in read
        else pod
        for pod in revision.ready_pods
    )
    return replace(revision, ready_pods=tuple(pods))


def record_verdicts(revision: Revision, reported: Mapping[str, Verdicts]) -> Revision:
    """`reported` has what each revision's ready pods say. The pin is enough to spare later pods
    the replay, but for a polled model, whose versions they would otherwise all try again."""
    if not (verdicts := reported.get(revision.id)):
        return revision
    return revision.with_record(replay=merge_verdicts(revision.record.replay, verdicts))


def present_epoch(wanted: DesiredRevision, revisions: Collection[Revision]) -> DesiredRevision:
    """`wanted` itself, or what has taken its place because a pin was lost."""
    origin = wanted.origin or wanted.id
    records = (each.record for each in revisions if each.origin == origin)
    epoch = max((record.epoch + record.lost for record in records), default=0)
    if epoch == wanted.epoch:
        return wanted
    name = hashlib.sha256(f"{origin} {epoch}".encode()).hexdigest()[:8]
    # A template has its revision in labels, selectors, settings and the name of a ConfigMap.
    template = json.loads(re.sub(rf"\b{wanted.id}\b", name, json.dumps(wanted.template)))
    return DesiredRevision(name, template, wanted.blocked_by, origin, epoch)


def successor_of(
    serving: Revision | None, revisions: Collection[Revision]
) -> DesiredRevision | None:
    """A revision that lost its pin can start no pod, even while the spec asks for a refused one."""
    if not serving or not serving.record.lost:
        return None
    record = serving.record
    return present_epoch(
        DesiredRevision(serving.id, record.template, None, serving.origin, record.epoch), revisions
    )
