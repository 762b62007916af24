"""`spec.model`: what is served."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from modelet.errors import listed
from modelet.spec.adapter import ENTRYPOINT, Adapter
from modelet.spec.base import KEYED_BY_NAME, AnyJson, Schema, cel, refuse_repeats, requiring
from modelet.spec.checks import Check
from modelet.spec.formats import Format
from modelet.spec.inference import Inference
from modelet.spec.names import INSIDE_FOLDER_RULE, Name, RelativePath
from modelet.spec.replay import Replay
from modelet.spec.uri import ARCHIVE_URI, CLUSTER_URI_RULES, BucketUri, ModelUri, parse_uri
from modelet.spec.versions import Versions

_URL_SAFE = "must not hold '/' or ':', as it is part of URLs"
_SHA256 = "must be 'sha256:' and 64 lower-case hexadecimal digits"
_DIGEST = "sha256:[0-9a-f]{64}"
_ONE_LABEL_SOURCE = "set classLabels or classLabelsFile, not both"
_PINNED_OR_POLLED = "digest pins the versions, so versions.pollSeconds could never find a new one"
_WITHOUT_FOLDERS = "^(https?|configmap|hf)://"
_VERSIONS_NEED_FOLDERS = (
    "versions, pollSeconds included, has no effect on an http(s)://, configmap:// or hf:// URI, "
    "which cannot hold numbered folders. Use a bucket, pvc:// or file://"
)
_FETCHED_ONCE = f"{ARCHIVE_URI}|^oci://"
_POLLING_NEEDS_A_FOLDER = (
    "versions.pollSeconds has no effect on an archive or an oci:// URI, which is fetched once. "
    "Use a folder in a bucket, pvc:// or file://"
)
_LABELS_NEED_CLASSIFY = "class labels have no effect unless method is Classify"
_PYTHON_NEEDS_ENTRYPOINT = "format Python needs entrypoint, and no other format takes it"
NORMALIZER_NEEDS_ITS_FORMAT = "normalizer is only for a Deeplearning4j zip"
_NOT_FOR_PYTHON = (
    *("file", "allowPickle", "missingValue", "orderedInputNodes", "orderedOutputNodes"),
    *("signatures", "adapter"),
)
_PYTHON_DOES_IT_ITSELF = (
    f"entrypoint's class reads its own files and items, so remove {', '.join(_NOT_FOR_PYTHON[:-1])}"
    f" and {_NOT_FOR_PYTHON[-1]}"
)


Method = Literal["Predict", "Classify", "Regress"]
ModelName = Annotated[Name, requiring(lambda name: not re.search("[/:]", name), _URL_SAFE)]
Digest = Annotated[str, Field(max_length=128), requiring(re.compile(_DIGEST).fullmatch, _SHA256)]
URL_SAFE_RULE = cel(("!self.matches('[/:]')", _URL_SAFE))


class Alias(Schema):
    """A name that callers use for one of the model's nodes."""

    name: Name = Field(description="The name in requests and replies.")
    node: Name | None = Field(
        None, description="The tensor in the model's graph, inner ones included. Default: name."
    )

    @property
    def node_name(self) -> str:
        return self.node or self.name


