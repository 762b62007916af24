"""KServe's documents, and what `modelet import` makes of them."""

import base64
from pathlib import Path

from modelet.cli.migrate.translation import translate
from modelet.spec import InferenceService
from modelet.spec.files import dump_yaml
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template

ONNX = {"modelFormat": {"name": "onnx"}, "storageUri": "pvc://models/iris"}


def kserve(*, annotations=None, model=None, beside=None, **predictor):
    model = {"model": ONNX | (model or {})} if model is not False else {}
    return {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {"name": "iris", "annotations": annotations},
        "spec": {"predictor": model | predictor, **(beside or {})},
    }


def secret(name, keys, **annotations):
    annotations = {f"serving.kserve.io/s3-{key}": value for key, value in annotations.items()}
    data = dict.fromkeys(keys, base64.b64encode(b"hidden").decode())
    return {"kind": "Secret", "metadata": {"name": name, "annotations": annotations}, "data": data}


def account(name, *secrets):
    secrets = [{"name": each} for each in secrets]
    return {"kind": "ServiceAccount", "metadata": {"name": name}, "secrets": secrets}


def draft_of(*documents, stable_uri=None):
    """The only one, of which a pod can be made."""
    outcome = translate(dump_yaml(documents).encode(), Path("in.yaml"), None, stable_uri)
    assert not outcome.failures
    (draft,) = outcome.drafts
    defaults = PodDefaults(
        cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="tabular:1"
    )
    build_pod_template(InferenceService.parse(draft.resource), "0", defaults)
    return draft


def imported(*documents, **flags):
    """The spec, why each path was left out, and the tasks."""
    draft = draft_of(*documents, **flags)
    return draft.resource["spec"], dict(draft.omissions), " ".join(draft.tasks)
