"""The settings that a pod is given, which must fit in an annotation."""

import json

from modelet.errors import InvalidSpec
from modelet.spec.normalize import as_stored
from modelet.spec.pod_api import MAX_SETTINGS_BYTES
from modelet.spec.resource import InferenceService


def encode_settings(
    service: InferenceService, revision: str, *, canary_of: str | None = None
) -> str:
    """`modelet.spec.pod_api.PodSettings`, with no default of this version's written into it."""
    spec, gpu = service.spec, service.spec.gpu
    settings = {
        "format": 1,
        "name": service.metadata.name,
        "revision": revision,
        "canaryOf": canary_of,
        "models": [model.as_written() for model in spec.all_models],
        "pipelines": [each.as_written() for each in spec.pipelines or ()] or None,
        "tensorflowServing": spec.tensorflow_serving.as_written() or None,
        "auth": spec.auth and spec.auth.as_written(),
        "tls": spec.tls and spec.tls.as_written(),
        "exposedAt": spec.expose and spec.expose.exposed_at,
        "capture": spec.capture and spec.capture.as_written(),
        "limits": spec.limits.as_written() or None,
        "packages": spec.runtime.packages or None,
        "gpu": gpu and {"count": gpu.count, "allowCpuFallback": gpu.allow_cpu_fallback},
    }
    text = json.dumps(
        as_stored(settings), ensure_ascii=False, sort_keys=True, separators=(",", ":")
    )
    if (size := len(text.encode())) > MAX_SETTINGS_BYTES:
        field = "spec.canary.model" if canary_of else "spec.model" if spec.model else "spec.models"
        field += " with spec.pipelines" * bool(spec.pipelines)
        raise InvalidSpec(
            f"{field}: takes {size} bytes as JSON, and a pod can be given {MAX_SETTINGS_BYTES}. "
            "Move large checks to a checksFile, and long classLabels to a classLabelsFile."
        )
    return text
