"""`modelet tensorflow-model-server`: TensorFlow Serving's command line."""

import typer

from modelet.heap import importing


def tensorflow_model_server(context: typer.Context) -> None:
    """Serve with TensorFlow Serving's command line."""
    from modelet.cli.tensorflow_server.flags import parse_flags

    flags = parse_flags(context.args)

    with importing():
        from modelet.cli.tensorflow_server.run import serve

    serve(flags)
