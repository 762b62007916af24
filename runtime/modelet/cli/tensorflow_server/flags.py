"""TensorFlow Serving's flags. Typer cannot take both `--flag` and `--flag=false`, so argparse."""

import logging
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn

from modelet.errors import InvalidSpec, listed
from modelet.spec.pod_api import DRAIN_SECONDS

logger = logging.getLogger(__name__)

_IMAGE_REST_PORT = 8501

# These size pools and caches that Modelet does not have, and change no answer.
_TUNING = (
    "rest_api_num_threads",
    "grpc_max_threads",
    "num_load_threads",
    "num_unload_threads",
    "tensorflow_inter_op_parallelism",
    "flush_filesystem_caches",
    "remove_unused_fields_from_bundle_metagraph",
)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidSpec(f"{message}. --help lists the flags.")


def parse_flags(arguments: Sequence[str]) -> Namespace:
    flags, others = _parser().parse_known_args(arguments)
    if others:
        raise InvalidSpec(
            f"Modelet does not support {listed(each.partition('=')[0] for each in others)}. "
            "Remove it; --help lists the flags that it has."
        )
    if ignored := [name for name in _TUNING if getattr(flags, name) is not None]:
        logger.info("These tuning flags have no effect here: %s.", listed(ignored))
    if flags.batching_parameters_file and not flags.enable_batching:
        raise InvalidSpec("--batching_parameters_file needs --enable_batching.")
    if not (flags.model_config_file or flags.model_base_path):
        _take_variables(flags)
    if flags.port and flags.port == flags.rest_api_port:
        raise InvalidSpec(f"--port and --rest_api_port are both {flags.port}. Change one.")
    return flags


def _take_variables(flags: Namespace) -> None:
    """As TensorFlow Serving's image does, which also turns REST on."""
    if not {"MODEL_NAME", "MODEL_BASE_PATH"} & os.environ.keys():
        raise InvalidSpec(
            "Give --model_base_path or --model_config_file, or set MODEL_BASE_PATH and MODEL_NAME."
        )
    name = os.environ.get("MODEL_NAME", "model")
    flags.model_name = flags.model_name or name
    flags.model_base_path = f"{os.environ.get('MODEL_BASE_PATH', '/models')}/{name}"
    if flags.rest_api_port is None:
        flags.rest_api_port = _IMAGE_REST_PORT


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ArgumentTypeError(f"expected true or false, got {text!r}")
    return text.lower() in ("true", "1")


def _between(low: int, high: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not low <= int(text) <= high:
            raise ArgumentTypeError(f"expected {low} to {high}, got {text}")
        return int(text)

    return integer


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="modelet tensorflow-model-server",
        description="Serve with TensorFlow Serving's flags. With neither --model_base_path nor "
        "--model_config_file, serve $MODEL_BASE_PATH/$MODEL_NAME on ports 8500 and 8501.",
        allow_abbrev=False,
    )

    def text(name: str, meaning: str) -> None:
        parser.add_argument(f"--{name}", metavar="TEXT", help=meaning)

    def number(
        name: str, default: int | None, meaning: str, low: int = 0, high: int = 2**62
    ) -> None:
        shown = "" if default is None else f" Default: {default}."
        parser.add_argument(
            f"--{name}",
            type=_between(low, high),
            default=default,
            metavar="N",
            help=meaning + shown,
        )

    def switch(name: str, meaning: str, default: bool | None = False) -> None:
        parser.add_argument(
            f"--{name}",
            type=_boolean,
            nargs="?",
            const=True,
            default=default,
            metavar="BOOL",
            help=meaning,
        )

    parser.add_argument("--version", action="version", version=f"Modelet {version('modelet')}")
    number("port", 8500, "The gRPC port.", high=65535)
    number("rest_api_port", None, "The HTTP port. Default: 0, which is off.", high=65535)
    number("rest_api_timeout_in_ms", 30_000, "For HTTP and gRPC alike.", low=1, high=3_600_000)
    switch("rest_api_enable_cors_support", "Let pages of any origin call /v1/.")
    text("model_name", "Default: default.")
    text("model_base_path", "A folder of numbered versions.")
    text("model_config_file", "A ModelServerConfig as text. It overrides the two above.")
    number("model_config_file_poll_wait_seconds", 0, "Read it again this often; 0 never does.")
    number("file_system_poll_wait_seconds", 1, "Look for new versions; 0 looks once.", low=-1)
    switch("allow_version_labels_for_unavailable_models", "A label may name a version to come.")
    number("max_num_load_retries", 5, "For a version that failed to load.")
    number("load_retry_interval_micros", 60_000_000, "The wait between those.", low=-1)
    switch("enable_batching", "Needed for the next; requests are merged wherever that is safe.")
    text("batching_parameters_file", "BatchingParameters as text.")
    switch("enable_model_warmup", "Replay each version's warm-up file. Default: true.", True)
    switch("enable_signature_method_name_check", "Refuse a signature of another method.")
    switch("enable_serialization_as_tensor_content", "Pack gRPC replies in tensor_content.")
    switch("enable_grpc_healthcheck_service", "It is always on.")
    number("tensorflow_intra_op_parallelism", 0, "Threads for each model; 0 uses the CPU quota.")
    number("tensorflow_session_parallelism", 0, "The same.")
    parser.add_argument("--saved_model_tags", choices=["serve"], help="Only this tag is served.")
    text("monitoring_config_file", "A MonitoringConfig as text, for metrics under the old names.")
    text("ssl_config_file", "An SSLConfig as text, for TLS on the gRPC port.")
    text("host", "Modelet's own: the address to listen on. Default: all.")
    number("drain_seconds", DRAIN_SECONDS, "Modelet's own: how long to serve on after SIGTERM.")
    for name in _TUNING:
        parser.add_argument(f"--{name}", nargs="?", const="", metavar="N", help="Has no effect.")
    return parser
