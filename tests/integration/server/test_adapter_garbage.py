"""A user's code may leave its tensors in cycles, and the server must not let those pile up."""

from tests.support.models import constant

UNTIDY = """
import weakref
from modelet.adapters import InvalidRequest

class Cycle:
    pass

alive = weakref.WeakSet()

def read(request, context):
    cycles = [Cycle() for _ in range(10)]
    for each in cycles:
        each.itself = each
    alive.update(cycles)
    raise InvalidRequest(f"alive: {len(alive)}")
"""


def test_the_garbage_of_a_python_adapter_is_collected_as_often_as_python_would(
    start, service_file, tmp_path
):
    (tmp_path / "adapter.py").write_text(UNTIDY)
    adapter = {"input": {"python": {"entrypoint": "adapter:read"}}}
    server = start(service_file(constant(1), model={"uri": ".", "adapter": adapter}))

    errors = [server.client.post("/v1/serving", json={}).json()["error"] for _ in range(300)]

    # From Python 3.13 on it looks after 2,000 objects, and each cycle here is two.
    assert max(int(each.rpartition("alive: ")[2]) for each in errors) < 2000
