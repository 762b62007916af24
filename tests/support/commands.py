"""Running a program to its end, with a failure that shows what it said."""

import shlex
import subprocess


class CommandFailed(Exception):
    def __init__(self, result: subprocess.CompletedProcess[str]):
        super().__init__(
            f"{shlex.join(result.args)} exited with {result.returncode}:\n"
            f"{result.stdout[-4000:]}{result.stderr[-4000:]}"
        )


def run(*command, stdin=None, check=True, timeout=300, **options):
    result = subprocess.run(
        [str(part) for part in command],
        input=stdin or "",
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    if check and result.returncode != 0:
        raise CommandFailed(result)
    return result
