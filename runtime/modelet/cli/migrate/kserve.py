"""KServe's InferenceService, as Modelet's.

Each step ticks off the fields that it knows, and whatever no step took is listed. A new setting of
Modelet's is imported by turning an `omit` into a `carry`.
"""

import re
from collections.abc import Sequence
from typing import Any

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field
from modelet.cli.migrate.kserve_canary import Earlier, find_split
from modelet.cli.migrate.kserve_credentials import carry_credentials
from modelet.cli.migrate.kserve_model import Predictor
from modelet.cli.migrate.kserve_scaling import carry_scaling
from modelet.errors import InvalidSpec
from modelet.spec.group import KIND
from modelet.spec.normalize import as_stored

_VERSION = "serving.kserve.io/v1beta1"
_STORED = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"),
    *("managedFields", "finalizers", "ownerReferences"),
)
_BOOKKEEPING = "The cluster keeps these for the old resource."
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_FOR_KSERVE = re.compile(r"([^/]*\.)?(kserve\.io|knative\.dev|kubeflow\.org|opendatahub\.io)/")

_POD_FIELDS = (
    *("serviceAccountName", "nodeSelector", "tolerations", "affinity", "volumes"),
    *("topologySpreadConstraints", "securityContext", "imagePullSecrets"),
    *("priorityClassName", "runtimeClassName", "schedulerName"),
)
_OWN_CONTAINER_FIELDS = (
    *("image", "imagePullPolicy", "command", "args", "workingDir", "ports", "securityContext"),
    *("livenessProbe", "readinessProbe", "startupProbe", "lifecycle"),
)
_CREDENTIAL = re.compile(
    "SECRET|PASSWORD|PASSWD|CREDENTIAL|CONNECTION_?STRING|(ACCESS|API)KEY"
    "|(TOKEN|KEY)(_|$)|(^|_)(PASS|PWD|SAS|AUTH)(_|$)",
    re.IGNORECASE,
)
# These name a file, or turn a login off.
_NO_CREDENTIAL = ("GOOGLE_APPLICATION_CREDENTIALS", "awsAnonymousCredential")
_URL_WITH_LOGIN = re.compile(r"://[^/\s]+@")


def is_service(found: dict[str, Any]) -> bool:
    group = str(found.get("apiVersion")).partition("/")[0]
    return found.get("kind") == KIND and group == _VERSION.partition("/")[0]


def translate(
    service: dict[str, Any], *, beside: Sequence[dict[str, Any]], earlier: Earlier = None
) -> Draft:
    """`beside` may hold its service account and Secrets. Raises InvalidSpec."""
    document = Field(as_stored(service))
    if document["apiVersion"].value != _VERSION:
        raise InvalidSpec(f"its apiVersion is not {_VERSION}.")
    metadata, predictor = document["metadata"], Predictor.read(document["spec"]["predictor"])
    for field in (document["apiVersion"], document["kind"], metadata["name"]):
        field.accept()

    split = find_split(document, predictor, earlier)
    draft = split.start_draft(metadata["name"].value)
    carry_container(draft, predictor.model)
    carry_scaling(draft, document)
    carry_pod(draft, predictor.fields, metadata["annotations"])
    others = [Field(each) for each in beside]
    carry_credentials(draft, document, predictor.model, others, schemes=split.schemes)
    split.tick_off_shared(predictor)
    _note_outside_host(draft, document["status"]["url"])
    _carry_metadata(draft, document)
    _omit_other_components(document["spec"])
    draft.omissions += [*document.omissions(), *split.earlier.omissions()]
    return draft


def _note_outside_host(draft: Draft, url: Field) -> None:
    """It is not carried over, as whatever authenticates KServe's callers would be left behind."""
    found = re.match(r"https?://([^/:]+)", url.text)
    if found and not re.search(r"\.svc(\.|$)", found[1]):
        draft.tasks.append(
            f"KServe serves it at {found[1]}, and this one answers only inside the cluster. For "
            "callers outside, set spec.expose, which authenticates nobody."
        )


