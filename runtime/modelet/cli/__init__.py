"""The `modelet` command. Commands import what they need themselves, so that --help is quick."""

import faulthandler
import logging
import os
import signal
import sys

import typer

from modelet.cli import pod, serve, tensorflow_server
from modelet.errors import ModeletError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    help="Serve machine-learning models, from the same file on a laptop and in a cluster.",
)
app.command()(serve.serve)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(tensorflow_server.tensorflow_model_server)
app.add_typer(pod.app, name="pod", hidden=True)


def main() -> None:
    # numpy would start a BLAS thread for each of the host's cores, and we use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    faulthandler.enable()  # A crash in a model's native code would otherwise leave no word.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("modelet").setLevel(logging.INFO)
    try:
        app(prog_name="modelet")
    except ModeletError as error:
        sys.exit(f"Error: {error}")
