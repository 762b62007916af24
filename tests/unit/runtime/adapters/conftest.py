import pytest

from modelet.errors import InvalidSignature
from tests.support.in_process import serve_in_process


@pytest.fixture
def serve(tmp_path):
    """Serve what the test has put in `tmp_path`, with this adapter."""

    def serve(input=None, output=None, *, python=None, **fields):
        sides = {"input": input, "output": output, "python": python and {"entrypoint": python}}
        client = serve_in_process(tmp_path, adapter=sides, **fields)

        def send(request=None, status=200, **options):
            reply = client.post("/v1/serving", json=request, **options)
            assert reply.status_code == status, reply.text
            return reply.json() if status == 200 else reply.json()["error"]

        client.ask = send
        return client

    return serve


@pytest.fixture
def refusal(serve):
    """Why the server does not start with this adapter."""

    def refusal(*sides, **fields):
        with pytest.raises(InvalidSignature) as caught:
            serve(*sides, **fields)
        return str(caught.value)

    return refusal
