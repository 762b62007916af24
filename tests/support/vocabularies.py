"""Folders that have a vocabulary but no tokenizer.json, and texts that are hard to trace."""

from tests.support.adapters import write_json
from tests.support.encoders import write_encoder
from tests.support.paths import ROOT

# What Transformers gives. `make examples` checks that it still does.
TOKEN_ANSWERS = ROOT / "tests/examples/token_answers.json"

TEXTS = [
    "Ana and Bo, in  Café Ana's.",
    " cafe\u0301s\tin\nİn 東京😴 an😴a a",
    "an\x00a [MASK]a [UNK] <mask> Gizmo gizmo <ent>, ΟΔΟΣ",
    "a" * 101 + " \u00a0bo\u200b",
    "",
]
_WORDS = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<pad>", "<mask>", "\u2028"),
    *("a", "an", "and", "An", "bo", "Bo", "in", "cafe", "Café", "東", ",", ".", "'", "s"),
    *("##a", "##s", "##n", "##\u0301", "<", ">"),
]
_NEXT = len(_WORDS)
_SAVED = {"lstrip": True, "rstrip": False, "normalized": False, "single_word": False}
_SPECIAL, _ADDED = "special_tokens_map.json", "added_tokens.json"
_CONFIG = "tokenizer_config.json"
# The model's type, and its files.
TOKENIZERS = {
    "no settings": ("bert", {}),
    "cased": ("distilbert", {_CONFIG: {"do_lower_case": False, "tokenize_chinese_chars": False}}),
    "older files": (
        "bert",
        {
            _CONFIG: {"strip_accents": False, "cls_token": "[MASK]"},
            _SPECIAL: {"cls_token": "<s>", "additional_special_tokens": ["<ent>"]},
            _ADDED: {"<ent>": _NEXT + 1, "Gizmo": _NEXT},
        },
    ),
    "newer settings": (
        "roberta",
        {
            _CONFIG: {
                "tokenizer_class": "BertTokenizerFast",
                "added_tokens_decoder": {str(_NEXT): {"content": "Gizmo", **_SAVED}},
                "mask_token": {"__type": "AddedToken", "content": "<mask>", **_SAVED},
                "extra_special_tokens": ["<ent>"],
            },
            _SPECIAL: {"cls_token": "<s>"},
            _ADDED: {"gizmo": _NEXT},
        },
    ),
    "mpnet": ("mpnet", {}),
    "bytes": ("roberta", {}),
    "bytes after a space": ("roberta", {_CONFIG: {"add_prefix_space": True}}),
}
ENTITY_LABELS = ["O", "B-PER", "I-PER", "I-LOC"]


def write_vocabulary(folder, case):
    kind, files = TOKENIZERS[case]
    write_json(folder, "config.json", {"model_type": kind, "max_position_embeddings": 200})
    for name, document in files.items():
        write_json(folder, name, document)
    if not case.startswith("bytes"):
        (folder / "vocab.txt").write_bytes("".join(f"{each}\r\n" for each in _WORDS).encode())
        return folder
    merges = ["a n", "Ġ an", "Ġan d", "Ã ©", "Ġ i", "Ġi n", "Ġ ð"]
    letters = map(chr, (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144)))
    words = ["<s>", "<pad>", "</s>", "<unk>", *letters, *(m.replace(" ", "") for m in merges)]
    write_json(folder, "vocab.json", {word: at for at, word in enumerate([*words, "<mask>"])})
    (folder / "merges.txt").write_bytes("\n".join(["#version: 0.2", *merges, ""]).encode())
    return folder


def write_tagger(folder):
    """A random BERT that labels tokens."""

    def by_token(weights):
        """Or what all the tokens share would give them one label."""
        shared = ("bias", "output.dense.weight", "token_type_embeddings.weight")
        return {name: each / 8 if name.endswith(shared) else each for name, each in weights.items()}

    config = {"vocab_size": _NEXT, "id2label": dict(enumerate(ENTITY_LABELS))}
    write_encoder(folder, "bert", "ForTokenClassification", edit=by_token, **config)
    (folder / "tokenizer.json").unlink()
    write_json(folder, _CONFIG, {"do_lower_case": False, "max_len": 40})
    (folder / "vocab.txt").write_bytes("\n".join(_WORDS).encode())
    return folder


def as_entities(pipeline_answer, text):
    """With the caller's own slice, where the pipeline decodes the tokens."""
    return [
        {
            "label": each.get("entity_group") or each["entity"],
            "text": text[each["start"] : each["end"]],
            "start": each["start"],
            "end": each["end"],
            "score": each["score"],
        }
        for each in pipeline_answer
    ]
