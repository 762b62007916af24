"""Small text and picture models, with the files that come with real ones."""

import base64
import io
import json

import numpy as np
from PIL import Image

from modelet.adapters.base import ModelView
from modelet.adapters.folder import ModelFolder
from modelet.storage import ModelFiles
from modelet.tensors import TensorSpec
from tests.support.models import write_model

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "it", "is", "a", "test"]

# Each token's vector is (its id, its type), and the mask is given back beside it.
ECHO = """(int64[N, T] input_ids, int64[N, T] attention_mask, int64[N, T] token_type_ids)
=> (float[N, T, 2] last_hidden_state) <int64[1] last = {2}> {
    ids = Unsqueeze(input_ids, last)
    types = Unsqueeze(token_type_ids, last)
    both = Concat<axis = 2>(ids, types)
    last_hidden_state = Cast<to = 1>(both)
}"""


def counting(*, masked=True):
    """Its logits are the number of tokens that it attends to, and 4."""
    return f"""(int64[N, T] input_ids, int64[N, T] attention_mask) => (float[N, 2] logits)
    <int64[1] across = {{1}}, int64 zero = {{0}}, int64 one = {{1}}, float[2] k = {{1, 0}},
     float[2] b = {{0, 4}}> {{
        zeros = Mul(input_ids, zero)
        ones = Add(zeros, {"attention_mask" if masked else "one"})
        floats = Cast<to = 1>(ones)
        count = ReduceSum(floats, across)
        scaled = Mul(count, k)
        logits = Add(scaled, b)
    }}"""


def write_json(folder, name, document):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(document))


def view_of(folder, inputs, outputs=()):
    """To bind an adapter with no model loaded. Each node has its type, and then its shape."""

    def specs(nodes):
        return {
            name: TensorSpec(name, np.dtype(kind), tuple(shape))
            for name, (kind, *shape) in dict(nodes).items()
        }

    files = ModelFiles(folder, folder, "ONNX", "")
    return ModelView(list(specs(inputs).values()), specs(outputs), False, None, ModelFolder(files))


def write_text_model(folder, graph=ECHO, *, limit=64, **config):
    """The tokenizer is saved with a padding and a truncation of its own, as many are."""
    write_model(folder, graph)
    tokenizer = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 5,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": {"Fixed": 5},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "decoder": None,
        "model": {
            "type": "WordLevel",
            "vocab": {word: index for index, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    write_json(folder, "tokenizer.json", tokenizer)
    write_json(folder, "tokenizer_config.json", {"model_max_length": limit})
    write_json(folder, "config.json", config)
    return folder


def write_sentiment_model(folder, **options):
    return write_text_model(
        folder,
        counting(**options),
        architectures=["BertForSequenceClassification"],
        id2label={"1": "short", "0": "long"},
    )


def write_steps(folder, *after_pooling, **pooling):
    """The files of a Sentence Transformers model."""
    steps = [
        {"type": f"sentence_transformers.models.{kind}", "path": f"{index}_{kind}" if index else ""}
        for index, kind in enumerate(["Transformer", "Pooling", *after_pooling])
    ]
    write_json(folder, "modules.json", steps)
    write_json(folder, "1_Pooling/config.json", pooling)
    return folder


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def plain(colour, size=(4, 4), mode="RGB"):
    return Image.new(mode, size, colour)


def as_b64(content):
    return {"image": {"b64": base64.b64encode(content).decode()}}
