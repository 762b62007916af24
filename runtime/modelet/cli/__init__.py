"""The `modelet` command. Commands import what they need themselves, so that --help is quick."""

import faulthandler
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from modelet.cli import (
    activator,
    check,
    deploy,
    export,
    history,
    init,
    inspect,
    migrate,
    pod,
    replay,
    schema,
    score,
    serve,
    tensorflow_server,
    undo,
)
from modelet.errors import ModeletError
from modelet.logs import printable_lines, start_log, start_plain_log

_IN_A_CLUSTER = ("pod", "activator")
_SERVERS = ("serve", "tensorflow-model-server", *_IN_A_CLUSTER)
_EXAMPLES = (
    "modelet serve hf://intfloat/e5-small-v2",
    "modelet init model.onnx --output service.yaml",
    "modelet deploy service.yaml",
)


def _examples(commands: Sequence[str]) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    help="Serve machine-learning models, from the same file on a laptop and in a cluster.",
    epilog=_examples(_EXAMPLES),
)
app.command(epilog=_examples(serve.EXAMPLES))(serve.serve)
app.command(epilog=_examples(score.EXAMPLES))(score.score)
app.command(epilog=_examples(check.EXAMPLES))(check.check)
app.command(epilog=_examples(replay.EXAMPLES))(replay.replay)
app.command(epilog=_examples(inspect.EXAMPLES))(inspect.inspect)
app.command(epilog=_examples(init.EXAMPLES))(init.init)
app.command(epilog=_examples(deploy.EXAMPLES))(deploy.deploy)
app.command(epilog=_examples(history.EXAMPLES))(history.history)
app.command(epilog=_examples(undo.EXAMPLES))(undo.undo)
app.command(epilog=_examples(export.EXAMPLES))(export.export)
app.command("import", epilog=_examples(migrate.EXAMPLES))(migrate.import_)
app.command(epilog=_examples(schema.EXAMPLES))(schema.schema)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(tensorflow_server.tensorflow_model_server)
app.add_typer(pod.app, name="pod", hidden=True)
app.command(hidden=True)(activator.activator)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"modelet {version('modelet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # numpy would start a BLAS thread for each of the host's cores, and we use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    faulthandler.enable()  # A crash in a model's native code would otherwise leave no word.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # What is printed is saved, and read as UTF-8.
    try:
        _start_log(next(iter(sys.argv[1:]), ""))
        app(prog_name="modelet")
    except ModeletError as error:
        sys.exit(f"Error: {printable_lines(str(error))}")


def _start_log(command: str) -> None:
    if command in _SERVERS:
        start_log("modelet", default="json" if command in _IN_A_CLUSTER else "text")
        return
    start_plain_log()
    # These commands say in their own output what was loaded, and with which adapter.
    logging.getLogger("modelet.loading.versions").setLevel(logging.WARNING)
    logging.getLogger("modelet.gate").setLevel(logging.WARNING)
    logging.getLogger("modelet.loading.adapter").setLevel(logging.ERROR)
