"""The table of commands."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer

# Each command's module and function, in the order of --help.
_COMMANDS = {
    **{name: (name, name) for name in ("serve", "score", "check", "replay", "inspect", "init")},
    **{name: (name, name) for name in ("deploy", "history", "undo", "export")},
    "import": ("migrate", "import_"),
    "schema": ("schema", "schema"),
    "tensorflow-model-server": ("tensorflow_server", "tensorflow_model_server"),
    "pod": ("pod", "app"),
    "activator": ("activator", "activator"),
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "tensorflow-model-server": {
        "add_help_option": False,
        "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    },
    "activator": {"hidden": True},
}
_EXAMPLES = (
    "modelet serve hf://intfloat/e5-small-v2",
    "modelet init model.onnx --output service.yaml",
    "modelet deploy service.yaml",
)


def _examples(commands: Sequence[str]) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def build_app(asked: str = "") -> typer.Typer:
    """With only the command that is `asked`, if that is one, so that no other is imported."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
        help="Serve machine-learning models, from the same file on a laptop and in a cluster.",
        epilog=_examples(_EXAMPLES),
    )
    for name in [asked] if asked in _COMMANDS else _COMMANDS:
        module = import_module(f"modelet.cli.{_COMMANDS[name][0]}")
        command = getattr(module, _COMMANDS[name][1])
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, hidden=True)
        else:
            options = _OPTIONS.get(name) or {"epilog": _examples(module.EXAMPLES)}
            app.command(name, **options)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"modelet {version('modelet')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    pass
