"""The table of commands."""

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
