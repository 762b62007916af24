"""One service with a tiny text model of each kind, whose answers are easy to work out."""

import numpy as np

from modelet.spec.files import dump_yaml
from modelet.spec.group import API_VERSION, KIND
from tests.support.adapters import (
    WORDS,
    write_json,
    write_sentiment_model,
    write_steps,
    write_text_model,
)

LIMIT = 16
"""In tokens, for each of them."""
TEXT_POSTS = {
    "/v1/embeddings": {"input": ["a"]},
    "/v1/rerank": {"query": "a", "documents": ["a"]},
    "/v2/rerank": {"query": "a", "documents": ["a"]},
    "/embed": {"inputs": ["a"]},
    "/rerank": {"query": "a", "texts": ["a"]},
    "/predict": {"inputs": [["a"]]},
}
"""A right body for each route of OpenAI, Cohere and TEI. Its last field is the list of texts."""
# A vector for each word. The model takes their roots, so that of "bad" is not finite.
_SQUARES = np.array([[n, 1, (n - 5) ** 2, 2 * n + 3] for n in range(len(WORDS))])
_SQUARES[WORDS.index("bad")] = -1
EMBEDDER = f"""(int64[N, T] input_ids, int64[N, T] attention_mask)
=> (float[N, T, 4] last_hidden_state)
<float[10, 4] squares = {{{", ".join(map(str, _SQUARES.flat))}}}> {{
    chosen = Gather(squares, input_ids)
    last_hidden_state = Sqrt(chosen)
}}"""


def reranker(*weights, output="logits"):
    """Each logit is its weight times the second text's "good"s less its "bad"s."""
    return f"""(int64[N, T] input_ids, int64[N, T] attention_mask, int64[N, T] token_type_ids)
    => (float[N, {len(weights)}] {output})
    <float[10] worth = {{0, 0, 0, 0, 1, -1, 0, 0, 0, 0}}, int64[1] across = {{1}},
     float[{len(weights)}] weights = {{{", ".join(map(str, weights))}}}> {{
        each = Gather(worth, input_ids)
        is_second = Cast<to = 1>(token_type_ids)
        counted = Mul(each, is_second)
        total = ReduceSum(counted, across)
        {output} = Mul(total, weights)
    }}"""


def vector_of(text, *, skip=0):
    """The embedder's, which is not normalised."""
    ids = [WORDS.index(each) for each in ("[CLS]", *text.split(), "[SEP]")]
    return np.sqrt(_SQUARES[ids[skip:]]).mean(axis=0)


def unit(vector):
    return vector / np.linalg.norm(vector)


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def write_embedder(folder, *after_pooling, graph=EMBEDDER, **pooling):
    write_text_model(folder, graph, limit=LIMIT)
    write_json(folder, "config_sentence_transformers.json", {"prompts": {"query": "it is "}})
    return write_steps(folder, *after_pooling, pooling_mode_mean_tokens=True, **pooling)


def write_reranker(folder, graph=None):
    """Its library gives logits, as for ms-marco-MiniLM."""
    return write_text_model(
        folder,
        graph or reranker(1),
        limit=LIMIT,
        architectures=["BertForSequenceClassification"],
        id2label={"0": "LABEL_0"},
        sbert_ce_default_activation_function="torch.nn.modules.linear.Identity",
    )


def text_model(folder, output, settings=None, **text):
    """An entry of `spec.models`."""
    adapter = {"input": {"text": text}, "output": {output: settings or {}}}
    return {"name": folder.name, "uri": str(folder), "adapter": adapter}


def write_text_models(folder):
    """Gives `spec.models`."""
    return [
        text_model(write_embedder(folder / "embedder"), "embedding"),
        text_model(write_reranker(folder / "reranker"), "classification"),
        text_model(write_sentiment_model(folder / "classifier"), "classification", {"topK": 1}),
    ]


def write_text_service(folder):
    """The same, as a file for `modelet serve`."""
    service = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "texts"}}
    path = folder / "service.yaml"
    path.write_text(dump_yaml([{**service, "spec": {"models": write_text_models(folder)}}]))
    return path
