"""Starts the server that the flags describe."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from modelet.cli.tensorflow_server import configs
from modelet.errors import StartupError
from modelet.loading.versions.loader import Retries
from modelet.loading.versions.manager import ModelManager
from modelet.logs import WarnOnce
from modelet.server.run import run
from modelet.server.settings import ServerSettings
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.listeners import every_address, open_listeners


def serve(flags: Namespace) -> None:
    inference = configs.inference_settings(flags)
    config = configs.config_from_flags(flags)
    sources = configs.model_sources(config, flags, inference)
    retry_micros = flags.load_retry_interval_micros
    manager = ModelManager(
        gpu=None,
        retries=Retries(flags.max_num_load_retries if retry_micros >= 0 else 0, retry_micros / 1e6),
        threads=flags.tensorflow_intra_op_parallelism or flags.tensorflow_session_parallelism,
    )

    def reload_config(new: Any) -> None:
        manager.apply(configs.model_sources(new, flags, inference))

    if flags.model_config_file and flags.model_config_file_poll_wait_seconds:
        follower = _ConfigFollower(flags, config, reload_config)
        manager.repeat(follower.check, every=flags.model_config_file_poll_wait_seconds)

    options = TensorflowServing(
        checkMethodName=flags.enable_signature_method_name_check,
        tensorEncoding="Content" if flags.enable_serialization_as_tensor_content else "Fields",
        cors=flags.rest_api_enable_cors_support,
    )
    settings = ServerSettings(
        flags.drain_seconds,
        tensorflow=options,
        reload_config=reload_config,
        wait_for_models=flags.file_system_poll_wait_seconds > 0,
        replay_warmup=flags.enable_model_warmup,
        tensorflow_metrics_path=configs.metrics_path(flags),
        grpc_tls=configs.grpc_tls(flags),
    )
    listeners = open_listeners(
        flags.host or every_address(),
        port=flags.rest_api_port or None,
        grpc_port=flags.port,
        admin_port=None,
    )
    run(manager, sources, listeners, settings)


class _ConfigFollower:
    """Applies the config file when it changes. One that failed is tried again each time."""

    def __init__(self, flags: Namespace, applied: Any, apply: Callable[[Any], None]) -> None:
        self._flags = flags
        self._applied = applied
        self._apply = apply
        self._complaint = WarnOnce()

    def check(self) -> None:
        try:
            config = configs.config_from_flags(self._flags)
            if config != self._applied:
                self._applied = None  # Part of it may take effect, so even a revert must apply.
                self._apply(config)
                self._applied = config
            self._complaint.clear()
        except StartupError as error:
            self._complaint.warn(f"The loaded models go on serving. {error}")
