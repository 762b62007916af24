"""The `modelet` command. Commands import what they need themselves, so that --help is quick."""

import faulthandler
import io
import logging
import os
import signal
import sys

from modelet.errors import ModeletError
from modelet.heap import importing
from modelet.logs import printable_lines, start_log, start_plain_log

_IN_A_CLUSTER = ("pod", "activator")
_MODEL_SERVERS = ("serve", "tensorflow-model-server")


def main() -> None:
    # numpy would start a BLAS thread for each of the host's cores, and we use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    faulthandler.enable()  # A crash in a model's native code would otherwise leave no word.
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    command = next(iter(sys.argv[1:]), "")
    try:
        _start_log(command)
        with importing():
            if command in _MODEL_SERVERS or sys.argv[1:] == ["pod", "serve"]:
                from modelet.workers.forked import FIRST_WORKER

                FIRST_WORKER.fork()
            from modelet.cli.app import build_app

            app = build_app(command)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # What is printed is saved, and read as UTF-8.
        app(prog_name="modelet")
    except ModeletError as error:
        sys.exit(f"Error: {printable_lines(str(error))}")
    except KeyboardInterrupt:  # Among the imports. Typer does the same from then on.
        sys.exit(128 + signal.SIGINT)


def _start_log(command: str) -> None:
    if command in (*_MODEL_SERVERS, *_IN_A_CLUSTER):
        start_log("modelet", default="json" if command in _IN_A_CLUSTER else "text")
        return
    start_plain_log()
    # These commands say in their own output what was loaded, and with which adapter.
    logging.getLogger("modelet.loading.versions").setLevel(logging.WARNING)
    logging.getLogger("modelet.gate").setLevel(logging.WARNING)
    logging.getLogger("modelet.loading.adapter").setLevel(logging.ERROR)
