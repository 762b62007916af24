"""A `tokenizer.json`, with what Transformers and Sentence Transformers change as they load it."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import tokenizers
from tokenizers import Encoding, Truncation, normalizers, piece_normalizers

from modelet.adapters.base import cannot_follow
from modelet.adapters.folder import ModelFolder
from modelet.adapters.sentence_transformers import SentenceModel, object_at
from modelet.adapters.tracer import Tracer
from modelet.adapters.vocabulary import (
    BPE_FILE,
    WORDPIECE_FILE,
    added_token,
    build_tokenizer,
    can_build,
)
from modelet.errors import InvalidSignature, listed
from modelet.sentence_steps import MODULES_FILE
from modelet.spec.adapter import TextInput

CONFIG_FILE = "tokenizer_config.json"

Side = Literal["left", "right"]

_USUAL_FILE = "tokenizer.json"
_OLD_FILES = (WORDPIECE_FILE, BPE_FILE, "spiece.model", "sentencepiece.bpe.model")
# Tokenizers' classes, as `_family` spells them. These take tokenizer.json as it is, while others
# build parts of it anew from their settings.
_PLAIN = ("pretrained", "tokenizersbackend")
# These find words with a dictionary, which tokenizer.json cannot hold.
_IN_PYTHON = ("bertjapanese", "roformer")
# "pretrained" does give them: Transformers 4, which writes that name, trains with them.
_WITHOUT_TOKEN_TYPES = (
    "camembert",
    "distilbert",
    "gpt2",
    "mpnet",
    "roberta",
    "tokenizersbackend",
    "xlmroberta",
)
_SENTENCEPIECE_WITH_PREFIX_OPTION = ("albert", "camembert", "xlmroberta")
_BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}

_TOKENIZING_STEPS = ("Transformer", "MLMTransformer", "CLIPModel")
_FOLLOWED_KEYS = (
    "max_seq_length",
    "do_lower_case",
    "tokenizer_args",
    "processor_kwargs",
    "processing_kwargs",
    "modality_config",
)
# These choose how the network is built or run, which the export has settled.
_NETWORK_KEYS = (
    "backend",
    "config_args",
    "config_kwargs",
    "model_args",
    "model_kwargs",
    "module_output_name",
    "transformer_task",
    "unpad_inputs",
)
_USUAL_CALL = {"padding": (True, "longest"), "truncation": (True, "longest_first")}


class Tokenizer:
    def __init__(
        self, settings: TextInput, folder: ModelFolder, model: SentenceModel, *, traces: bool
    ) -> None:
        _refuse_other_tokens(model)
        overrides = _overrides(model)
        config = folder.settings(CONFIG_FILE) | overrides
        file = settings.tokenizer_file
        is_built = file == _USUAL_FILE and not folder.find(file)
        if is_built:
            config = _older_settings(config, folder) | config
        family = _family(config, folder)
        lowers = model.transformer.get("do_lower_case") is True
        if is_built or "tokenizer_file" not in settings.model_fields_set:
            _refuse_python_class(config, family)
        tokenizers.set_max_threads(1)  # Its own pool is sized by the host, not by the pod's quota.
        try:
            if is_built and can_build(folder, family):
                file = "the vocabulary"
                stored = build_tokenizer(folder, config, family)
            else:
                stored, file = _load(folder, file, family), repr(file)
                _add_tokens(stored, config)
            _configure(stored, config, family, lowers=lowers)
            self._compiled = stored.compile()
        except (ValueError, TypeError, KeyError) as error:
            raise InvalidSignature(
                f"{file} and {CONFIG_FILE} do not make a Hugging Face tokenizer: {error}."
            ) from error
        cut, padding = stored.truncation, stored.padding
        cuts_left = config.get("truncation_side", cut and cut.direction) == "left"
        self.cut_side: Side = "left" if cuts_left else "right"
        self._splits_special_tokens = config.get("split_special_tokens") is True
        self.tracer = (
            Tracer(stored, self._compiled, splits_special_tokens=self._splits_special_tokens)
            if traces
            else None
        )
        self.pads_left = config.get("padding_side", padding and padding.direction) == "left"
        self.pad_id = padding.pad_id if padding else 0
        inputs = config.get("model_input_names")
        self.gives_types = (
            "token_type_ids" in inputs
            if isinstance(inputs, list)
            else family not in _WITHOUT_TOKEN_TYPES
        )
        self.stated_limits = (
            _call_options(model).get("max_length"),
            overrides.get("model_max_length"),
            model.transformer.get("max_seq_length"),
            config.get("model_max_length"),
        )
        """The first that is there counts."""
        self.saved_limit = cut.max_length if cut else None
        """Often just what the last script to save it had set."""

    def encode(
        self,
        given: str | Sequence[str],
        limit: int,
        side: Side | None = None,
        *,
        bare: bool = False,
    ) -> Encoding:
        """`side` is where to cut, if not where the model does. `bare` adds no special tokens."""
        return self._compiled.encode(
            given,
            add_special_tokens=not bare,
            encode_special_tokens=self._splits_special_tokens,
            padding=None,
            truncation=Truncation(limit, direction=side or self.cut_side),
        )

    def pieces(self, encoding: Encoding) -> list[str]:
        return self._compiled.decode_tokens(encoding)

    def is_special(self, token: int) -> bool:
        added = self._compiled.added_tokens.get(token)
        return bool(added and added.special) or token in self.encode("", 2**10).ids


def _older_settings(config: dict[str, Any], folder: ModelFolder) -> dict[str, Any]:
    """Where folders from before tokenizer.json have them."""
    return {
        "model_max_length": config.get("max_len"),
        "tokenizer_class": folder.settings("config.json").get("tokenizer_class"),
    }


def _load(folder: ModelFolder, name: str, family: str) -> tokenizers.Tokenizer:
    if not folder.find(name) and (old := next(filter(folder.find, _OLD_FILES), None)):
        raise InvalidSignature(
            f"the model's folder has no {name!r}, and a tokenizer of the kind {family!r} cannot be "
            f"built from {old!r}. In Transformers, "
            "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER) writes one."
        )
    try:
        return tokenizers.Tokenizer.from_str(folder.text(name))
    except ValueError as error:
        raise InvalidSignature(f"{name!r} is not a Hugging Face tokenizer: {error}.") from error


def _configure(
    stored: tokenizers.Tokenizer, config: dict[str, Any], family: str, *, lowers: bool
) -> None:
    normalizer = stored.normalizer
    if family not in _PLAIN:
        if isinstance(normalizer, normalizers.BertNormalizer):
            for key in _BERT_OPTIONS.keys() & config.keys():
                setattr(normalizer, _BERT_OPTIONS[key], config[key])
        if (adds_space := config.get("add_prefix_space")) is not None:
            _set_prefix_space(stored, family, adds=adds_space)
    if lowers:
        lowercase = normalizers.Lowercase()
        stored.normalizer = normalizers.Sequence([lowercase, *filter(None, [normalizer])])


def _add_tokens(stored: tokenizers.Tokenizer, config: dict[str, Any]) -> None:
    added = object_at(config, "added_tokens_decoder", CONFIG_FILE)
    stored.add_tokens([added_token(added[key]) for key in sorted(added, key=int)])
    further = config.get("extra_special_tokens") or config.get("additional_special_tokens")
    if further:
        named = further.values() if isinstance(further, dict) else further
        contents = [each["content"] if isinstance(each, dict) else each for each in named]
        present = {each.content for each in stored.compile().added_tokens.values()}
        stored.add_special_tokens([each for each in contents if each not in present])


def _set_prefix_space(stored: tokenizers.Tokenizer, family: str, *, adds: bool) -> None:
    spaces = stored.piece_normalizer
    is_byte_level = isinstance(stored.decoder, tokenizers.decoders.ByteLevel)
    if isinstance(spaces, piece_normalizers.Metaspace):
        differs = family in _SENTENCEPIECE_WITH_PREFIX_OPTION and adds == (
            spaces.prepend == "never"
        )
    elif is_byte_level and isinstance(stored.pre_tokenizer, tokenizers.pre_tokenizers.Split):
        stored.piece_normalizer = piece_normalizers.PrefixSpace() if adds else None
        return
    else:
        differs = is_byte_level and adds and spaces is None
    if differs:
        raise InvalidSignature(
            f"add_prefix_space in {CONFIG_FILE} contradicts tokenizer.json. Remove it if "
            "tokenizer.json is right, or write a Python adapter."
        )


def _family(config: dict[str, Any], folder: ModelFolder) -> str:
    """With no class named, Transformers goes by the model's type."""
    named = config.get("tokenizer_class") or folder.settings("config.json").get("model_type")
    return re.sub("Tokenizer(Fast)?$|-", "", str(named)).lower()


