"""The quickstart's commands and the client examples, run as the manual has them."""

import re
import sys
from contextlib import ExitStack

import pytest

from tests.support.clients import run_with_clients
from tests.support.commands import run
from tests.support.manual import MANUAL, assert_is_as_shown, code_blocks
from tests.support.paths import IRIS, ROOT
from tests.support.server import running, serving

CLIENT_EXAMPLES = [
    pytest.param(language, text, id=f"{page.stem}-{number}")
    for page in sorted(MANUAL.glob("clients/*.md"))
    # tests/clients runs the first's, as they need text models. The second has no requests.
    if page.stem not in ("embeddings", "browser")
    for number, (language, text) in enumerate(code_blocks(page.read_text()))
]


@pytest.fixture(scope="module")
def iris(tmp_path_factory):
    log = tmp_path_factory.mktemp("iris") / "server.log"
    with serving(log, IRIS / "service.yaml", "--model-uri", IRIS / "model.onnx") as server:
        yield server


def aimed_at(server, text):
    http = server.client.base_url.netloc.decode()
    return text.replace("localhost:8080", http).replace("localhost:8081", server.grpc_address)


def assert_session_is_true(session, server):
    exchanges = re.findall(r"^\$ (.*)\n(.*)\n", session, re.MULTILINE)
    assert exchanges
    for command, shown in exchanges:
        assert_is_as_shown(run("sh", "-c", aimed_at(server, command)).stdout, shown)


def on_a_free_port(block):
    """A script of the block, whose last command becomes the process, so that it can be stopped."""
    *steps, serve = block.splitlines()
    if serve == "make run":
        # The environment is the one that runs the tests, so nothing is installed.
        make = ("make", "--silent", "--dry-run", "--old-file=.venv/.runtime")
        recipe = run(*make, "run", "PORT=0", "GRPC_PORT=0", cwd=ROOT).stdout
        return "\n".join([*steps, f"exec {recipe}"])
    return "\n".join([*steps, f"exec {serve} --port 0"])


def test_the_quickstart_does_what_it_says(tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = code_blocks((MANUAL / "start/quickstart.md").read_text())
    assert {language for language, _ in blocks} == {"sh", "console"}

    with ExitStack() as servers:
        for language, text in blocks:
            if language == "sh":
                servers.close()
                command = ["sh", "-ec", on_a_free_port(text)]
                server = servers.enter_context(running(tmp_path / "log", command, cwd=tmp_path))
            else:
                assert_session_is_true(text, server)


def test_the_readmes_first_request_gets_the_answer_that_it_shows(iris):
    blocks = code_blocks((ROOT / "README.md").read_text())

    assert_session_is_true(next(text for language, text in blocks if language == "console"), iris)


def test_the_readmes_table_model_gives_the_answer_that_it_shows(tmp_path):
    *_, (_, commands), (_, session) = code_blocks(
        (ROOT / "README.md").read_text().partition("## On a cluster")[0]
    )
    _install, _, steps = commands.partition("\n")
    command = ["sh", "-ec", f". {sys.prefix}/bin/activate\n{on_a_free_port(steps)}"]

    with running(tmp_path / "log", command, cwd=ROOT) as server:
        assert_session_is_true(session, server)


@pytest.mark.parametrize(("language", "text"), CLIENT_EXAMPLES)
def test_a_client_example_gets_its_answer(language, text, iris):
    code = aimed_at(iris, text)
    if language == "console":
        assert_session_is_true(text, iris)
    elif language == "sh":
        assert "setosa" in run("sh", "-ec", code).stdout
    elif "tritonclient" in code or "kserve" in code:
        assert "setosa" in run_with_clients("-c", code)
    else:
        assert "setosa" in run(sys.executable, "-c", code).stdout
