"""What a Transformers `config.json` says about a model."""

from collections.abc import Collection
from typing import Any

from modelet.adapters.folder import ModelFolder
from modelet.adapters.sentence_transformers import read_sentence_model
from modelet.sentence_steps import MODEL_FILE

FILE = "config.json"
LOGITS = "logits"

_HEADS = ("ForSequenceClassification", "ForImageClassification", "ClassificationWithTeacher")
# Transformers leaves id2label out of the file where it is this default.
_DEFAULT_CLASSES = 2
_MAX_CLASSES = 2**20
# These count positions from 2.
_OFFSET_POSITIONS = (
    "camembert",
    "data2vec-text",
    "longformer",
    "mpnet",
    "roberta",
    "roberta-prelayernorm",
    "xlm-roberta",
    "xlm-roberta-xl",
    "xmod",
)


def is_classifier(folder: ModelFolder, outputs: Collection[str] = (LOGITS,)) -> bool:
    is_of_timm = timm_settings(folder) and not folder.settings(FILE).get("architectures")
    return LOGITS in outputs and bool(
        is_of_timm or _has_head(folder, _HEADS) or scores_from_steps(folder)
    )


def is_token_classifier(folder: ModelFolder, outputs: Collection[str] = (LOGITS,)) -> bool:
    return LOGITS in outputs and _has_head(folder, ("ForTokenClassification",))


def timm_settings(folder: ModelFolder) -> dict[str, Any]:
    """Empty for a model that is not timm's."""
    settings = folder.settings(FILE).get("pretrained_cfg")
    return settings if isinstance(settings, dict) else {}


def _has_head(folder: ModelFolder, heads: tuple[str, ...]) -> bool:
    architectures = folder.settings(FILE).get("architectures") or ()
    return any(str(name).endswith(heads) for name in architectures)


def scores_from_steps(folder: ModelFolder) -> int | None:
    """How many a cross-encoder gives that has steps for a head. No logits can lack those steps."""
    if _has_head(folder, _HEADS) or folder.settings(MODEL_FILE).get("model_type") != "CrossEncoder":
        return None
    steps = read_sentence_model(folder, classifies=True).steps
    for step in reversed(steps) if any(step.kind == "Pooling" for step in steps) else ():
        dense = folder.settings(step.file()) if step.kind == "Dense" else {}
        if dense.get("module_output_name") == "scores":
            count = dense.get("out_features")
            return count if type(count) is int and 0 < count <= _MAX_CLASSES else None
    return None


def class_labels(folder: ModelFolder) -> tuple[str, ...] | None:
    """None if there are none, or they are not numbered from 0."""
    config = folder.settings(FILE)
    if scores := scores_from_steps(folder):  # Its id2label is of a head that it does not have.
        return tuple(f"LABEL_{each}" for each in range(scores))
    if by_id := config.get("id2label"):
        return _numbered(by_id) if isinstance(by_id, dict) else None
    if not (is_classifier(folder) or is_token_classifier(folder)):
        return None
    config = timm_settings(folder) | config
    if isinstance(names := config.get("label_names"), list):  # As timm's models have them.
        return tuple(map(str, names))
    if isinstance(names, dict) and names:
        return _numbered(names)
    count = config.get("num_labels", config.get("num_classes", _DEFAULT_CLASSES))
    is_count = type(count) is int and 0 < count <= _MAX_CLASSES
    return tuple(f"LABEL_{each}" for each in range(count)) if is_count else None


def _numbered(by_id: dict[str, Any]) -> tuple[str, ...] | None:
    ids = [str(each) for each in range(len(by_id))]
    return tuple(str(by_id[each]) for each in ids) if set(ids) == set(by_id) else None


def first_position(config: dict[str, Any]) -> int:
    return 2 if config.get("model_type") in _OFFSET_POSITIONS else 0


def longest_text(config: dict[str, Any]) -> int | None:
    """In tokens, as far as the model has positions."""
    positions = config.get("max_position_embeddings", config.get("n_positions"))
    return positions - first_position(config) if type(positions) is int else None
