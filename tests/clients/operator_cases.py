"""One test for all cases, as pytest takes longer over a test than the server over a request."""

import os
import pickle
from pathlib import Path

import numpy as np

CASES = pickle.loads(Path(os.environ["OPERATOR_CASES"]).read_bytes())


def test_each_answer_is_the_same_as_in_process(triton):
    passed, failures = 0, []
    for name, runs in CASES.items():
        try:
            for inputs, outputs in runs:
                compare(triton.infer(name, inputs), outputs)
            passed += 1
        except Exception as error:
            failures.append(f"{name}: {error}")
    assert passed == int(os.environ["OPERATOR_CASE_COUNT"]), "\n".join(failures[:20])


def compare(result, outputs):
    for output, expected in outputs.items():
        actual = result.as_numpy(output)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype == object:
            assert [each.decode() for each in actual.flat] == list(expected.flat)
        elif actual.tobytes() != expected.tobytes():
            np.testing.assert_array_equal(actual, expected)
            raise AssertionError(f"{output} has the same values in other bits.")
