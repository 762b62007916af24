"""The JSON of each protocol, and of the adapters."""

from tests.fuzz.reshaping import reshape_json
from tests.fuzz.seeds import JSON_WORDS, PLAIN, announced, as_json
from tests.fuzz.target import Target
from tests.support.adapters import as_b64, encoded, plain

_EXAMPLES = {"context": {"b": 2}, "examples": [{"a": 1.5}, {"a": [None], "t": 3}]}
_ROWS = [{"x": [1, None], "t": [2]}, {"x": [3, 4]}]


def _tensorflow():
    for name, tensor in PLAIN.items():
        yield f"{name}:predict", {"inputs": {"x": tensor.tolist()}}
        if tensor.ndim:
            yield f"{name}:predict", {"instances": tensor.tolist()}
    yield "str:predict", {"instances": [{"x": [{"b64": "YQ=="}, "a"]}]}
    yield "float32:predict", {"instances": [{"x": [0.5] * 600}] * 2}
    yield "table:predict", {"instances": _ROWS}
    yield "table:predict", {"signature_name": "value", "inputs": [[1, 2]] * 400}
    yield "table:classify", {"signature_name": "classes", **_EXAMPLES}
    yield "table:regress", {"signature_name": "value", **_EXAMPLES}
    yield "float64:regress", {"examples": [{"x": 1}]}
    yield "labels:classify", {"examples": [{"x": ["a", {"b64": "YQ=="}]}]}
    yield "text:classify", {"context": {"textPair": "it is"}, "examples": [{"text": "good"}]}
    yield "scores:classify", {"examples": [{"inputs": [[[1, 2]]]}]}


def _others():
    for name, tensor in PLAIN.items():
        flat = tensor.ravel().tolist()
        yield f"/v2/models/{name}/infer", {"inputs": [{**announced(name), "data": flat}]}
        yield f"/v1/serving/{name}", {"inputs": [tensor.tolist()]}
        instances = tensor.tolist() if tensor.ndim else flat
        yield f"/models/{name}/serving_default/predict/", {"instances": instances}
        if tensor.ndim:
            jtensor = {"data": tensor[:1].ravel().tolist(), "shape": tensor.shape[1:]}
            yield f"/v1/serving/{name}", {"samples": [[jtensor], [jtensor]]}
    inputs = [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [[1, "NaN"]]}]
    outputs = [{"name": "scores", "parameters": {"classification": 2, "binary_data": False}}]
    options = {"id": "a", "parameters": {"signature_name": "classes"}}
    yield "/v2/models/table/infer", {"inputs": inputs, "outputs": outputs, **options}
    yield "/v2/repository/index", {"ready": True}
    yield "/value/predict/", {"instances": _ROWS, "signature_name": "classes"}
    yield "/v1/serving/text", {"items": [{"text": "it is good"}, {"text": "a", "textPair": "b"}]}
    yield "/v1/serving/image", as_b64(encoded(plain("red")))
    yield "/v1/serving/scores", {"inputs": [[[1, 2]]]}
    yield "/v1/serving/python", {"x": [[1, 2]]}
    texts, cut = ["it is good " * 3, "é"], {"truncate": True, "truncation_direction": "left"}
    vectors = {"dimensions": 1, "encoding_format": "base64"}
    yield "/v1/embeddings", {"model": "embedder", "input": texts, **vectors}
    documents = [{"text": texts[0], "b": "a", "x": [1]}, {"text": "", "b": texts[1]}]
    yield "/v1/rerank", {"query": "a", "documents": documents, "rank_fields": ["b", "text"]}
    yield "/v2/rerank", {"query": texts[0], "documents": texts, "max_tokens_per_doc": 8, "top_n": 1}
    yield "/embed", {"inputs": texts, "prompt_name": "query", "normalize": False, **cut}
    yield "/rerank", {"query": "a", "texts": texts, "return_text": True}
    yield "/predict", {"inputs": [texts, ["a"]], "raw_scores": True}


def _target(documents):
    return Target(
        [(path, as_json(document)) for path, document in documents],
        lambda served, path, body: served.post(path, body)[0] == 200,
        lambda random, path, body: reshape_json(random, body),
        JSON_WORDS,
    )


TENSORFLOW = _target((f"/v1/models/{route}", document) for route, document in _tensorflow())
OTHERS = _target(_others())
