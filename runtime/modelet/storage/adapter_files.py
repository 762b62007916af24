"""The files of Transformers and Sentence Transformers that adapters read."""

import re
from collections.abc import Collection
from pathlib import Path

from modelet.sentence_steps import TRANSFORMER_STEP_FILES

# Stored digests and pins cover exactly these, so the two never change.
_DIGESTED = (
    "config.json",
    "modules.json",
    "preprocessor_config.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_DIGESTED_STEP_FILE = re.compile(r"\d+_Pooling/config\.json")

_SENTENCE_TRANSFORMERS = (
    "modules.json",
    "config_sentence_transformers.json",
    *TRANSFORMER_STEP_FILES,
)
_STEP_FILE = re.compile(r"\d+_\w+/(sentence_[-a-z]+_)?config\.json")

TOKENIZER_FILE = "tokenizer.json"
_VOCABULARY = (
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
)

ADAPTER_FILES = tuple(
    dict.fromkeys((*_DIGESTED, *_SENTENCE_TRANSFORMERS, "processor_config.json", *_VOCABULARY))
)
# Beside where each belongs, a model from Hugging Face has in here those that its digest leaves out.
UNDIGESTED_FOLDER = ".settings"


def is_adapter_file(name: str) -> bool:
    return name in ADAPTER_FILES or bool(_STEP_FILE.fullmatch(name))


def is_superseded(name: str, beside: Collection[str]) -> bool:
    """A tokenizer is made from its vocabulary only where there is no tokenizer.json."""
    return name in _VOCABULARY and TOKENIZER_FILE in beside


def is_digested(name: str) -> bool:
    return name in _DIGESTED or bool(_DIGESTED_STEP_FILE.fullmatch(name))


def is_of_sentence_transformers(name: str) -> bool:
    return name in _SENTENCE_TRANSFORMERS or bool(_STEP_FILE.fullmatch(name))


def adapter_files_in(folder: Path) -> list[str]:
    files = (*folder.glob("*.json"), *folder.glob("*.txt"), *folder.glob("[0-9]*_*/*.json"))
    names = [each.relative_to(folder).as_posix() for each in files]
    return sorted(name for name in filter(is_adapter_file, names) if not is_superseded(name, names))
