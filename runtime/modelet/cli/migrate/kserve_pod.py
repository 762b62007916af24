"""The fields of a pod and of a container, which KServe has inline."""

import re

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field

_POD_FIELDS = (
    *("serviceAccountName", "nodeSelector", "tolerations", "affinity", "volumes"),
    *("topologySpreadConstraints", "securityContext", "imagePullSecrets"),
    *("priorityClassName", "runtimeClassName"),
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


def carry_pod(draft: Draft, predictor: Field, annotations: Field) -> None:
    for name in _POD_FIELDS:
        draft.carry(predictor[name], f"spec.pod.{name}")
    accelerator = annotations["serving.kserve.io/gke-accelerator"]
    draft.carry(accelerator, "spec.pod.nodeSelector", key="cloud.google.com/gke-accelerator")
    if predictor["automountServiceAccountToken"].value is False:
        predictor["automountServiceAccountToken"].accept()
    for name in ("containers", "initContainers"):
        predictor[name].omit("A pod has only Modelet's containers.")


def carry_container(draft: Draft, container: Field) -> None:
    # Limits come last, as they overrule requests for a GPU.
    for kind in ("requests", "limits"):
        for name, amount in container["resources"][kind].entries().items():
            _carry_amount(draft, kind, name, amount)
    for variable in container["env"].elements():
        _carry_variable(draft, variable)
    draft.carry(container["volumeMounts"], "spec.pod.volumeMounts")
    container["envFrom"].omit(
        "List the variables in spec.pod.env, or name a store's Secret in spec.storage.secretName."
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
