"""What lets a pod into its models' stores, and callers into the pod. The kubelet brings it."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from modelet.errors import InvalidSpec, listed
from modelet.spec import pod_api
from modelet.spec.resource import Spec
from modelet.spec.uri import BucketUri, OciUri
from modelet_operator.kube.kinds import Manifest

# By a URI's scheme: the annotation that lists the containers which a cloud's webhook gives no
# identity, and its separator. Google has none, as its metadata server answers the whole pod.
_SKIPPED_CONTAINERS = {
    "s3://": ("eks.amazonaws.com/skip-containers", ","),
    "az://": ("azure.workload.identity/skip-containers", ";"),
}


@dataclass
class Access:
    volumes: list[Manifest] = field(default_factory=list)
    additions: dict[str, list[Manifest]] = field(default_factory=dict)
    """To the lists of a container."""

    def add(self, name: str, entry: Manifest) -> None:
        self.additions.setdefault(name, []).append(entry)

    def mount(self, name: str, folder: PurePosixPath, source: Manifest) -> None:
        volume = {"name": f"modelet-{name}"}
        self.volumes.append(volume | source)
        self.add("volumeMounts", volume | {"mountPath": str(folder), "readOnly": True})

    def grant(self, container: Manifest) -> Manifest:
        return container | {
            name: [*container.get(name, []), *entries] for name, entries in self.additions.items()
        }


def fetch_access(spec: Spec) -> Access:
    return _store_access(spec, _secrets_with_files(spec))


def server_access(spec: Spec) -> Access:
    """A part of `fetch_access`, and nothing unless it polls, as the server runs users' code."""
    if not any(model.polls_bucket for model in spec.all_models):
        return Access()
    return _store_access(spec, [name] if (name := spec.storage.secret_name) else [])


def private_access(spec: Spec) -> Access:
    """For the buckets of records that the server itself reaches, out of its users' code's sight."""
    if not _record_buckets(spec) or server_access(spec).additions:  # Then it has all that already.
        return Access()
    access = _trust_access(spec, Access())
    if name := spec.storage.secret_name:
        # As variables only, since users' code could read a file in this container.
        access.add("envFrom", {"prefix": pod_api.PRIVATE_PREFIX, "secretRef": {"name": name}})
        for variable in _regions(spec, name):
            access.add("env", variable)
    return access


def _record_buckets(spec: Spec) -> dict[str, str]:
    """Their URIs, by the field that names each."""
    found = {}
    for index, model in enumerate(spec.all_models):
        if model.replay and model.polls_records:
            field = "spec.model" if spec.model else f"spec.models[{index}]"
            found[f"{field}.replay.uri"] = model.replay.uri
    if spec.capture and isinstance(spec.capture.destination, BucketUri):
        found["spec.capture.uri"] = spec.capture.uri
    return found


def _store_access(spec: Spec, secrets: list[str]) -> Access:
    access, storage = Access(), spec.storage
    if storage.secret_name:
        access.add("envFrom", {"secretRef": {"name": storage.secret_name}})
        for variable in _regions(spec, storage.secret_name):
            access.add("env", variable)
    for index, name in enumerate(secrets):
        # The kubelet waits in silence for a volume's Secret, but says so when envFrom lacks one.
        source = {"secret": {"secretName": name, "optional": True}}
        access.mount(f"secret-{index}", pod_api.SECRETS_FOLDER / f"{index:03}", source)
    return _trust_access(spec, access)


def _regions(spec: Spec, secret: str) -> list[Manifest]:
    """EKS's webhook adds the cluster's region to `env`, where it beats the Secret's. Naming
    AWS_REGION there would stop that, even for a Secret that has no region."""
    uses_s3 = any(uri.startswith("s3://") for uri in spec.uris)
    own = {each.get("name") for each in spec.pod.env}
    if not uses_s3 or not own.isdisjoint(pod_api.REGION_VARIABLES.values()):
        return []
    return [
        {
            "name": name,
            "valueFrom": {"secretKeyRef": {"name": secret, "key": key, "optional": True}},
        }
        for name, key in pod_api.REGION_VARIABLES.items()
    ]


def _trust_access(spec: Spec, access: Access) -> Access:
    """Adds the authorities of `storage.caBundle`, which are no secret."""
    if bundle := spec.storage.ca_bundle:
        # All its keys, as the kubelet would wait in silence for a named one that is missing.
        source = {"configMap": {"name": bundle.config_map_name}}
        access.mount("ca", pod_api.CA_FOLDER, source)
        path = str(pod_api.CA_FOLDER / bundle.key)
        access.add("env", {"name": pod_api.CA_BUNDLE_VARIABLE, "value": path})
    return access


