"""The tests themselves are in tests/clients/, as they need the clients' own environment."""

import json
import re

from tests.support.clients import run_client_tests
from tests.support.manual import MANUAL, code_blocks
from tests.support.server import serving
from tests.support.text_models import vector_of, write_text_service


def manuals_examples():
    """With our models in place of the real ones."""
    for _, code in code_blocks((MANUAL / "clients/embeddings.md").read_text()):
        name = "reranker" if "rerank" in code else "embedder"
        yield re.sub('model="[^"]+"', f'model="{name}"', code)


def test_the_real_clients_work(tmp_path):
    vectors = {text: vector_of(text).tolist() for text in ("it is a test", "good")}
    with serving(tmp_path / "log", write_text_service(tmp_path)) as server:
        passed = run_client_tests(
            "with_text_clients.py",
            server,
            VECTORS=json.dumps(vectors),
            MANUAL=json.dumps(list(manuals_examples())),
            HF_HOME=str(tmp_path),  # So that no token of the user's is sent.
            HF_ENDPOINT=server.url,  # Nor may it ask the real hub anything.
        )
    assert passed > 0
