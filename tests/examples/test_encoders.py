"""Asks Transformers and Sentence Transformers. RECORD=1 rewrites the answers that CI uses."""

import json
import os
import subprocess
from pathlib import Path

from numpy.testing import assert_allclose

from tests.examples.libraries import PYTHON
from tests.support import encoder_cases as cases


def test_the_stored_answers_are_the_libraries_own(tmp_path):
    calls = {}
    for name, write in cases.TRANSFORMERS.items():
        tensors = cases.tensors_for(folder := write(tmp_path / name))
        calls[name] = ("tensors", str(folder), {key: tensors[key].tolist() for key in tensors})
    for name, write in cases.EMBEDDERS.items():
        calls[name] = ("embeddings", str(write(tmp_path / name)), cases.TEXTS)
    for name, write in cases.CROSS_ENCODERS.items():
        calls[name] = ("scores", str(write(tmp_path / name)), cases.PAIRS)

    command = [PYTHON, Path(__file__).with_name("encoder_peer.py")]
    done = subprocess.run(command, input=json.dumps(calls), text=True, capture_output=True)

    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    if os.environ.get("RECORD"):
        lines = (json.dumps(each, separators=(",", ":")) for each in answers.items())
        cases.ANSWERS.write_text("".join(f"{line}\n" for line in lines))
    assert answers.keys() == cases.recorded().keys()
    for name, answer in answers.items():
        assert_allclose(cases.recorded()[name], answer, atol=1e-5, err_msg=name)
