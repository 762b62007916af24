"""The `modelet` command in the test's own process."""

from typer.testing import CliRunner

from modelet.cli.app import build_app

app = build_app()


def modelet(*arguments, exit_code=0, **options):
    """Gives its stdout and stderr. An error that `main` would show the user is raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result
