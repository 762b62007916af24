import pytest

from tests.support.adapters import write_text_model
from tests.support.in_process import serve_models
from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.text_models import (
    reranker,
    text_model,
    write_embedder,
    write_reranker,
    write_text_models,
)
from tests.support.vocabularies import write_tagger


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    """Of one service with every kind of model. The first of each kind is named after it."""
    folder = tmp_path_factory.mktemp("texts")
    unit = write_embedder(folder / "unit", "Normalize", include_prompt=False)
    pair = write_text_model(folder / "pair", reranker(2, -1))
    scored = write_text_model(folder / "scored", reranker(0.25, output="score"))
    python = write_embedder(folder / "python")
    (python / "adapter.py").write_text("def write(outputs, context):\n    return {}\n")
    client = serve_models(
        *write_text_models(folder),
        text_model(unit, "embedding", truncate=True) | {"uri": "hf://Acme/Unit-v2", "root": unit},
        text_model(write_reranker(folder / "small"), "classification")
        | {"inference": {"maxBatchSize": 4}},
        text_model(pair, "classification", {"labels": ["Relevant", "no"], "activation": "None"}),
        text_model(scored, "classification", {"labels": ["score"], "activation": "None"}),
        text_model(python, "python", {"entrypoint": "adapter:write"}),
        text_model(write_tagger(folder / "tagger"), "tokenClassification"),
        {"name": "tensors", "uri": str(write_model(folder / "tensors", HALF_PLUS_TWO))},
    )

    def ask(path, status=200, **body):
        reply = client.post(path, json=body)
        assert reply.status_code == status, reply.text
        return reply.json()

    client.ask = ask
    yield client
    client.manager.apply([])
