"""The adapter that a model's folder calls for, where the user has written no resource."""

from typing import Any

from modelet.adapters.base import ModelView
from modelet.adapters.embedding import POOLED_OUTPUT
from modelet.adapters.preprocessor import stated_preprocessor
from modelet.adapters.sentence_transformers import MODULES_FILE
from modelet.adapters.token_inputs import role_by_name
from modelet.adapters.transformers_config import LOGITS, class_labels, is_classifier
from modelet.spec.adapter import Adapter

_TOKEN_OUTPUTS = {"last_hidden_state", "token_embeddings"}
# With more labels than this, callers want the best few, and the file is no place to list them.
_FEW_LABELS = 20


def suggest(subject: ModelView) -> Adapter | None:
    folder, outputs = subject.folder, subject.outputs
    is_text = "ids" in map(role_by_name, subject.inputs)
    if is_text and any(map(folder.find, ("tokenizer.json", "tokenizer_config.json"))):
        reads: dict[str, Any] = {"text": {}}
    elif any(len(n.shape or ()) == 4 for n in subject.inputs) and stated_preprocessor(folder)[1]:
        reads = {"image": {}}
    else:
        return None

    writes: dict[str, Any] | None = None
    is_encoder = is_text and not _TOKEN_OUTPUTS.isdisjoint(outputs)
    is_embedder = folder.find(MODULES_FILE) and LOGITS not in outputs
    if is_classifier(folder, outputs):
        writes = {"classification": _classes(class_labels(folder))}
    elif POOLED_OUTPUT in outputs or is_embedder or is_encoder:
        writes = {"embedding": {}}
    return Adapter.parse({"input": reads, "output": writes})


def _classes(labels: tuple[str, ...] | None) -> dict[str, Any]:
    if not labels:
        return {}
    return {"topK": 5} if len(labels) > _FEW_LABELS else {"labels": list(labels)}
