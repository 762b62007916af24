"""The examples, copied so that what their scripts export stays out of the checkout."""

import re
import shutil

from tests.support.manual import assert_is_as_shown
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
# What sentence-transformers gives. `make examples` checks that it still does.
MINILM_ANSWERS = ROOT / "tests/examples/minilm_answers.json"


def assert_readme_is_true(name, server):
    """Each of its requests gives the answer that is shown, up to any "..."."""
    shown = re.findall(
        r"\$ curl localhost:8080(\S+) [\\\s]*-d '(.*?)'\n(\S.*?)\n",
        (EXAMPLES / name / "README.md").read_text(),
        re.DOTALL,
    )
    assert shown
    for path, body, answer in shown:
        assert_is_as_shown(server.client.post(path, content=body).text, answer)


def copy_example(name, folder):
    return shutil.copytree(EXAMPLES / name, folder / name, ignore=shutil.ignore_patterns("*.onnx*"))
