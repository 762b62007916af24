"""An ONNX copy on Hugging Face mostly lacks the files that say how its original embeds a text."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from modelet.storage.stores.hub.files import other_weights

_REPOSITORY = re.compile(r"\w[-.\w]*/\w[-.\w]*", re.ASCII)
_RETRAINED = ("finetune", "adapter", "merge")


def original_of(card: Mapping[str, Any], names: Collection[str], beside: str) -> str | None:
    """The repository that this one is a copy of, if it is of a text model and needs its files.

    A model that was trained further names a `base_model` too, but may pool in another way.
    """

    def has(file: str) -> bool:
        return file in names or beside + file in names

    named = card.get("base_model")
    if isinstance(named, list) and len(named) == 1:
        (named,) = named
    is_copy = not other_weights(names) and card.get("base_model_relation") not in _RETRAINED
    if not is_copy or has("modules.json") or not has("tokenizer.json"):
        return None
    return named if isinstance(named, str) and _REPOSITORY.fullmatch(named) else None
