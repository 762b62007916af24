"""Gives a loaded version the adapter that its spec names, or that its folder suggests."""

import logging
from dataclasses import replace

from modelet.adapters.base import ModelView
from modelet.adapters.binding import Sides, bind_sides
from modelet.adapters.detect import suggest
from modelet.adapters.folder import ModelFolder
from modelet.adapters.interface import Context
from modelet.errors import InvalidRequest, InvalidSignature, Unsupported
from modelet.model import Classifier
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.padding import with_padding
from modelet.serving.signature import Signature

logger = logging.getLogger(__name__)

# One word a token in any vocabulary, and short enough for any limit but the least.
_PROBED_TEXT = {"text": "it is a test"}


def with_adapter(model: ServedModel, classifier: Classifier | None) -> ServedModel:
    spec = model.source.spec
    if not spec.adapter and not (model.source.suggests_adapter and model.ordered):
        return model
    try:
        signature = model.positional
    except (InvalidRequest, Unsupported) as error:
        raise InvalidSignature(f"spec.model.adapter needs the ordered nodes. {error}") from error
    view = ModelView(
        inputs=[entry.spec for entry in signature.inputs],
        outputs=signature.outputs,
        order_is_declared=bool(spec.ordered_input_nodes),
        classifier=classifier,
        folder=ModelFolder(model.files),
    )
    try:
        wanted = spec.adapter or suggest(view)
        if wanted is None:
            return model
        sides = bind_sides(wanted, view)
    except InvalidSignature as error:
        if spec.adapter:
            raise
        logger.warning(
            "Model %r takes only tensors until it has an adapter. Add one to the file that "
            "`modelet init` prints. %s",
            model.name,
            error,
        )
        return replace(model, adapter_hint=str(error))
    adapter = ServedAdapter(
        sides,
        signature,
        _batcher(model, signature, sides),
        spec.inference,
        folder=view.folder.path,
        wanted=wanted,
    )
    return replace(model, adapter=adapter)


def _batcher(model: ServedModel, signature: Signature, sides: Sides) -> Batcher:
    plain = signature.batcher
    if sides.pad_values is None or model.why_not_merged(signature):
        return plain
    try:
        text = sides.reader.read(Context(request=_PROBED_TEXT))
    except InvalidRequest:
        return plain
    if padding := with_padding(plain, sides.pad_values, text):
        return padding
    logger.info(
        "Padding changes the outputs of %r, so only texts of one length are merged.", model.name
    )
    return plain
