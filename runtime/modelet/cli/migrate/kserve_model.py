"""What a KServe predictor says of its model, which becomes the stable one or the canary."""

import re
from dataclasses import dataclass
from typing import Self

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field
from modelet.errors import InvalidSpec
from modelet.spec.model import Model

_FORMATS = {
    "onnx": "ONNX",
    "tensorflow": "SavedModel",
    "sklearn": "ScikitLearn",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "catboost": "CatBoost",
    "mlflow": "MLflow",
}
_EXPORTERS = {
    "pytorch": "torch.onnx.export",
    "paddle": "paddle2onnx",
    "pmml": "the library that trained it",
}
# Only the model's files could settle these, and trust is never given unasked.
_PICKLE_TASK = (
    "If the model is a joblib or pickle file and you trust it, set {at}.allowPickle: true. "
    "`modelet init URI --allow-pickle` shows the spec.runtime.packages that it needs."
)
_TABLE_TASKS = {
    "sklearn": _PICKLE_TASK,
    "mlflow": _PICKLE_TASK,
    "catboost": "Add catboost to spec.runtime.packages.",
}
# One with a signature is a plain download.
_AZURE_BLOB = re.compile(r"https://(?P<account>\w+)\.blob\.core\.windows\.net/(?P<path>[^?]+)")
_OTHER_SOURCES = re.compile(r"https://(\w+\.file\.core\.windows\.net/[^?]*|.*\.git)")
# These say how KServe gets the image to the pod, and name the same one.
_OCI_MODE = re.compile(r"^oci\+(native|modelcar|fetch)://")
_PROTOCOLS = ("v1", "v2", "grpc-v1", "grpc-v2")


@dataclass(frozen=True)
class Predictor:
    fields: Field
    framework: Field
    model: Field
    uri: str
    azure_account: str | None
    tasks: list[str]

    @classmethod
    def read(cls, fields: Field) -> Self:
        """Raises InvalidSpec."""
        framework, model = _find_model(fields)
        written, tasks = _find_uri(fields, model)
        uri, account = translate_uri(written)
        return cls(fields, framework, model, uri, account, tasks)

    @property
    def scheme(self) -> str:
        return self.uri.partition("://")[0]

    def carry(self, draft: Draft, at: str) -> None:
        """`at` is the path of a model that has only its URI so far."""
        draft.tasks += self.tasks
        if self.azure_account:
            account = {"name": "AZURE_STORAGE_ACCOUNT_NAME", "value": self.azure_account}
            draft.carry_variable(Field(self.uri), account)
        _carry_format(draft, self.framework, self.model, at)
        _carry_requests(draft, self.fields, self.model, at)


def translate_uri(uri: str) -> tuple[str, str | None]:
    """With the Azure account that it no longer names. Raises InvalidSpec."""
    if "://" not in uri or _OTHER_SOURCES.fullmatch(uri):
        raise InvalidSpec(
            "Modelet does not read a plain path, a Git repository or Azure Files. Copy the model "
            "to a bucket or a claim."
        )
    if blob := _AZURE_BLOB.fullmatch(uri):
        return f"az://{blob['path']}", blob["account"]
    return Model.parse({"uri": _OCI_MODE.sub("oci://", uri)}).uri, None


def _find_model(predictor: Field) -> tuple[Field, Field]:
    """The field that names its framework, and its own."""
    if model := predictor["model"]:
        return model["modelFormat"]["name"], model
    for framework in (*_FORMATS, "triton", "huggingface", *_EXPORTERS):
        if model := predictor[framework]:
            return Field(framework), model
    raise InvalidSpec(
        "its predictor names no model, as when it runs a container of its own. Export the model "
        "to ONNX, and start with `modelet init`."
    )


def _find_uri(predictor: Field, model: Field) -> tuple[str, list[str]]:
    """With what is left for the user to do about it."""
    if uri := model["storageUri"]:
        uri.accept()
        return uri.text, []
    if uris := predictor["storageUris"].elements():
        for other in uris[1:]:
            other.omit("A model has one URI. Put its files in one folder.")
        uris[0]["uri"].accept()
        uris[0]["mountPath"].omit("Modelet chooses where the files go.")
        return uris[0]["uri"].text, []
    if repository := _argument(model, "model_id"):
        revision = _argument(model, "model_revision")
        return f"hf://{repository}:{revision}" if revision else f"hf://{repository}", []
    path, parameters = model["storage"]["path"], model["storage"]["parameters"]
    if not path or parameters["type"].value not in (None, "s3"):
        raise InvalidSpec("it has neither a storageUri nor a storage.path in S3.")
    for field in (path, parameters["type"], parameters["bucket"]):
        field.accept()
    bucket = parameters["bucket"].text
    tasks = [] if bucket else ["In the model's uri, replace BUCKET with that of the storage key."]
    return f"s3://{bucket or 'BUCKET'}/{path.text.lstrip('/')}", tasks


def _argument(model: Field, name: str) -> str | None:
    """Of KServe's Hugging Face server, which may name its model in these."""
    arguments = model["args"].value if isinstance(model["args"].value, list) else []
    found = re.search(rf"(?:^| )--{name}[= ](\S+)", " ".join(map(str, arguments)))
    return found[1] if found else None


def _carry_format(draft: Draft, framework: Field, model: Field, at: str) -> None:
    name = framework.text.lower()
    framework.accept()
    if name in _FORMATS:
        draft.carry(framework, f"{at}.format", _FORMATS[name])
        if task := _TABLE_TASKS.get(name):
            draft.tasks.append(task.format(at=at))
    elif name == "huggingface":
        # No format is set, as the repository's own ONNX file is taken where it has one.
        draft.tasks.append(
            f"Copy {at}.adapter from what `modelet init URI` prints. That also shows whether "
            "Modelet builds the model: it serves encoders, and generates no text. Send texts to "
            "/v1/serving or /v1/embeddings, as :predict takes tensors here."
        )
    elif name == "triton":
        draft.tasks.append(
            f"If the repository holds a SavedModel, set {at}.format to SavedModel. Only those "
            "and ONNX models are served."
        )
    else:
        draft.tasks.append(
            f"Modelet does not load {name or 'other'} models. Export this one to ONNX with "
            f"{_EXPORTERS.get(name, 'its own library')}, and point {at}.uri at the result."
        )
    for field in (model["modelFormat"]["version"], model["runtime"], model["runtimeVersion"]):
        field.omit("Modelet is the runtime.")


def _carry_requests(draft: Draft, predictor: Field, model: Field, at: str) -> None:
    if model["protocolVersion"].value in _PROTOCOLS:
        model["protocolVersion"].accept()  # All are served at once.
    draft.carry(predictor["timeout"], f"{at}.inference.timeoutSeconds")
    batcher = predictor["batcher"]
    draft.carry(batcher["maxBatchSize"], f"{at}.inference.maxBatchSize")
    for field in (batcher["maxLatency"], batcher["timeout"]):
        field.omit("Batches have no timer: a free worker takes whatever is waiting.")
    predictor["containerConcurrency"].omit(
        f"It is no hard limit here: requests queue in the pod, and {at}.inference.workers and "
        "maxQueueSize bound them."
    )
    predictor["logger"].omit("Set spec.capture to record requests in a bucket or a claim.")
