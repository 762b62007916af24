"""Tiny Transformers models whose weights follow from a seed, so only their answers are stored."""

import zlib

import numpy as np
from safetensors.numpy import save_file

from tests.support.adapters import WORDS, write_json

SIZE, INNER, LAYERS, HEADS, POSITIONS = 16, 24, 2, 2, 64
LABELS = ["O", "B-THING", "I-THING"]

_BERT_KEYS = {
    "hidden_size": SIZE,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
}
# By model_type: how its classes' names start, the prefix of its weights, and its sizes.
_FAMILIES = {
    "bert": ("Bert", "bert.", _BERT_KEYS),
    "roberta": ("Roberta", "roberta.", {**_BERT_KEYS, "type_vocab_size": 1, "pad_token_id": 1}),
    "xlm-roberta": (
        "XLMRoberta",
        "roberta.",
        {**_BERT_KEYS, "type_vocab_size": 1, "pad_token_id": 1},
    ),
    "mpnet": ("MPNet", "mpnet.", {**_BERT_KEYS, "pad_token_id": 1}),
    "distilbert": (
        "DistilBert",
        "distilbert.",
        {"dim": SIZE, "hidden_dim": INNER, "n_layers": LAYERS, "n_heads": HEADS},
    ),
    "modernbert": (
        "ModernBert",
        "model.",
        {
            **_BERT_KEYS,
            "num_hidden_layers": 4,
            "local_attention": 4,
            **dict.fromkeys(("bos_token_id", "cls_token_id"), 2),
            **dict.fromkeys(("eos_token_id", "sep_token_id"), 3),
        },
    ),
}


def random_weights(shapes, seed=0):
    """Each follows from its name. No bias is 0 and no scale is 1, so leaving one out shows."""
    weights = {}
    for name, shape in shapes.items():
        # numpy promises that this generator's numbers never change.
        values = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(shape)
        if len(shape) == 1:
            values = 0.3 * values + name.endswith("weight")
        elif "embeddings" not in name and "attention_bias" not in name:
            values /= np.sqrt(np.prod(shape[1:]))
        weights[name] = values.astype(np.float32)
    return weights


def linear(name, inputs, outputs, bias=True):
    return {f"{name}.weight": (outputs, inputs), **({f"{name}.bias": (outputs,)} if bias else {})}


def norm(name, size=SIZE, bias=True):
    return {f"{name}.weight": (size,), **({f"{name}.bias": (size,)} if bias else {})}


def write_encoder(folder, family="bert", head="Model", *, seed=0, edit=None, **config):
    """A folder as save_pretrained leaves it, with a tokenizer of `WORDS`.

    `head` ends the class's name, as in ForSequenceClassification. `edit` takes the weights by name
    and returns those to save. Other arguments go into config.json.
    """
    start, prefix, sizes = _FAMILIES[family]
    config = {
        "model_type": family,
        "architectures": [start + head],
        "vocab_size": len(WORDS),
        "max_position_embeddings": POSITIONS,
        "pad_token_id": 0,
        **({"id2label": dict(enumerate(LABELS))} if "Classification" in head else {}),
        **sizes,
        **config,
    }
    write_json(folder, "config.json", config)
    body = _modernbert(config) if family == "modernbert" else _bert(family, head, config)
    shapes = {("" if head == "Model" else prefix) + name: body[name] for name in body}
    weights = random_weights(shapes | _head(family, head, config), seed)
    save_file(edit(weights) if edit else weights, folder / "model.safetensors", {"format": "pt"})
    write_tokenizer(folder, has_types=family == "bert", pad=WORDS[config["pad_token_id"]])
    return folder