def caller_access(spec: Spec) -> Access:
    """Optional, so that the server can name a Secret that is missing. It never starts without."""
    access = Access()
    for name, folder, secret in (
        ("tokens", pod_api.TOKENS_FOLDER, spec.auth and spec.auth.bearer_tokens),
        ("tls", pod_api.TLS_FOLDER, spec.tls),
    ):
        if secret:
            source = {"secret": {"secretName": secret.secret_name, "optional": True}}
            access.mount(name, folder, source)
    return access


def refuse_python_beside_credentials(spec: Spec) -> None:
    """One container's processes can read each other's variables and files, so nothing in it could
    keep one model's credentials from another's Python. `spec` has the defaults in it."""
    _refuse_python_beside_identity(spec)
    polling = [model.name or "" for model in spec.all_models if model.polls_bucket]
    if not polling or not (spec.storage.secret_name or spec.pod.service_account_name):
        return
    for index, model in enumerate(spec.all_models):
        if model.runs_code and not model.polls_bucket:
            field = "adapter" if model.runs_python else "allowPickle"
            field = "entrypoint" if model.entrypoint else field
            raise InvalidSpec(
                f"spec.models[{index}].{field}: the Python of {model.name!r} could read the "
                f"store's credentials, which the server needs to poll for {listed(polling)}. Move "
                f"{model.name!r} to a service of its own, or remove versions.pollSeconds."
            )


def _refuse_python_beside_identity(spec: Spec) -> None:
    """A Secret's variables can be kept to the server's process, but an identity's file cannot."""
    if not _runs_code(spec) or spec.storage.secret_name or not spec.pod.service_account_name:
        return
    for scheme, (name, _) in _SKIPPED_CONTAINERS.items():
        has_it = any(each.polls_bucket and each.uri.startswith(scheme) for each in spec.all_models)
        field = _with_records_in(spec, scheme)
        if field and not has_it and spec.pod.annotations.get(name) != "":
            raise InvalidSpec(
                f"{field}: the service's Python could use the workload identity that the "
                "server needs to reach it. Use spec.storage.secretName or a pvc:// capture, or "
                f'allow it with the annotation {name}: "" in spec.pod.annotations.'
            )


def _runs_code(spec: Spec) -> bool:
    return bool(spec.runtime.packages) or any(model.runs_code for model in spec.all_models)


def _with_records_in(spec: Spec, scheme: str) -> str | None:
    """A field for which the server needs such a bucket."""
    fields = (field for field, uri in _record_buckets(spec).items() if uri.startswith(scheme))
    return next(fields, None)


def identity_annotations(spec: Spec, containers: list[str]) -> dict[str, str]:
    """Keeps the workload identity that reads a bucket from `containers`, unless they poll it, or
    keep records in it and run none of the user's code.

    The user's own list is added to, unless it is empty: that asks for the identity. Without such
    a list, the user's own containers do not get the identity either.
    """
    annotations = {}
    users = [each["name"] for each in (*spec.pod.init_containers, *spec.pod.sidecars)]
    for scheme, (name, separator) in _SKIPPED_CONTAINERS.items():
        is_used = any(uri.startswith(scheme) for uri in spec.uris)
        is_polled = any(e.polls_bucket and e.uri.startswith(scheme) for e in spec.all_models)
        is_needed = is_polled or (_with_records_in(spec, scheme) and not _runs_code(spec))
        own = spec.pod.annotations.get(name)
        skipped = [*([own] if own else users), *([] if is_needed else containers)]
        if is_used and skipped and own != "":
            annotations[name] = separator.join(skipped)
    return annotations


def identity_labels(spec: Spec) -> dict[str, str]:
    """Azure's webhook passes over a pod without this. Amazon's and Google's need only the account,
    and none of the three needs its API token mounted.

    Not beside a Secret, whose service principal the webhook's variables would overrule.
    """
    is_on_azure = any(uri.startswith("az://") for uri in spec.uris)
    if is_on_azure and spec.pod.service_account_name and not spec.storage.secret_name:
        return {"azure.workload.identity/use": "true"}
    return {}


def _secrets_with_files(spec: Spec) -> list[str]:
    names = [spec.storage.secret_name]
    if any(isinstance(model.source, OciUri) for model in spec.all_models):
        names += [secret.get("name") for secret in spec.pod.image_pull_secrets]
    return list(dict.fromkeys(name for name in names if name and isinstance(name, str)))