def _overrides(model: SentenceModel) -> dict[str, Any]:
    key = "tokenizer_args" if "tokenizer_args" in model.transformer else "processor_kwargs"
    return object_at(model.transformer, key, model.transformer_file)


def _call_options(model: SentenceModel) -> dict[str, Any]:
    file = model.transformer_file
    options = object_at(model.transformer, "processing_kwargs", file)
    return object_at(options, "text", file) | object_at(options, "common", file)


def _refuse_other_tokens(model: SentenceModel) -> None:
    if model.steps and (first := model.steps[0].kind) not in _TOKENIZING_STEPS:
        raise InvalidSignature(
            f"{MODULES_FILE} starts with the step {first!r}, which makes tokens in a way of its "
            "own. Write a Python adapter for it."
        )
    known = (*_FOLLOWED_KEYS, *_NETWORK_KEYS)
    unknown = [key for key, value in model.transformer.items() if value and key not in known]
    unknown += [
        f"processing_kwargs.{key}"
        for key, value in _call_options(model).items()
        if key != "max_length" and value not in _USUAL_CALL.get(key, ())
    ]
    if "message" in object_at(model.transformer, "modality_config", model.transformer_file):
        unknown.append("modality_config.message")  # Texts then go through a chat template.
    if unknown:
        raise cannot_follow(f"{model.transformer_file} sets {listed(unknown)}")


def _refuse_python_class(config: dict[str, Any], family: str) -> None:
    code = config.get("auto_map")
    if isinstance(code, list) or (isinstance(code, dict) and "AutoTokenizer" in code):
        key = "auto_map"
    elif family in _IN_PYTHON:
        key = "tokenizer_class"
    else:
        return
    raise InvalidSignature(
        f"{key} in {CONFIG_FILE} names a tokenizer with Python code of its own. Write a Python "
        "adapter, or, if tokenizer.json alone gives the same tokens, name it in tokenizerFile."
    )