def write_tokenizer(folder, *, has_types=True, pad="[PAD]"):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    specials = [
        {"id": index, "content": word, "special": True, **flags}
        for index, word in enumerate(WORDS[:4])
    ]
    tokenizer = {
        "version": "1.0",
        "added_tokens": specials,
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "model": {
            "type": "WordLevel",
            "vocab": {word: index for index, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    write_json(folder, "tokenizer.json", tokenizer)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": POSITIONS - 2,
        "model_input_names": ["input_ids", *["token_type_ids"] * has_types, "attention_mask"],
        "pad_token": pad,
        "cls_token": "[CLS]",
        "sep_token": "[SEP]",
    }
    write_json(folder, "tokenizer_config.json", settings)


def _bert(family, head, config):
    size, inner = config.get("hidden_size", SIZE), config.get("intermediate_size", INNER)
    shapes = {
        "embeddings.word_embeddings.weight": (config["vocab_size"], size),
        "embeddings.position_embeddings.weight": (config["max_position_embeddings"], size),
        **norm("embeddings.LayerNorm", size),
    }
    stack, feed_forward = "encoder", ("intermediate.dense", "output.dense")
    if family == "distilbert":
        stack, feed_forward = "transformer", ("ffn.lin1", "ffn.lin2")
        attention = ("q_lin", "k_lin", "v_lin", "out_lin")
        norms = ("sa_layer_norm", "output_layer_norm")
    elif family == "mpnet":
        attention = ("attn.q", "attn.k", "attn.v", "attn.o")
        norms = ("attention.LayerNorm", "output.LayerNorm")
        buckets = config.get("relative_attention_num_buckets", 32)
        shapes["encoder.relative_attention_bias.weight"] = (buckets, HEADS)
    else:
        attention = ("self.query", "self.key", "self.value", "output.dense")
        norms = ("attention.output.LayerNorm", "output.LayerNorm")
        shapes["embeddings.token_type_embeddings.weight"] = (config.get("type_vocab_size", 2), size)
    for index in range(config.get("num_hidden_layers", LAYERS)):
        layer = f"{stack}.layer.{index}"
        for name in attention:
            shapes |= linear(f"{layer}.attention.{name}", size, size)
        shapes |= linear(f"{layer}.{feed_forward[0]}", size, inner)
        shapes |= linear(f"{layer}.{feed_forward[1]}", inner, size)
        shapes |= norm(f"{layer}.{norms[0]}", size) | norm(f"{layer}.{norms[1]}", size)
    is_pooled = head == "Model" or (family == "bert" and head == "ForSequenceClassification")
    if is_pooled and family != "distilbert":
        shapes |= linear("pooler.dense", size, size)
    return shapes


def _modernbert(config):
    attention, mlp, norms = (config.get(f"{each}_bias") for each in ("attention", "mlp", "norm"))
    shapes = {"embeddings.tok_embeddings.weight": (config["vocab_size"], SIZE)}
    shapes |= norm("embeddings.norm", bias=norms) | norm("final_norm", bias=norms)
    for index in range(config["num_hidden_layers"]):
        layer = f"layers.{index}"
        shapes |= norm(f"{layer}.attn_norm", bias=norms) if index else {}
        shapes |= linear(f"{layer}.attn.Wqkv", SIZE, 3 * SIZE, attention)
        shapes |= linear(f"{layer}.attn.Wo", SIZE, SIZE, attention)
        shapes |= norm(f"{layer}.mlp_norm", bias=norms)
        shapes |= linear(f"{layer}.mlp.Wi", SIZE, 2 * INNER, mlp)
        shapes |= linear(f"{layer}.mlp.Wo", INNER, SIZE, mlp)
    return shapes


def _head(family, head, config):
    size, words = config.get("hidden_size", SIZE), config["vocab_size"]
    labels = len(config.get("id2label") or ()) or config.get("num_labels", 2)
    if head == "Model":
        return {}
    if family == "modernbert":
        shapes = linear("head.dense", size, size, config.get("classifier_bias"))
        shapes |= norm("head.norm", bias=config.get("norm_bias"))
        is_masked = head == "ForMaskedLM"
        return shapes | (
            {"decoder.bias": (words,)} if is_masked else linear("classifier", size, labels)
        )
    if head in ("ForMaskedLM", "ForPreTraining"):
        name = {"bert": "cls.predictions", "distilbert": "vocab_projector"}.get(family, "lm_head")
        return {f"{name}.bias": (words,)}
    if head != "ForSequenceClassification" or family == "bert":
        return linear("classifier", size, labels)
    if family == "distilbert":
        return linear("pre_classifier", size, size) | linear("classifier", size, labels)
    return linear("classifier.dense", size, size) | linear("classifier.out_proj", size, labels)
