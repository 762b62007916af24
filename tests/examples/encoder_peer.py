"""The libraries' answers for tiny encoders. It runs in their own environment, and prints JSON."""

import json
import sys

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer


def tensors(folder, given):
    """For real tokens only, as what padding gets is not defined."""
    (name,) = transformers.AutoConfig.from_pretrained(folder).architectures
    # The kernels differ only for padding with no real token in its window: eager gives an average.
    model, loading = getattr(transformers, name).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not loading["missing_keys"], loading
    inputs = {key: torch.tensor(value) for key, value in given.items()}
    with torch.no_grad():
        output = model(**inputs)[0]
    return output[inputs["attention_mask"].bool()] if output.ndim == 3 else output


def embeddings(folder, texts):
    return SentenceTransformer(folder).encode(texts, convert_to_tensor=True)


def scores(folder, pairs):
    return CrossEncoder(folder).predict(pairs, convert_to_tensor=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    answers = {
        name: globals()[function](folder, given).double().round(decimals=6).tolist()
        for name, (function, folder, given) in json.load(sys.stdin).items()
    }
    print(json.dumps(answers))
