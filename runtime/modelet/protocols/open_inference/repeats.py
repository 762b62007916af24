"""A request to `/infer` that is spelled like an earlier one, but for its id and its numbers."""

import re
from dataclasses import dataclass

from modelet.protocols.json.templates import NUMBERS, ListReader, ReplyTemplate, can_key, cut_out
from modelet.protocols.open_inference.envelope import Envelope
from modelet.protocols.open_inference.inference import MAX_REMEMBERED_BYTES
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors

_KEYS = re.compile(rb'"(data|id)"\s*:')
_VALUES = re.compile(rb'("(?:data"\s*:\s*(?=\[)|id"\s*:\s*(?=")))(%b|"[\w.:-]{0,128}")' % NUMBERS)


@dataclass(slots=True)
class Repeat:
    envelope: Envelope
    readers: list[ListReader]
    id_at: int | None
    """Its place among the values that are cut out."""
    is_arranged: bool
    reply: ReplyTemplate | None = None


def read_repeat(
    model: ServedModel, body: bytes | memoryview
) -> tuple[Repeat, Tensors, bytes] | None:
    """With its tensors, in the order that they came, and its id in JSON, if it has one."""
    rest, texts = cut_out(_VALUES, body)
    repeat: Repeat | None = model.cache.get(rest)
    if not repeat:
        return None
    request_id = b"" if repeat.id_at is None else texts.pop(repeat.id_at)
    tensors = []
    for reader in repeat.readers:
        if (tensor := reader.read(texts.pop(0))) is None:
            return None
        tensors.append(tensor)
    return repeat, tensors, request_id


def head_key(head: memoryview) -> tuple[bytes] | None:
    """To remember a request by, whose values all follow that JSON. None if it is long."""
    return (head.tobytes(),) if len(head) <= MAX_REMEMBERED_BYTES else None


def remember(
    model: ServedModel, body: bytes, envelope: Envelope, tensors: Tensors, *, has_id: bool
) -> None:
    """`body` has been read the ordinary way, and gave `tensors`."""
    rest, texts = cut_out(_VALUES, body)
    if len(texts) != len(tensors) + has_id or rest in model.cache or not can_key(rest):
        return
    # With no other keys of these names, what was cut out is what was read.
    if len(keys := _KEYS.findall(body)) != len(texts):
        return
    if (id_at := keys.index(b"id") if has_id else None) is not None:
        del texts[id_at]
    readers = list(filter(None, map(ListReader.of, texts, tensors)))
    if len(readers) == len(tensors):
        is_arranged = envelope.inference.is_arranged(tensors)
        model.cache.keep(rest, Repeat(envelope, readers, id_at, is_arranged))
