"""How the vectors of a text's tokens become one, under Sentence Transformers' names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from modelet.adapters.folder import ModelFolder
from modelet.adapters.sentence_transformers import SentenceModel
from modelet.errors import InvalidSignature, listed
from modelet.spec.adapter import Pooling
from modelet.tensors import Tensor

MODES_BY_FIELD: dict[Pooling, tuple[str, ...]] = {
    "Mean": ("mean",),
    "Cls": ("cls",),
    "Max": ("max",),
    "LastToken": ("lasttoken",),
    "None": (),
}

# Each is given the tokens to pool, and how many of a prompt went before them.
_MODES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(axis=0),
    "mean": lambda tokens, _: tokens.mean(axis=0, dtype=np.float64),
    "mean_sqrt_len_tokens": lambda tokens, _: (
        tokens.sum(axis=0, dtype=np.float64) / np.sqrt(len(tokens))
    ),
    "weightedmean": lambda tokens, before: np.average(
        tokens, axis=0, weights=np.arange(1.0, len(tokens) + 1) + before
    ),
    "lasttoken": lambda tokens, _: tokens[-1],
}
# Older files have a flag for each mode. The vectors of several are joined in this order.
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_OTHER_KEYS = ("embedding_dimension", "word_embedding_dimension", "pooling_mode", "include_prompt")


@dataclass(frozen=True)
class StatedPooling:
    modes: tuple[str, ...] = ()
    includes_prompt: bool = True


def read_pooling(folder: ModelFolder, model: SentenceModel) -> StatedPooling:
    file = next((step.file() for step in model.steps if step.kind == "Pooling"), None)
    if file is None or not (config := folder.settings(file)):
        return StatedPooling()
    stated = config.get("pooling_mode") or [mode for key, mode in _FLAGS.items() if config.get(key)]
    modes = tuple(map(str, stated if isinstance(stated, list) else [stated])) or ("mean",)
    unknown = [key for key in config if config[key] and key not in (*_FLAGS, *_OTHER_KEYS)]
    if unknown := unknown + [mode for mode in modes if mode not in _MODES]:
        raise InvalidSignature(
            f"{file} has {listed(unknown)}, which this adapter cannot follow. Write a Python "
            "adapter for it."
        )
    return StatedPooling(modes, includes_prompt=bool(config.get("include_prompt", True)))


def pool(tokens: Tensor, modes: Sequence[str], *, skip: int) -> Tensor:
    return np.concatenate([_MODES[mode](tokens[skip:], skip) for mode in modes], dtype=np.float64)