class SignatureInput(Alias):
    """One input of a signature."""

    features: list[Name] | None = Field(
        None,
        min_length=1,
        description="For :classify and :regress, the features of an example that are joined, in "
        "this order, to make one row. Default: one feature, named like the input.",
    )
    default: AnyJson = Field(
        None,
        description="The value when a request leaves this input out. Where the node has rows, "
        "this is one row and is repeated for each.",
    )
    null_as: AnyJson = Field(
        None,
        description='What JSON null means in this input, such as "NaN", 0 or "". Without it, '
        "null is refused.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_repeats(self.features or [], among="features")
        if isinstance(self.null_as, list | dict):
            raise ValueError("nullAs must be one number, string or boolean")
        return self


class Signature(Schema):
    """A named way to call the model."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("!(has(self.classLabels) && has(self.classLabelsFile))", _ONE_LABEL_SOURCE),
            (
                "!(has(self.classLabels) || has(self.classLabelsFile))"
                " || (has(self.method) && self.method == 'Classify')",
                _LABELS_NEED_CLASSIFY,
            ),
        )
    )

    name: Name = Field(description="What a request gives as signature_name.")
    method: Method = Field(
        "Predict",
        description="Predict (default) takes any outputs. Classify takes the outputs 'scores' "
        "and/or 'classes'. Regress takes the one output 'outputs'.",
    )
    inputs: list[SignatureInput] | None = Field(
        None,
        min_length=1,
        json_schema_extra=KEYED_BY_NAME,
        description="Default: the ordered input nodes, under their own names.",
    )
    outputs: list[Alias] | None = Field(
        None,
        min_length=1,
        json_schema_extra=KEYED_BY_NAME,
        description="Default: the ordered output nodes, under their own names. For Classify and "
        "Regress, the one among them that holds the scores or the value.",
    )
    class_labels: list[str] | None = Field(
        None,
        min_length=1,
        description="One label for each column of 'scores'. Default: the model's own labels.",
    )
    class_labels_file: RelativePath | None = Field(
        None,
        json_schema_extra=INSIDE_FOLDER_RULE,
        description="A UTF-8 text file in the model's folder, with one class label a line.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_repeats((entry.name for entry in self.inputs or []), among="inputs")
        refuse_repeats((entry.node_name for entry in self.inputs or []), among="the inputs' nodes")
        outputs = [entry.name for entry in self.outputs or []]
        refuse_repeats(outputs, among="outputs")
        allowed = {"Classify": ["scores", "classes"], "Regress": ["outputs"]}.get(self.method)
        if allowed and (others := [name for name in outputs if name not in allowed]):
            raise ValueError(
                f"the outputs of a {self.method} signature must be named {listed(allowed)}, not "
                f"{listed(others)}. Put the model's own name in 'node'"
            )
        if self.class_labels and self.class_labels_file:
            raise ValueError(_ONE_LABEL_SOURCE)
        if self.class_labels or self.class_labels_file:
            if self.method != "Classify":
                raise ValueError(_LABELS_NEED_CLASSIFY)
            if "classes" in outputs:
                raise ValueError("class labels have no effect beside a 'classes' output")
        return self


class Model(Schema):
    """The model to serve, and how callers address it."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "!(has(self.digest) && has(self.versions) && has(self.versions.pollSeconds))",
                _PINNED_OR_POLLED,
            ),
            (
                f"!(has(self.versions) && self.uri.matches('{_WITHOUT_FOLDERS}'))"
                f" || self.uri.matches('{ARCHIVE_URI}')",
                _VERSIONS_NEED_FOLDERS,
            ),
            (
                "!(has(self.versions) && has(self.versions.pollSeconds)"
                f" && self.uri.matches('{_FETCHED_ONCE}'))",
                _POLLING_NEEDS_A_FOLDER,
            ),
            (
                "!has(self.format) || (self.format == 'Python') == has(self.entrypoint)",
                _PYTHON_NEEDS_ENTRYPOINT,
            ),
            (
                "!has(self.entrypoint) || "
                f"!({' || '.join(f'has(self.{each})' for each in _NOT_FOR_PYTHON)})",
                _PYTHON_DOES_IT_ITSELF,
            ),
            (
                "!has(self.normalizer) || (!has(self.entrypoint)"
                " && (!has(self.format) || self.format == 'Deeplearning4j'))",
                NORMALIZER_NEEDS_ITS_FORMAT,
            ),
        )
    )

    name: ModelName | None = Field(
        None,
        json_schema_extra=URL_SAFE_RULE,
        description="The model's name in URLs. Default: metadata.name.",
    )
    uri: str = Field(
        min_length=1,
        max_length=4096,
        json_schema_extra=CLUSTER_URI_RULES,
        description="A model's file or folder, a folder of its numbered versions, a folder of "
        "such models, or a tar or zip archive of one of those: s3://BUCKET/PATH, gs://BUCKET/PATH, "
        "az://CONTAINER/PATH, hf://OWNER/MODEL[:REVISION], oci://REGISTRY/NAME[:TAG], "
        "pvc://CLAIM/PATH, configmap://NAME/KEY, http(s)://HOST/PATH, or file:///PATH in the pod. "
        "Off the cluster, also a path relative to this file.",
    )
    file: RelativePath | None = Field(
        None,
        json_schema_extra=INSIDE_FOLDER_RULE,
        description="Which file to load, where uri names a folder that holds several. With "
        "model.safetensors, the graph is built from those weights even beside an ONNX file.",
    )
    format: Format | None = Field(
        None,
        description="In a cluster, SavedModel, Keras and GraphDef pick the TensorFlow image, and "
        "ScikitLearn, XGBoost, LightGBM, CatBoost and MLflow the tabular one. Both run the other "
        "formats too, on the CPU only. Default: Python with entrypoint, or else what the URI "
        "holds, if the image can run it.",
    )
    entrypoint: str | None = Field(
        None,
        max_length=512,
        pattern=ENTRYPOINT,
        description="The subclass of modelet.Model that is the model, as MODULE:NAME, such as "
        "model:Detector for a class in model.py. uri names its folder.",
    )
    allow_pickle: bool = Field(
        False,
        description="Load a joblib or pickle file. That runs the code in it, so set this only if "
        "you trust everyone who can write to uri.",
    )
    missing_value: float | None = Field(
        None,
        allow_inf_nan=False,
        description="The number that an XGBoost model was trained to take for a missing value: "
        "its `missing`, which its file does not record. Default: only null and NaN.",
    )
    normalizer: Literal["Apply", "Ignore"] | None = Field(
        None,
        description="Needed for a Deeplearning4j zip with normalizer.bin. Apply if callers send "
        "raw values, and Ignore if they normalise them themselves.",
    )
    versions: Versions | None = Field(
        None,
        description="Which to serve, where uri names a folder of numbered versions. Default: the "
        "newest that loads.",
    )
    digest: Digest | None = Field(
        None,
        json_schema_extra=cel((f"self.matches('^{_DIGEST}$')", _SHA256)),
        description="Refuse any other bytes. For one file, 'sha256:' and what sha256sum prints.",
    )
    ordered_input_nodes: list[Name] | None = Field(
        None,
        min_length=1,
        description="The nodes that positional inputs feed, inner ones included. Default: the "
        "graph's inputs, in its order.",
    )
    ordered_output_nodes: list[Name] | None = Field(
        None,
        min_length=1,
        description="The nodes that positional outputs come from, inner ones included. Default: "
        "the graph's outputs, in its order.",
    )
    signatures: list[Signature] = Field(
        default_factory=list,
        max_length=64,
        json_schema_extra=KEYED_BY_NAME,
        description="Named ways to call the model. Unless declared here, serving_default is "
        "derived from the ordered nodes.",
    )
    adapter: Adapter | None = Field(
        None,
        description="Lets callers send texts, pictures or objects of their own to /v1/serving and "
        ":classify. The tensor routes stay open.",
    )
    checks: list[Check] = Field(
        default_factory=list,
        max_length=256,
        json_schema_extra=KEYED_BY_NAME,
        description="Requests whose answers a version must get right before it takes traffic.",
    )
    checks_file: RelativePath | None = Field(
        None,
        json_schema_extra=INSIDE_FOLDER_RULE,
        description="A YAML or JSON list of further checks, in the model's folder.",
    )
    replay: Replay | None = Field(
        None, description="Recorded requests that a version must answer alike to take traffic."
    )
    inference: Inference = Field(
        default_factory=Inference, description="How requests are queued, merged and run."
    )

    @property
    def source(self) -> ModelUri:
        return parse_uri(self.uri)

    @property
    def polls_bucket(self) -> bool:
        """Whether it needs its store's credentials for as long as it is served."""
        is_polled = bool(self.versions and self.versions.poll_seconds)
        return is_polled and isinstance(self.source, BucketUri)

    @property
    def polls_records(self) -> bool:
        """Whether it needs the credentials of replay's bucket for as long as it is served."""
        is_polled = bool(self.versions and self.versions.poll_seconds)
        return is_polled and isinstance(self.replay and self.replay.source, BucketUri)

    @property
    def runs_python(self) -> bool:
        return bool(self.adapter and self.adapter.runs_python)

    @property
    def runs_code(self) -> bool:
        """Whether code may come with it. The operator must tell without seeing its files."""
        return self.allow_pickle or self.runs_python or bool(self.entrypoint)

    @property
    def module_files(self) -> list[str]:
        """Where in the model's folder the module of `entrypoint` may be."""
        module = (self.entrypoint or "").partition(":")[0].replace(".", "/")
        return [f"{module}.py", f"{module}/__init__.py"] if module else []

    @property
    def named_files(self) -> list[str]:
        """The files of the model's folder that these settings name, apart from the model."""
        labels = [each.class_labels_file for each in self.signatures if each.class_labels_file]
        checks = [self.checks_file] if self.checks_file else []
        return [*labels, *checks, *(self.adapter.named_files if self.adapter else ())]

    @field_validator("uri")
    @classmethod
    def _check_uri(cls, uri: str) -> str:
        parse_uri(uri)
        return uri

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_repeats(self.ordered_input_nodes or [], among="orderedInputNodes")
        refuse_repeats(self.ordered_output_nodes or [], among="orderedOutputNodes")
        refuse_repeats((signature.name for signature in self.signatures), among="signatures")
        refuse_repeats((check.name for check in self.checks), among="checks")
        if self.format and (self.format == "Python") != bool(self.entrypoint):
            raise ValueError(_PYTHON_NEEDS_ENTRYPOINT)
        if self.entrypoint and not self.as_written().keys().isdisjoint(_NOT_FOR_PYTHON):
            raise ValueError(_PYTHON_DOES_IT_ITSELF)
        if self.normalizer and (self.entrypoint or self.format not in (None, "Deeplearning4j")):
            raise ValueError(NORMALIZER_NEEDS_ITS_FORMAT)
        if self.digest and self.versions and self.versions.poll_seconds:
            raise ValueError(_PINNED_OR_POLLED)
        is_archive = re.match(ARCHIVE_URI, self.uri)
        if self.versions and re.match(_WITHOUT_FOLDERS, self.uri) and not is_archive:
            raise ValueError(_VERSIONS_NEED_FOLDERS)
        if self.versions and self.versions.poll_seconds and re.match(_FETCHED_ONCE, self.uri):
            raise ValueError(_POLLING_NEEDS_A_FOLDER)
        return self


class NamedModel(Model):
    """One of several models in a server."""

    name: ModelName = Field(
        json_schema_extra=URL_SAFE_RULE, description="The model's name in URLs."
    )
