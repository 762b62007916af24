"""Gives a loaded version the adapter that its spec names, or that its folder suggests."""

import asyncio
import logging
from dataclasses import replace
from typing import Any

from modelet.adapters.base import ModelView
from modelet.adapters.binding import BoundAdapter, bind_adapter
from modelet.adapters.embedding import POOLED_OUTPUT
from modelet.adapters.folder import ModelFolder
from modelet.adapters.preprocessor import stated_preprocessor
from modelet.adapters.python_api import Context
from modelet.adapters.token_inputs import role_by_name
from modelet.adapters.transformers_config import (
    LOGITS,
    class_labels,
    is_classifier,
    is_token_classifier,
    timm_settings,
)
from modelet.errors import InvalidRequest, InvalidSignature, Unsupported, WorkerCrashed
from modelet.model import Classifier
from modelet.sentence_steps import MODULES_FILE
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.python_adapter import PythonAdapter
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.padding import with_padding
from modelet.serving.signature import Signature
from modelet.serving.version import ModelVersion
from modelet.spec.adapter import Adapter
from modelet.workers.pool import WORKERS

logger = logging.getLogger(__name__)

# One word a token in any vocabulary, and short enough for any limit but the least.
_PROBED_TEXT = {"text": "it is a test"}

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "merges.txt")
_TOKEN_OUTPUTS = {"last_hidden_state", "token_embeddings"}
# With more labels than this, callers want the best few, and the file is no place to list them.
_FEW_LABELS = 20


def with_adapter(model: ModelVersion, classifier: Classifier | None) -> ModelVersion:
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
        wanted = spec.adapter or suggest(view, truncates=model.source.truncates)
        if wanted is None:
            return model
        bound = bind_adapter(wanted, view)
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
        bound,
        signature,
        _batcher(model, signature, bound),
        spec.inference,
        python=_start_python(model, wanted, view) if wanted.runs_python else None,
        folder=view.folder.path,
        wanted=wanted,
    )
    return replace(model, adapter=adapter)


def _start_python(model: ModelVersion, spec: Adapter, view: ModelView) -> PythonAdapter:
    """In a process apart from the model's, so that its hangs never make a model load again."""
    code = (file for place in view.folder.places for file in place.glob("*.py"))
    model.snapshot.cover(code)
    model.snapshot.cover([model.files.root], may_change=True)  # The adapter may write to its own.
    environment = model.source.environment(runs_code=True)
    remote = WORKERS.open("python", f"The adapter of {model.name!r}", environment)
    try:
        remote.create(
            "modelet.adapters.python:HostedAdapter", model.snapshot.files, spec, view.inputs
        )
        example = remote.call_blocking("example_request")
    except BaseException as error:
        remote.close()
        if isinstance(error, WorkerCrashed):
            raise InvalidSignature(
                f"spec.model.adapter cannot be loaded, as its worker process {error.cause}. The "
                "log has the details."
            ) from error
        raise
    remote.time_limit = model.source.spec.inference.timeout_seconds
    return PythonAdapter(remote, spec, example)


def _batcher(model: ModelVersion, signature: Signature, bound: BoundAdapter) -> Batcher:
    plain = signature.batcher
    if bound.pad_values is None or not bound.reader or model.why_not_merged(signature):
        return plain
    try:
        text = bound.reader.read(Context(request=_PROBED_TEXT))
    except InvalidRequest:
        return plain
    if padding := asyncio.run(with_padding(plain, bound.pad_values, text)):
        return padding
    logger.info(
        "Padding changes the outputs of %r, so only texts of one length are merged.", model.name
    )
    return plain


def suggest(view: ModelView, *, truncates: bool = False) -> Adapter | None:
    """The adapter that a model's folder calls for, where the user has written no resource."""
    folder, outputs = view.folder, view.outputs
    is_text = "ids" in map(role_by_name, view.inputs)
    if is_text and any(map(folder.find, _TOKENIZER_FILES)):
        reads: dict[str, Any] = {"text": {"truncate": True} if truncates else {}}
    elif any(len(n.shape or ()) == 4 for n in view.inputs) and (
        stated_preprocessor(folder)[1] or timm_settings(folder)
    ):
        reads = {"image": {}}
    else:
        return None

    writes: dict[str, Any] | None = None
    is_encoder = is_text and not _TOKEN_OUTPUTS.isdisjoint(outputs)
    is_embedder = folder.find(MODULES_FILE) and LOGITS not in outputs
    if is_classifier(folder, outputs):
        writes = {"classification": _classes(class_labels(folder))}
    elif is_text and is_token_classifier(folder, outputs):
        writes = {"tokenClassification": {}}
    elif POOLED_OUTPUT in outputs or is_embedder or is_encoder:
        writes = {"embedding": {}}
    return Adapter.parse({"input": reads, "output": writes})


def _classes(labels: tuple[str, ...] | None) -> dict[str, Any]:
    if not labels:
        return {}
    return {"topK": 5} if len(labels) > _FEW_LABELS else {"labels": list(labels)}
