"""What the server needs of a backend. All that a backend takes and gives is plain data."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from modelet.errors import InferenceFailed, InvalidRequest, ModeletError
from modelet.tensors import Tensor, TensorSpec

# Features by name. Each is a bool, int, float, str or bytes, or a flat list of them.
Example = Mapping[str, Any]


class InputsRefused(InvalidRequest):
    """An operation refused a run. The message is only the cause, as a runner knows no aliases."""


class AnyValuesRefused(InvalidRequest):
    """An operation refused a run, and if that had one row, it would refuse any other."""


class FailedOnInputs(InferenceFailed):
    """The inputs may have brought it on, as by asking for too much memory or for a file."""


class RowsLost(ModeletError):
    """An output of a run does not have one row for each row that went in."""

    @classmethod
    def of(cls, output: str) -> "RowsLost":
        return cls(f"The output {output!r} does not have a row for each input row")


class DeviceLost(InferenceFailed):
    """A CUDA error has spoilt the context, so every later run in this process would fail too."""


class Interrupt:
    """Another thread sets it, to stop a run."""

    def __init__(self) -> None:
        self.is_set = False
        self._action: Callable[[], None] | None = None

    def set(self) -> None:
        self.is_set = True
        if action := self._action:
            action()

    def when_set(self, action: Callable[[], None]) -> None:
        """In place of any earlier action. It must not block."""
        self._action = action
        if self.is_set:
            action()


@dataclass(frozen=True)
class Hardware:
    """What a model may use."""

    device: Literal["cpu", "cuda"]
    workers: int
    threads_per_worker: int
    devices: int = 1
    """Each holds a copy of the weights. Workers are dealt out to them in turn."""
    allow_tf32: bool = False
    cpu_fallback: str | None = None
    """Why the CPU does all or part of the work of a model that asked for a GPU."""


class Cut(NamedTuple):
    """The part of a graph between some nodes that are fed and some that are read."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """Nodes with a stored default. A run may add a tensor for each, after those for `inputs`."""


class Split(NamedTuple):
    """A run that the worker process makes in pieces, as a call for each would take far longer."""

    rows: int
    size: int
    has_rows: tuple[bool, ...]
    """For each input. The others, and any optional ones that follow, go whole to every piece."""
    first_row: int = 0
    """Where these rows begin in their request."""


class Apart(NamedTuple):
    """A run for each of several requests, whose inputs follow each other, as do their outputs."""

    requests: int


@dataclass(frozen=True)
class Classifier:
    """The outputs in which a model that is recognisably a classifier gives its prediction."""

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
    """Used as they are, and only on gRPC."""
    features: Sequence[TensorSpec]
    """What it parses from `tf.Example`s, with the number of values as the shape."""
    left_out: frozenset[str]
    """The stored outputs that cannot be computed, and so are not in `outputs`."""

    @property
    def cut(self) -> Cut:
        return Cut(tuple(self.inputs.values()), tuple(self.outputs.values()))


@dataclass(frozen=True)
class Column:
    """One column of a table model's rows, and its place in an input of shape [rows, columns]."""

    name: str | None
    """None for all columns of a model that was fitted without names."""
    node: str
    index: int
    takes_missing: bool
    """Whether a value may be missing. It is then NaN among numbers, and `MISSING_TEXT` in text."""
    is_unused: bool = False
    """The model drops it, so it takes any value, and may be left out by name."""
    spaces_as_underscores: bool = False
    """The model's file has an underscore for each space that its name had."""
    takes_integers: bool = False
    """It is text, in which a whole number counts as its digits."""
    categories: tuple[str | float, ...] = ()
    """Those that it was trained on. Empty if the model does not say, or they are very many."""
    example: str | float | None = None
    """A value that the model takes. None if any should do."""


@dataclass(frozen=True, kw_only=True)
class TableFile:
    """How to open a table model, as the server has read from its files."""

    reader: str
    """'pickle', or else its format. Only the first runs code from the file."""
    path: str = ""
    """Of the file in an MLflow folder."""
    trained_with: Mapping[str, str] = field(default_factory=dict)
    """By module, the releases whose objects it stores."""
    packages: list[str] = field(default_factory=list)
    """The same, as entries of `spec.runtime.packages`."""
    missing_value: float | None = None

    model_class: str | None = None
    """This and the rest are from an MLmodel file."""
    method: str | None = None
    columns: Sequence[tuple[str | None, str]] = ()
    tensor_type: str | None = None


