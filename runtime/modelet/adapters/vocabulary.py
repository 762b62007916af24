"""The tokenizer that Transformers builds for a folder that has a vocabulary, but no tokenizer.json.

It takes the steps from the tokenizer's class, so only the classes that are known here are built.
"""

import json
from typing import Any

import tokenizers
from tokenizers import AddedToken

from modelet.adapters.folder import ModelFolder
from modelet.errors import InvalidSignature

WORDPIECE_FILE, BPE_FILE = "vocab.txt", "vocab.json"
_MERGES_FILE, _ADDED_FILE = "merges.txt", "added_tokens.json"
_SPECIAL_FILE = "special_tokens_map.json"

# In the order in which Transformers adds them.
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_BERT = (None, None, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]")
# By tokenizer class or model type: the vocabulary's file, and the default token of each role.
_FAMILIES: dict[str, tuple[str, tuple[str | None, ...]]] = {
    "bert": (WORDPIECE_FILE, _BERT),
    "distilbert": (WORDPIECE_FILE, _BERT),
    "electra": (WORDPIECE_FILE, _BERT),
    "mpnet": (WORDPIECE_FILE, ("<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>")),
    "roberta": (BPE_FILE, ("<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>")),
}
_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_SEPARATORS = "\x1c\x1d\x1e\x1f"  # White space to Python, but not to the library.
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in _SEPARATORS)


def can_build(folder: ModelFolder, family: str) -> bool:
    return family in _FAMILIES and folder.find(_FAMILIES[family][0]) is not None


def build_tokenizer(
    folder: ModelFolder, config: dict[str, Any], family: str
) -> tokenizers.Tokenizer:
    """With all its added tokens. The normaliser's options are left at their defaults."""
    file, defaults = _FAMILIES[family]
    named = {f"{role}_token": token for role, token in zip(_ROLES, defaults, strict=True)} | config
    if "added_tokens_decoder" not in config:  # Which has replaced the two older files.
        named |= folder.settings(_SPECIAL_FILE)
    cls, sep, unknown = (_content(named[f"{role}_token"]) for role in ("cls", "sep", "unk"))
    steps = _word_piece(folder, unknown) if file == WORDPIECE_FILE else _byte_pairs(folder)
    vocabulary = steps["model"]["vocab"]
    if missing := next((each for each in (cls, sep, unknown) if each not in vocabulary), None):
        raise InvalidSignature(f"{file!r} lacks the token {missing!r}. Check that it is whole.")
    ends = {"cls": [cls, vocabulary[cls]], "sep": [sep, vocabulary[sep]]}
    kind = "BertProcessing" if defaults is _BERT else "RobertaProcessing"
    document = {"version": "1.0", "added_tokens": [], "post_processor": {"type": kind, **ends}}
    built = tokenizers.Tokenizer.from_str(json.dumps(document | steps))
    _add_tokens(built, folder, named)
    return built


def added_token(saved: dict[str, Any]) -> AddedToken:
    return AddedToken(saved["content"], **{key: saved[key] for key in _TOKEN_FLAGS if key in saved})


def _word_piece(folder: ModelFolder, unknown: str) -> dict[str, Any]:
    words = (line.rstrip(_SPACES) for line in _lines(folder, WORDPIECE_FILE))
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "vocab": {word: index for index, word in enumerate(words)},
            "unk_token": unknown,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


def _byte_pairs(folder: ModelFolder) -> dict[str, Any]:
    lines = (line.removesuffix("\r") for line in _lines(folder, _MERGES_FILE))
    merges = [line.split(" ") for line in lines if not line.startswith("#version")]
    by_byte = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "pre_tokenizer": by_byte,
        "decoder": by_byte,
        "model": {"type": "BPE", "vocab": folder.document(BPE_FILE), "merges": merges},
    }


def _lines(folder: ModelFolder, name: str) -> list[str]:
    """Only a line feed ends one. Taking any other break for one would shift the ids after it."""
    folder.text(name)  # Which refuses what is missing, or no text.
    file = folder.find(name)
    assert file
    return file.read_bytes().decode("utf-8-sig").removesuffix("\n").split("\n")


def _add_tokens(built: tokenizers.Tokenizer, folder: ModelFolder, named: dict[str, Any]) -> None:
    roles = dict.fromkeys((*(f"{role}_token" for role in _ROLES), *named))
    specials = [named[key] for key in roles if key.endswith("_token")]
    further = named.get("extra_special_tokens") or named.get("additional_special_tokens") or []
    specials += further.values() if isinstance(further, dict) else further
    specials = [each for each in specials if isinstance(each, str | dict)]
    contents = set(map(_content, specials))
    if "added_tokens_decoder" in named:
        numbered = {int(key): each for key, each in dict(named["added_tokens_decoder"]).items()}
    else:
        numbered = {
            index: {"content": content, "special": content in contents}
            for content, index in folder.settings(_ADDED_FILE).items()
        }
    tokens: dict[str, dict[str, Any]] = {}
    for each in (*(numbered[index] for index in sorted(numbered)), *specials):
        saved = each if isinstance(each, dict) else {"content": each}
        is_special = saved["content"] in contents or saved.get("special", False)
        tokens.setdefault(saved["content"], saved | {"special": is_special})
    built.add_tokens(list(map(added_token, tokens.values())))
    ids = {token.content: index for index, token in built.compile().added_tokens.items()}
    for index, saved in numbered.items():
        if (given := ids.get(saved["content"])) != index:
            raise InvalidSignature(
                f"the added token {saved['content']!r} was saved with the id {index}, but the "
                f"vocabulary gives it {given}. Add the tokenizer.json that it was trained with."
            )


def _content(token: object) -> str:
    return str(token["content"] if isinstance(token, dict) else token)