def _carry_metadata(draft: Draft, document: Field) -> None:
    """Last, as it takes the annotations that no other step knew."""
    metadata, predictor = document["metadata"], document["spec"]["predictor"]
    draft.carry(metadata["namespace"], "metadata.namespace")
    for field in (*(metadata[name] for name in _STORED), document["status"]):
        field.omit(_BOOKKEEPING)
    for kind in ("labels", "annotations"):
        # KServe hands the resource's own down to its pods.
        places = [(metadata[kind], ("metadata", "spec.pod")), (predictor[kind], ("spec.pod",))]
        for entries, parents in places:
            for key, field in entries.entries().items():
                if key == _LAST_APPLIED:
                    field.omit(_BOOKKEEPING)
                elif key.startswith("prometheus.") or key.endswith("/enable-prometheus-scraping"):
                    field.omit("Modelet's metrics are at /metrics, on port 9090 of each pod.")
                elif _FOR_KSERVE.match(key):
                    field.omit("Only KServe and what it runs on read this.")
                else:
                    for parent in parents:
                        draft.carry(field, f"{parent}.{kind}", key=key)


def _omit_other_components(spec: Field) -> None:
    spec["transformer"].omit(
        "It is a program of its own, so requests now reach the model as they were sent. "
        "spec.model.adapter takes texts and pictures, or runs your Python."
    )
    spec["explainer"].omit("Modelet has no :explain route.")
    spec["predictor"]["workerSpec"].omit("A model runs within one pod.")


def carry_pod(draft: Draft, predictor: Field, annotations: Field) -> None:
    """KServe has the fields of a pod and of a container inline."""
    for name in _POD_FIELDS:
        draft.carry(predictor[name], f"spec.pod.{name}")
    accelerator = annotations["serving.kserve.io/gke-accelerator"]
    draft.carry(accelerator, "spec.pod.nodeSelector", key="cloud.google.com/gke-accelerator")
    if predictor["automountServiceAccountToken"].value is False:
        predictor["automountServiceAccountToken"].accept()
    for name, field in (("containers", "sidecars"), ("initContainers", "initContainers")):
        predictor[name].omit(f"List those that a Modelet pod still needs in spec.pod.{field}.")


def carry_container(draft: Draft, container: Field) -> None:
    # Limits come last, as they overrule requests for a GPU.
    for kind in ("requests", "limits"):
        for name, amount in container["resources"][kind].entries().items():
            _carry_amount(draft, kind, name, amount)
    for variable in container["env"].elements():
        _carry_variable(draft, variable)
    draft.carry(container["volumeMounts"], "spec.pod.volumeMounts")
    container["envFrom"].omit(
        "Name a store's Secret in spec.storage.secretName, and any other in spec.pod.envFrom."
    )
    if container["name"].value in ("", "kserve-container"):
        container["name"].accept()  # KServe fills it in.
    for name in _OWN_CONTAINER_FIELDS:
        container[name].omit("It describes KServe's container, and Modelet runs its own.")


def _carry_amount(draft: Draft, kind: str, name: str, amount: Field) -> None:
    if not name.startswith("nvidia.com/"):
        # Kubernetes takes a bare 0.5 here, and the resource only a quoted one.
        value = str(amount.value) if isinstance(amount.value, float) else amount.value
        draft.carry(amount, f"spec.resources.{kind}", value, key=name)
        return
    count = int(amount.text) if amount.text.isdecimal() else amount.value
    shared = {} if name == "nvidia.com/gpu" else {"resourceName": name}
    if count == 0:
        amount.accept()
    else:
        draft.carry(amount, "spec.gpu", {"count": count, **shared})


def _carry_variable(draft: Draft, variable: Field) -> None:
    name = variable["name"].text
    is_named_so = _CREDENTIAL.search(name) and name not in _NO_CREDENTIAL
    if variable["value"] and (is_named_so or _URL_WITH_LOGIN.search(variable["value"].text)):
        variable.omit(
            f"The value of {name} looks like a credential, and is not printed. Put it in a Secret, "
            "and use valueFrom in spec.pod.env."
        )
    elif name:
        draft.carry_variable(variable, variable.value)
