"""What `serving` needs of a model format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from modelet.errors import InferenceFailed, InvalidRequest
from modelet.tensors import Tensor, TensorSpec

# Features by name. Each is a bool, int, float, str or bytes, or a flat list of them.
Example = Mapping[str, Any]


class InputsRefused(InvalidRequest):
    """An operation refused a run. The message is only the cause, as a runner knows no aliases."""


class AnyValuesRefused(InvalidRequest):
    """An operation refused a run, and if that had one row, it would refuse any other."""


class FailedOnInputs(InferenceFailed):
    """The inputs may have brought it on, as by asking for too much memory or for a file."""


@dataclass(frozen=True)
class Hardware:
    """What a model may use."""

    device: Literal["cpu", "cuda"]
    workers: int
    threads_per_worker: int
    devices: int = 1
    """Each holds a copy of the weights. Workers are dealt out to them in turn."""


@dataclass(frozen=True)
class Cut:
    """The part of a graph between some nodes that are fed and some that are read."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """Nodes with a stored default. A run may add a tensor for each, after those for `inputs`."""


@dataclass(frozen=True)
class Classifier:
    """The outputs in which a model that is recognisably a classifier gives its verdict."""

    label_node: str | None
    scores_node: str | None
    labels: tuple[str, ...]
    """One for each column of the scores."""
    column_nodes: tuple[str, ...] = ()
    """Where the scores are an inner node, the output that each of their columns is given as."""


class ParsedExample(dict[str, Any]):
    """An example that came as a `tf.Example`, which a SavedModel is given byte for byte."""

    serialised: bytes


@dataclass(frozen=True)
class StoredSignature:
    """A signature that is stored in the model. The mappings are by alias."""

    name: str
    method_name: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    defaults: Mapping[str, Tensor]
    features: Sequence[TensorSpec]
    """What it parses from `tf.Example`s, with the number of values as the shape."""
    left_out: frozenset[str]
    """The stored outputs that cannot be computed, and so are not in `outputs`."""

    @property
    def cut(self) -> Cut:
        return Cut(tuple(self.inputs.values()), tuple(self.outputs.values()))


class StoredSignatures(Protocol):
    """What a format that stores signatures adds."""

    @property
    def callable(self) -> Sequence[StoredSignature]:
        """Those of which at least one output can be computed."""

    @property
    def faults(self) -> Mapping[str, str]:
        """By name, why a signature cannot be called, or not for all of its outputs."""

    @property
    def definitions(self) -> Mapping[str, bytes]:
        """Each stored `SignatureDef`, serialised, those that cannot be called included."""

    def encode_examples(self, examples: Sequence[Example]) -> Tensor:
        """A `tf.Example` for each, whose kinds follow the values' types. May refuse them."""


class Runner(Protocol):
    """Computes one cut."""

    @property
    def inputs(self) -> Sequence[TensorSpec]: ...

    @property
    def outputs(self) -> Sequence[TensorSpec]: ...

    @property
    def row_dependence(self) -> str | None:
        """None only if each output row is proven to depend on no other row."""

    @property
    def value_sized(self) -> Mapping[int, str]:
        """The outputs whose first dimension may follow the values, each with the operator why."""

    @property
    def has_state(self) -> bool:
        """Whether a run can change later answers, so that a made-up one must be undone."""

    def run(self, tensors: Sequence[Tensor], worker: int) -> list[Tensor]:
        """Blocks. Raises InvalidRequest or InferenceFailed. A worker makes one run at a time."""

    def interrupt(self, worker: int, *, on: bool) -> None:
        """While on, this worker's runs fail soon, where the backend can stop one. Never blocks."""

    def abort(self) -> None:
        """Make the runs in progress, and all later ones, fail soon."""


@runtime_checkable
class OwnRunner(Runner, Protocol):
    """The runner of a stored signature. No other has to be one."""

    def recut(self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> Runner:
        """Computes only `outputs`, on the same state. The specs are those of any `OwnRunner`s of
        the model. Does not block, so it may be called for each request."""


class Backend(Protocol):
    """A model that has been read, but not yet placed on a device."""

    @property
    def whole(self) -> Cut | None:
        """The default for the ordered nodes. None if the model does not say."""

    @property
    def stored_signatures(self) -> StoredSignatures | None: ...

    @property
    def classifier(self) -> Classifier | None: ...

    @property
    def uses_threads(self) -> bool:
        """Whether one run can keep several threads busy."""

    @property
    def side_files(self) -> Sequence[str]:
        """Files beside the model's own that hold its weights."""

    def check(self, cut: Cut) -> None:
        """Raises InvalidSignature if a node is unknown, or an output needs an input not fed."""

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> dict[Cut, Runner]:
        """Cuts come together so that they can share weights."""
