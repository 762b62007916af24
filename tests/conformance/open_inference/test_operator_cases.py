"""Also the proof that one server holds over a thousand models."""

import pickle

from tests.support.clients import run_client_tests
from tests.support.models import write_model
from tests.support.onnx_operator_cases import sort_cases
from tests.support.server import serving


def test_each_operator_answers_through_tritonclient_as_in_process(tmp_path):
    passing, left_out = sort_cases()
    print(f"{len(passing)} cases pass in process.")
    for reason, names in left_out.items():
        print(f"{len(names)} are left out, each as {reason}: {' '.join(names)}")
    assert len(passing) > 1100

    for name, (model, _) in passing.items():
        write_model(tmp_path / "models" / name / "1", model)
    cases = tmp_path / "cases.pickle"
    cases.write_bytes(pickle.dumps({name: runs for name, (_, runs) in passing.items()}))
    with serving(tmp_path / "server.log", tmp_path / "models") as server:
        assert len(server.client.post("/v2/repository/index").json()) == len(passing)
        passed = run_client_tests(
            "operator_cases.py",
            server,
            OPERATOR_CASES=str(cases),
            OPERATOR_CASE_COUNT=str(len(passing)),
        )
    assert passed == 2  # Over HTTP and over gRPC.
