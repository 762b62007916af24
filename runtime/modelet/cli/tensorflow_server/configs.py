"""TensorFlow Serving's config files, in Modelet's terms."""

import logging
from argparse import Namespace
from pathlib import Path
from ssl import SSLContext
from typing import Any

from google.protobuf import text_format

from modelet.errors import InvalidSpec, listed, prefixed
from modelet.loading.sources import ModelSource
from modelet.protos import message
from modelet.spec.model import Model
from modelet.spec.uri import BucketUri, FileUri, LocalPath
from modelet.transport.certificate import fixed_grpc_context

logger = logging.getLogger(__name__)

_METRICS_PATH = "/monitoring/prometheus/metrics"
# TensorFlow Serving's defaults.
_BATCH_ROWS = 1000
_QUEUED_BATCHES = 10


def read_config(path: str, kind: str) -> Any:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        return text_format.Parse(text, message(f"tensorflow.serving.{kind}")())
    except OSError as error:
        raise InvalidSpec(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InvalidSpec(f"{path} is not UTF-8 text. Save the file as UTF-8.") from error
    except text_format.ParseError as error:
        # The parser quotes the line, which in an SSLConfig may be a private key.
        cause = "" if kind == "SSLConfig" else f": {error}"
        raise InvalidSpec(f"{path} is not a {kind} in protobuf's text format{cause}") from error


def config_from_flags(flags: Namespace) -> Any:
    if flags.model_config_file:
        return read_config(flags.model_config_file, "ModelServerConfig")
    config = message("tensorflow.serving.ModelServerConfig")()
    config.model_config_list.config.add(
        name=flags.model_name or "default", base_path=flags.model_base_path
    )
    return config


def model_sources(config: Any, flags: Namespace, inference: dict[str, Any]) -> list[ModelSource]:
    if not config.HasField("model_config_list"):
        raise InvalidSpec("The model config must have a model_config_list.")
    return [_source(each, flags, inference) for each in config.model_config_list.config]


def inference_settings(flags: Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {"timeoutSeconds": flags.rest_api_timeout_in_ms / 1000}
    if not flags.batching_parameters_file:
        return settings
    parameters = read_config(flags.batching_parameters_file, "BatchingParameters")
    given = {field.name: value for field, value in parameters.ListFields()}

    def take(name: str, default: int) -> int:
        return int(given.pop(name).value) if name in given else default

    rows = take("max_batch_size", _BATCH_ROWS)
    settings["maxQueueSize"] = rows * take("max_enqueued_batches", _QUEUED_BATCHES)
    settings["maxBatchSize"] = take("max_execution_batch_size", rows)
    if given:
        logger.info("These batching parameters have no effect here: %s.", listed(given))
    return settings


def metrics_path(flags: Namespace) -> str | None:
    if not flags.monitoring_config_file:
        return None
    prometheus = read_config(flags.monitoring_config_file, "MonitoringConfig").prometheus_config
    if prometheus.path and not prometheus.path.startswith("/"):
        raise InvalidSpec(f"The path in {flags.monitoring_config_file} must start with '/'.")
    return (prometheus.path or _METRICS_PATH) if prometheus.enable else None


def grpc_tls(flags: Namespace) -> SSLContext | None:
    if not flags.ssl_config_file:
        return None
    ssl = read_config(flags.ssl_config_file, "SSLConfig")
    if not (ssl.server_key and ssl.server_cert) or (ssl.client_verify and not ssl.custom_ca):
        raise InvalidSpec(
            f"{flags.ssl_config_file} needs server_key and server_cert, and custom_ca for "
            "client_verify."
        )
    client_ca = ssl.custom_ca if ssl.client_verify else None
    return fixed_grpc_context(
        ssl.server_key, ssl.server_cert, client_ca, source=flags.ssl_config_file
    )


def version_settings(config: Any) -> dict[str, Any]:
    """`versions`, for one model's config."""
    labels = dict(sorted(config.version_labels.items()))
    return {**_policy(config.model_version_policy), "labels": labels}


def _source(config: Any, flags: Namespace, inference: dict[str, Any]) -> ModelSource:
    title = f"The config of model {config.name!r}"
    if config.HasField("logging_config"):
        raise InvalidSpec(f"{title} has logging_config, which Modelet does not support.")
    if config.model_platform not in ("", "tensorflow"):
        raise InvalidSpec(
            f"{title} has model_platform {config.model_platform!r}. Use 'tensorflow'."
        )
    versions = version_settings(config)
    if flags.file_system_poll_wait_seconds > 0:
        versions["pollSeconds"] = flags.file_system_poll_wait_seconds
    fields = {"name": config.name, "uri": config.base_path, "versions": versions}
    with prefixed(f"{title}, in an InferenceService's terms: ", InvalidSpec):
        spec = Model.parse({**fields, "inference": inference})
    bucket = None
    if isinstance(spec.source, BucketUri):
        from modelet.storage.cache import Cache
        from modelet.storage.stores.buckets.versions import BucketVersions

        bucket = BucketVersions(spec.source, Cache.of_user())
    elif not isinstance(spec.source, LocalPath | FileUri):
        raise InvalidSpec(
            f"{title} must have a folder of this machine, or one in s3://, gs:// or az://, as its "
            "base_path."
        )
    return ModelSource(
        config.name,
        spec,
        Path(spec.uri if bucket else spec.source.path),
        versioned=True,
        bucket=bucket,
        labels_may_wait=flags.allow_version_labels_for_unavailable_models,
    )


def _policy(policy: Any) -> dict[str, Any]:
    if policy.HasField("all"):
        return {"all": True}
    if policy.HasField("specific"):
        return {"specific": list(policy.specific.versions)}
    return {"latest": policy.latest.num_versions or 1}
