import os
import pickle
from pathlib import Path

import numpy as np
import pytest

CASES = pickle.loads(Path(os.environ["OPERATOR_CASES"]).read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_the_same_as_in_process(triton, name):
    for inputs, outputs in CASES[name]:
        result = triton.infer(name, inputs)
        for output, expected in outputs.items():
            actual = result.as_numpy(output)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype == object:
                assert [each.decode() for each in actual.flat] == list(expected.flat)
            elif actual.tobytes() != expected.tobytes():
                np.testing.assert_array_equal(actual, expected)
                pytest.fail(f"{output} has the same values in other bits.")