@dataclass(frozen=True, kw_only=True)
class TranslationOptions:
    """The settings that decide what is built. A format is given only those that it reads."""

    normalizer: Literal["Apply", "Ignore"] | None = None
    inputs: tuple[str, ...] = ()
    """This and `outputs` are the ordered nodes, and are empty where the spec names none."""
    outputs: tuple[str, ...] = ()
    further_outputs: tuple[str, ...] = ()
    """The other nodes that signatures give."""
    companions: tuple[str, ...] = ()
    """The names of the files beside the model's that are read with it."""
    suggests_outputs: bool = False
    """Whether to take the likely outputs, where neither the file nor the spec names any."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What a model's files say, before it is placed on a device."""

    whole: Cut | None
    """The default for the ordered nodes. None if the model does not say."""
    uses_threads: bool
    """Whether one run can keep several threads busy."""
    classifier: Classifier | None = None
    notes: Sequence[str] = ()
    """Sentences on how a translated model differs from its original."""
    side_files: Sequence[str] = ()
    """Files beside the model's own that hold its weights."""
    columns: Sequence[Column] = ()
    """Of a table model, in the order of a row that is given by position."""
    methods: tuple[str, ...] = ()
    """The outputs of a table model, each of which is a signature too."""
    examples: Mapping[str, Tensor] = field(default_factory=dict)
    """Three rows for each input that may refuse random values, as a category does."""
    holds_gil: bool = False
    """Whether runs in one process take turns, so that each worker needs a process of its own."""
    only_reads_inputs: bool = False
    """Whether a run neither changes nor keeps them, so they may stay in the server's memory."""

    signatures: Mapping[str, StoredSignature] = field(default_factory=dict)
    """The stored ones of which at least one output can be computed."""
    unusable_signatures: Mapping[str, str] = field(default_factory=dict)
    """By name, why a stored signature cannot be called, or not for all of its outputs."""
    definitions: Mapping[str, bytes] = field(default_factory=dict)
    """Each stored `SignatureDef`, serialised, those that cannot be called included."""

    defaulted: frozenset[str] = frozenset()
    """The inputs that have a stored value, weights included. They are not in `whole`."""
    optional: frozenset[str] = frozenset()
    """Those of them that may be in `Cut.optional`."""
    settings: tuple[str, ...] = ()
    """Those of these that look like settings rather than weights, and so are offered unasked."""


@dataclass(frozen=True, kw_only=True)
class CutInfo:
    """What is known of a cut once it is loaded."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    row_dependence: str | None
    """None only if each output row is proven to depend on no other row."""
    has_state: bool = False
    """Whether a run can change later answers, so that a made-up one must be undone."""
    value_sized: dict[int, str] = field(default_factory=dict)
    """The outputs whose first dimension may follow the values, each with the operator why."""
    defaults: Sequence[tuple[TensorSpec, Tensor]] = ()
    """The stored value of each optional node."""
    cpu_operators: tuple[str, ...] = ()
    """Of a model on a GPU, the heavy ones that run on the CPU."""
    example_request: str | None = None
    """The JSON that a Python model gives as its example."""

    @classmethod
    def of_unloaded(cls, cut: Cut, specs: Mapping[str, TensorSpec]) -> "CutInfo":
        """Of a cut that one request chose. Nothing is proven of it, so it may have state."""
        return cls(
            inputs=[specs[name] for name in cut.inputs],
            outputs=[specs[name] for name in cut.outputs],
            row_dependence="The outputs were chosen for one request",
            has_state=True,
        )


class Backend(Protocol):
    """A model that has been read, but not yet placed on a device."""

    def describe(self) -> ModelInfo: ...

    def check(self, cut: Cut) -> frozenset[str]:
        """Which of `ModelInfo.defaulted` the cut reads. Only looks at the graph.

        Raises InvalidSignature if a node is unknown, or an output needs an input not fed.
        """

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> "LoadedModel":
        """Cuts come together so that they can share weights."""


class LoadedModel(Protocol):
    """A model on its device, in a worker process. It is freed with its last reference."""

    cuts: dict[Cut, CutInfo]
    can_reset: bool
    """Whether `reset` undoes all that runs do, and the cuts may run in any order."""

    def run(
        self, cut: Cut, tensors: Sequence[Tensor], worker: int, interrupt: Interrupt | None = None
    ) -> list[Tensor]:
        """Blocks, on several threads at once. Raises InvalidRequest or InferenceFailed.

        The cut is one of `cuts`, or joins nodes of the stored signatures among them. A run that
        ignores `interrupt` is stopped with its process, if it goes on past its deadline.
        """

    def reset(self) -> None:
        """If `can_reset`, make it as it was when loaded. Blocks."""


class Runner(Protocol):
    """Computes one cut, perhaps with other shapes. The attributes are as in `CutInfo`."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    has_state: bool
    value_sized: dict[int, str]

    @property
    def row_dependence(self) -> str | None: ...

    def run(
        self, tensors: Sequence[Tensor], worker: int, split: Split | Apart | None = None
    ) -> Awaitable[list[Tensor]]:
        """Cancelling it interrupts the run, and takes effect once that has ended.

        With a `Split`, it raises RowsLost if the pieces' outputs cannot be joined.
        """
