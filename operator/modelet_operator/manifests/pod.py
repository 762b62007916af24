"""A revision's pod template. It passes the `restricted` Pod Security level.

In each list the user's entries come first, so that the API server's errors count as the user does.
"""

from pathlib import PurePosixPath

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService, pod_api
from modelet.spec.capture import IN_CLUSTER
from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.packages import is_index_variable
from modelet.spec.pod_settings import encode_settings
from modelet.spec.resource import Spec
from modelet.spec.uri import SHOWN_FORMS, ClaimUri, ConfigMapUri, LocalPath
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.access import (
    caller_access,
    fetch_access,
    identity_annotations,
    identity_labels,
    private_access,
    server_access,
)
from modelet_operator.manifests.capture import with_capture
from modelet_operator.manifests.containers import (
    FETCH_CONTAINER,
    RESTRICTED,
    SERVER_CONTAINER,
    SERVER_PORTS,
    unused_claims,
    user_containers,
)
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.gpu_placement import (
    autopilot_placement,
    gpu_affinity,
    gpu_tolerations,
)
from modelet_operator.manifests.names import (
    canary_labels,
    revision_labels,
    revision_name,
    traffic_labels,
)
from modelet_operator.manifests.requests import BUILT_IN_ANNOTATION, built_in_requests

_COMMANDS = {FETCH_CONTAINER: pod_api.FETCH_COMMAND, SERVER_CONTAINER: pod_api.SERVE_COMMAND}
_CONTRACT_FROM_SERVER = {"name": pod_api.CONTRACT_SOURCE_VARIABLE, "value": "server"}

REVISION_CONFIG_VOLUME = "modelet-revision"

# A restart would not make a slow load any faster, so this is only for one that hangs.
_LOAD_SECONDS = 6 * 3600


def build_pod_template(
    service: InferenceService, revision: str, defaults: PodDefaults, *, canary_of: str | None = None
) -> Manifest:
    """Raises InvalidSpec for a resource that works only off the cluster."""
    spec = defaults.spec.under(service.spec)
    name, pod = service.metadata.name, spec.pod
    volumes, mounts = _storage(spec, revision_name(name, revision))
    access, callers = fetch_access(spec), caller_access(spec)
    server = callers.grant(_server(spec, mounts, defaults))
    pod_spec = {
        "initContainers": [
            *user_containers(pod),
            access.grant(_container(FETCH_CONTAINER, spec, mounts, defaults)),
        ],
        "containers": [private_access(spec).grant(server_access(spec).grant(server))],
        "volumes": [*volumes, *access.volumes, *callers.volumes],
        "terminationGracePeriodSeconds": _grace_seconds(service.spec, spec),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # No runAsUser: the image names one, and OpenShift insists on choosing its own.
        "securityContext": {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
            **pod.security_context,
        },
        "serviceAccountName": pod.service_account_name,
        "resourceClaims": pod.resource_claims,
        "imagePullSecrets": _without_repeats(
            [*pod.image_pull_secrets, *({"name": secret} for secret in defaults.image_pull_secrets)]
        ),
        **_placement(spec, defaults),
    }
    built_in = built_in_requests(spec.resources, defaulted=defaults.defaulted_requests)
    return {
        "metadata": {
            "labels": identity_labels(spec)
            | pod.labels
            | revision_labels(name, revision)
            | (canary_labels(name) if canary_of else traffic_labels(name)),
            "annotations": {
                "kubectl.kubernetes.io/default-container": SERVER_CONTAINER,
                **pod.annotations,
                **identity_annotations(spec, [SERVER_CONTAINER]),
                **({BUILT_IN_ANNOTATION: " ".join(built_in)} if built_in else {}),
                SETTINGS_ANNOTATION: encode_settings(service, revision, canary_of=canary_of),
            },
        },
        "spec": _without_blanks(with_capture(pod_spec, spec)),
    }


def _grace_seconds(own: Spec, spec: Spec) -> int:
    """`spec` has the defaults in it, which are written for every service and so may fall short."""
    flush = pod_api.CAPTURE_FLUSH_SECONDS if spec.capture else 0
    least = pod_api.grace_period_seconds(spec.all_models) + flush
    if (own.pod.termination_grace_period_seconds or least) < least:
        raise InvalidSpec(
            f"spec.pod.terminationGracePeriodSeconds: a pod needs {least} s to drain and answer "
            "its last request. Raise it, or lower inference.timeoutSeconds."
        )
    return max(least, spec.pod.termination_grace_period_seconds or 0)


def _container(name: str, spec: Spec, mounts: list[Manifest], defaults: PodDefaults) -> Manifest:
    resources = spec.resources.as_written()
    if built_in := built_in_requests(spec.resources, defaulted=defaults.defaulted_requests):
        resources["requests"] = spec.resources.requests | built_in
    if name == SERVER_CONTAINER and (claims := unused_claims(spec.pod)):
        resources["claims"] = claims
    if spec.gpu and name == SERVER_CONTAINER:
        resources["limits"] = {**spec.resources.limits, spec.gpu.resource_name: spec.gpu.count}
    env, has_private_log = spec.pod.env, False
    if name == FETCH_CONTAINER:
        env = [*env, _CONTRACT_FROM_SERVER]
    else:
        env = [each for each in env if not is_index_variable(str(each.get("name")))]
        # The message goes to the status, and the log has the text of what the user's code raised.
        has_private_log = any(each.runs_code or spec.runtime.packages for each in spec.all_models)
    return _without_blanks(
        {
            "name": name,
            "image": spec.runtime.image or _default_image(spec, defaults),
            "imagePullPolicy": defaults.image_pull_policy,
            "command": list(_COMMANDS[name]),
            "env": env,
            "envFrom": spec.pod.env_from,
            "resources": resources,
            "volumeMounts": mounts,
            "terminationMessagePath": str(pod_api.TERMINATION_LOG),
            "terminationMessagePolicy": "File" if has_private_log else "FallbackToLogsOnError",
            "securityContext": RESTRICTED | {"readOnlyRootFilesystem": True},
        }
    )


