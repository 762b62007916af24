"""The items of a `call`. The model takes and answers them as it would a caller's.

That is as on `/v1/serving` if it takes objects, and otherwise as the instances of `:predict`.
"""

from typing import Any

import numpy as np

from modelet.errors import InvalidRequest
from modelet.lists import charge_objects, unpacked
from modelet.offload import joined, offload
from modelet.protocols.answers import BYTES_MARK, as_body, as_json
from modelet.protocols.items import predict_strings, result_as_body
from modelet.protocols.json.codec import dump, parse_object, parse_value
from modelet.protocols.tensorflow import DIALECT, input_dialect, predict
from modelet.serving.adapter_runner import Objects
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.tensors import STRING, Tensor
from modelet.workers.asks import Items, Results


async def send_items(model: ServedModel, items: Items) -> Results:
    if model.takes_items:
        results = await predict_strings(model, await offload(_as_strings, items))
        return await offload(lambda: list(map(result_as_body, results)))
    if model.adapter:
        return await model.adapt(Objects(await offload(_as_objects, items), {}, "items"), as_body)
    signature = model.signature("")
    tensors = await offload(_as_tensors, model, signature, items)
    outputs = await model.predict(signature, tensors)
    await model.require_rows(signature, tensors, outputs, remedy="Give that model an adapter.")
    return await offload(_as_rows, signature, outputs, len(items))


def _as_strings(items: Items) -> Tensor:
    tensor = np.empty(len(items), STRING)
    for index, item in enumerate(items):
        parts = [BYTES_MARK, item] if type(item) is bytes else [b"", as_json(item, DIALECT)]
        tensor[index] = joined(parts)
    return tensor


def _as_objects(items: Items) -> list[object]:
    objects = [
        each if type(each) is bytes else unpacked(parse_value(as_json(each, DIALECT)))
        for each in items
    ]
    charge_objects(objects)
    return objects


def _as_tensors(model: ServedModel, signature: Signature, items: Items) -> Tensors:
    document = parse_object(as_json({"instances": items}, DIALECT), packing=True)
    return predict.read(signature, document, input_dialect(model))


def _as_rows(signature: Signature, outputs: Tensors, count: int) -> bytes:
    if any(each.shape[:1] != (count,) for each in outputs):
        raise InvalidRequest(f"Its outputs do not have a row for each of the {count} items.")
    document: Any = predict.write(signature, outputs, by_row=True)
    return dump(document["predictions"])
