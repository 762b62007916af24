"""Sentence Transformers' steps. Adapters take the usual ones, and a built graph any others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from modelet.errors import InvalidSignature, listed
from modelet.paths import leaves_folder

MODULES_FILE = "modules.json"
MODEL_FILE = "config_sentence_transformers.json"
TRANSFORMER_STEP_FILES = tuple(
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)

_LIBRARY = "sentence_transformers."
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
class Step:
    kind: str
    """The name of its class, with the module too if the class is not the library's."""
    path: str

    def file(self, name: str = "config.json") -> str:
        return str(PurePosixPath(self.path, name))


def parse_steps(listing: Any) -> tuple[Step, ...]:
    try:
        steps = tuple(Step(_kind(each["type"]), str(each["path"])) for each in listing)
    except (TypeError, KeyError, AttributeError) as error:
        raise InvalidSignature(
            f"{MODULES_FILE} must list a type and a path for each step."
        ) from error
    if outside := [step.path for step in steps if leaves_folder(step.path)]:
        raise InvalidSignature(f"{MODULES_FILE} names {listed(outside)}, outside its folder.")
    return steps


def further_steps(steps: Sequence[Step]) -> list[Step]:
    """Those that are neither in every export nor done by an adapter. Dropout does nothing."""
    further = [step for step in steps[1:] if step.kind != "Dropout"]
    if further and further[0].kind == "Pooling":
        del further[0]
    while further and further[-1].kind == "Normalize":
        del further[-1]
    return further


def pooling_modes(config: dict[str, Any]) -> tuple[tuple[str, ...], list[str]]:
    """Those that a Pooling step's settings state, and the keys and modes that are not known."""
    stated = config.get("pooling_mode") or [mode for key, mode in _FLAGS.items() if config.get(key)]
    modes = tuple(map(str, stated if isinstance(stated, list) else [stated])) or ("mean",)
    unknown = [key for key in config if config[key] and key not in (*_FLAGS, *_OTHER_KEYS)]
    return modes, unknown + [mode for mode in modes if mode not in _FLAGS.values()]


def _kind(class_path: str) -> str:
    return class_path.rpartition(".")[2] if class_path.startswith(_LIBRARY) else class_path