def _default_image(spec: Spec, defaults: PodDefaults) -> str:
    if spec.required_image == "TensorFlow":
        return defaults.tensorflow_image
    if spec.required_image == "Tabular":
        return defaults.tabular_image
    return defaults.cuda_image if spec.gpu else defaults.cpu_image


def _server(spec: Spec, mounts: list[Manifest], defaults: PodDefaults) -> Manifest:
    return _container(SERVER_CONTAINER, spec, mounts, defaults) | {
        "ports": [{"name": name, "containerPort": port} for name, port in SERVER_PORTS.items()],
        # The server listens only once the model is warm: ask often, and wait long.
        "startupProbe": _probe("/healthz", period=1, failures=_LOAD_SECONDS),
        "readinessProbe": _probe("/readyz", period=2, failures=3),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
    }


def _probe(path: str, *, period: int, failures: int) -> Manifest:
    return {
        "httpGet": {"path": path, "port": "admin"},
        "periodSeconds": period,
        # A server at its CPU limit is slow to answer, and taking it away makes that worse.
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def _storage(spec: Spec, config_map: str) -> tuple[list[Manifest], list[Manifest]]:
    """The volumes, and where each container mounts them."""
    volumes: list[Manifest] = []
    mounts: list[Manifest] = []

    def add(name: str, folder: object, source: Manifest, **options: bool) -> None:
        volumes.append({"name": f"modelet-{name}", **source})
        mounts.append({"name": f"modelet-{name}", "mountPath": str(folder), **options})

    settings = {
        "path": pod_api.SETTINGS_FILE.name,
        "fieldRef": {"fieldPath": f"metadata.annotations['{SETTINGS_ANNOTATION}']"},
    }
    namespace = {
        "path": pod_api.NAMESPACE_FILE.name,
        "fieldRef": {"fieldPath": "metadata.namespace"},
    }
    add(
        "settings",
        pod_api.SETTINGS_FILE.parent,
        {"downwardAPI": {"items": [settings, namespace]}},
        readOnly=True,
    )
    config = pod_api.REVISION_CONFIG_FILE
    items = [{"key": config.name, "path": config.name}]
    add(
        "revision",
        config.parent,
        {"configMap": {"name": config_map, "items": items}},
        readOnly=True,
    )
    for index, (folder, source) in enumerate(_model_sources(spec).items()):
        add(f"source-{index}", folder, source, readOnly=True)
    add("staging", pod_api.STAGING_FOLDER, {"emptyDir": {}})
    if not any(mount.get("mountPath") == "/tmp" for mount in spec.pod.volume_mounts):
        add("tmp", "/tmp", {"emptyDir": {}})
    return [*spec.pod.volumes, *volumes], [*spec.pod.volume_mounts, *mounts]


def _model_sources(spec: Spec) -> dict[PurePosixPath, Manifest]:
    """By mount point, so that models and records in one claim or ConfigMap share a volume."""
    volumes: dict[PurePosixPath, Manifest] = {}
    for index, model in enumerate(spec.all_models):
        field = "spec.model" if spec.model else f"spec.models[{index}]"
        records = model.replay and model.replay.source
        if isinstance(records, LocalPath):
            raise InvalidSpec(f"{field}.replay.uri: {IN_CLUSTER}.")
        for source in (model.source, records):
            match source:
                case ClaimUri(name):
                    claim = {"claimName": name, "readOnly": True}
                    volumes[pod_api.mount_point(source)] = {"persistentVolumeClaim": claim}
                case ConfigMapUri(name):
                    volumes[pod_api.mount_point(source)] = {"configMap": {"name": name}}
                case LocalPath():
                    raise InvalidSpec(
                        f"{field}.uri: a plain path works only with `modelet serve`. In a cluster, "
                        f"use {SHOWN_FORMS}."
                    )
    return volumes


def _placement(spec: Spec, defaults: PodDefaults) -> Manifest:
    """The scheduler spreads a Deployment's pods unasked. Karpenter would take a preference of ours
    for a rule, and start a node for each."""
    pod = spec.pod
    placement: Manifest = {
        "nodeSelector": pod.node_selector,
        "affinity": pod.affinity,
        "tolerations": pod.tolerations,
        "topologySpreadConstraints": pod.topology_spread_constraints,
        "priorityClassName": pod.priority_class_name,
        "schedulerName": pod.scheduler_name,
        "runtimeClassName": pod.runtime_class_name,
    }
    if spec.gpu:
        is_ours = not spec.runtime.image
        if defaults.is_autopilot:
            placement |= autopilot_placement(spec.gpu, pod, default_image=is_ours)
        else:
            placement["affinity"] = gpu_affinity(spec.gpu, pod.affinity, default_image=is_ours)
        placement |= {
            "tolerations": _without_repeats([*pod.tolerations, *gpu_tolerations(spec.gpu)]),
            "runtimeClassName": pod.runtime_class_name or defaults.gpu_runtime_class,
        }
    return placement


def _without_blanks(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _without_repeats(entries: list[Manifest]) -> list[Manifest]:
    return [entry for index, entry in enumerate(entries) if entry not in entries[:index]]
