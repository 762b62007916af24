import os
import shlex
import sys
from importlib.metadata import version

import pytest
from typer.main import get_command

from tests.support.cli import app, modelet
from tests.support.commands import run
from tests.support.server import MODELET

COMMANDS = ["serve", "inspect", "init", "deploy", "import", "schema"]


def test_the_version_is_the_packages():
    assert modelet("--version").stdout == f"modelet {version('modelet')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_examples_that_it_would_take(name):
    examples = modelet(name, "--help").stdout.partition("Examples:")[2].strip().splitlines()

    assert examples
    for example in examples:
        words = shlex.split(example.partition(f"modelet {name}")[2].split("|")[0].split(">")[0])
        get_command(app).commands[name].make_context(name, words)


def test_bash_completes_commands_and_flags(tmp_path):
    script = """
        source <(_MODELET_COMPLETE=source_bash modelet)
        complete_line() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _modelet_completion modelet
            echo "${COMPREPLY[@]}"
        }
        complete_line modelet in
        complete_line modelet deploy --names
    """
    path = f"{MODELET.parent}{os.pathsep}{os.environ['PATH']}"

    result = run("bash", "--norc", "-c", script, env={"PATH": path, "HOME": str(tmp_path)})

    assert result.stdout.splitlines() == ["inspect init", "--namespace"]


def test_no_command_is_loaded_until_it_runs():
    script = "import sys, modelet.cli.app as cli; cli.build_app(); print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).stdout.split()

    assert not [name for name in loaded if name.startswith("modelet.cli.") and name.count(".") > 2]
    assert not {"rich", "numpy", "grpc", "httpx"}.intersection(loaded)
