"""What a `config.pbtxt` says, and how that combines with the InferenceService."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from modelet.errors import InvalidSpec
from modelet.spec.formats import Format
from modelet.spec.model import Model
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.spec.pipeline import Pipeline
from modelet.tensors import Shape

CONFIG_FILE = "config.pbtxt"


@dataclass(frozen=True)
class TensorConfig:
    """One entry of `input` or `output`. Its shapes include the batch dimension, if there is one."""

    data_type: str
    shape: Shape
    """As callers see it."""
    has_dims: bool
    reshape: Shape | None = None
    """As the model sees it, where that differs."""
    format: str = "FORMAT_NONE"
    optional: bool = False
    label_filename: str = ""
    labels: tuple[str, ...] = ()

    @property
    def has_type_or_shape(self) -> bool:
        """If not, the entry only names the tensor or its labels, and the model says the rest."""
        return self.data_type != "TYPE_INVALID" or self.has_dims


@dataclass(frozen=True)
class TritonConfig:
    title: str
    """The file, as messages name it."""
    name: str = ""
    format: Format | None = None
    file: str = ""
    version_policy: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """As fields of `spec.model.versions`. It has no bearing on a version that is loaded."""
    max_batch_size: int = 0
    signature: str = DEFAULT_SIGNATURE
    inputs: Mapping[str, TensorConfig] = field(default_factory=dict)
    outputs: Mapping[str, TensorConfig] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    """The keys that only tune Triton."""
    lists_rows: bool = False
    """Whether Triton would have added a batch dimension that the listed dims already have."""
    pipeline: Pipeline | None = None
    """An ensemble's steps."""

    @property
    def optional_inputs(self) -> list[str]:
        return [name for name, entry in self.inputs.items() if entry.optional]

    def refusal(self, why: str) -> InvalidSpec:
        return InvalidSpec(f"{self.title}: {why}")

    def fill(self, spec: Model, *, versioned: bool) -> Model:
        """`spec`, with the file's settings in the fields that it leaves unset."""
        fields = spec.as_written()
        if self.file:
            fields.setdefault("file", self.file)
        if self.max_batch_size:
            fields.setdefault("inference", {}).setdefault("maxBatchSize", self.max_batch_size)
        own = spec.versions
        has_policy = own is not None and bool(own.latest or own.all or own.specific)
        if versioned and self.version_policy and not has_policy:
            fields.setdefault("versions", {}).update(self.version_policy)
        return Model.parse(fields)
