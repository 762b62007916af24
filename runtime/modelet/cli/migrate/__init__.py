"""`modelet import`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

EXAMPLES = (
    "modelet import kserve.yaml > service.yaml",
    "kubectl get isvc,serviceaccounts,secrets -o yaml | modelet import -",
    "modelet import canary.yaml --stable-uri s3://models/iris/1",
    "modelet import models.config --name ranking",
)


def import_(
    file: Annotated[
        Path,
        Argument(
            help="KServe's InferenceServices, or TensorFlow Serving's model config. - is stdin."
        ),
    ],
    name: Annotated[
        str | None,
        Option(help="The resource's name, for a model config.", show_default="the model's"),
    ] = None,
    stable_uri: Annotated[
        str | None,
        Option(metavar="URI", help="The model that has the rest of canaryTrafficPercent."),
    ] = None,
) -> None:
    """Translate a KServe or TensorFlow Serving file.

    Prints InferenceServices, and lists every field that could not be carried over and every
    value that had to be chosen.
    """
    from modelet.cli.migrate.translation import translate
    from modelet.errors import InvalidSpec
    from modelet.spec.files import read_file

    content = sys.stdin.buffer.read() if str(file) == "-" else read_file(file)
    outcome = translate(content, file, name, stable_uri)
    print(outcome.as_yaml(), end="")
    # The comments hold the same, but nobody reads them on their way to kubectl.
    if not sys.stdout.isatty():
        print(outcome.as_report(), end="", file=sys.stderr)
    if outcome.failures:
        raise InvalidSpec("\n".join(outcome.failures))
