"""A signature as it is served: the names callers use, bound to a part of the model."""

from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest, listed
from modelet.lists import LongList
from modelet.model import StoredSignature
from modelet.serving.results import Classification, Regression
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.table import Table
from modelet.spec.model import Method
from modelet.tensors import Shape, Tensor, TensorSpec, format_shape
from modelet.values import Dialect, is_b64, take_values, to_tensor


def method_name(method: Method) -> str:
    return f"tensorflow/serving/{method.lower()}"


@dataclass(frozen=True)
class Input:
    name: str
    spec: TensorSpec
    features: tuple[str, ...]
    default: Tensor | None = None
    """Exactly one row, if `has_default_row`."""
    null_as: object = None
    default_is_stored: bool = False
    """The model's own default is used as it is, however many rows a request has."""

    @property
    def has_default_row(self) -> bool:
        return self.spec.has_rows and not self.default_is_stored

    @cached_property
    def title(self) -> str:
        return f"Input {self.name!r}"

    @cached_property
    def _row_shape(self) -> Shape | None:
        """Most inputs are any number of rows of one shape, which is quick to check."""
        return (self.spec.shape or ())[1:] or None if self.spec.has_rows else None

    def read(self, nested: object, dialect: Dialect) -> Tensor:
        tensor = to_tensor(nested, self.spec, dialect, what=self.title, null_as=self.null_as)
        return self.fit(tensor)

    def fit(self, tensor: Tensor) -> Tensor:
        if tensor.shape[1:] == self._row_shape or self.spec.admits(tensor.shape):
            return tensor
        is_column = self.spec.shape is not None and self.spec.shape[1:] == (1,)
        if is_column and tensor.ndim == 1 and self.spec.admits((len(tensor), 1)):
            return tensor.reshape(-1, 1)
        if self.spec.takes_any_row_shape and tensor.ndim > 1:
            sizes = [size or 0 for size in self._row_shape or ()]
            if prod(tensor.shape[1:]) == prod(sizes) > 0:
                return tensor.reshape(len(tensor), *sizes)
        unwrapped = self.spec.admits((1, *tensor.shape))
        raise InvalidRequest(
            f"{self.title} must be {self.spec}, but got shape {format_shape(tensor.shape)}."
            + (" To send one row, wrap it in a list." if unwrapped else "")
        )

    def default_for(self, rows: int) -> Tensor:
        assert self.default is not None
        if not self.has_default_row:
            return self.default
        take_values(rows * self.default.size, self.default.dtype, self.title)
        return self.default.repeat(rows, axis=0)

    def fill_gaps(self, given: Tensor, positions: Sequence[int], rows: int) -> Tensor:
        """Put the rows that were given at `positions`, and the default in all the others."""
        if len(positions) == rows:
            return given
        filled = self.default_for(rows)
        if not self.has_default_row or given.shape[1:] != filled.shape[1:]:
            raise InvalidRequest(
                f"{self.title} is given in {len(positions)} of {rows} rows, and its default does "
                "not fit beside those. Give it in every row, or in none."
            )
        filled[np.asarray(positions)] = given
        return filled


class Positions:
    """The rows that give an input, which are noted a piece at a time."""

    def __init__(self) -> None:
        self.all: range | array[int] = range(0)

    def add(self, positions: list[int]) -> None:
        if type(self.all) is range and positions[-1] == len(self.all) + len(positions) - 1:
            self.all = range(positions[-1] + 1)  # There is no gap yet, as in most requests.
            return
        if isinstance(self.all, range):
            take(4 * len(self.all))
            self.all = array("i", np.arange(len(self.all), dtype=np.intc).tobytes())
        take(4 * len(positions))
        self.all.extend(positions)


@dataclass(frozen=True)
class Signature:
    name: str
    method_name: str
    """As TensorFlow Serving has it, such as `tensorflow/serving/predict`."""
    inputs: tuple[Input, ...]
    outputs: Mapping[str, TensorSpec]
    batcher: Batcher
    classification: Classification | str
    regression: Regression | str
    """For each, a string says what the signature would need in order to answer."""
    stored: StoredSignature | None = None
    parsed: Sequence[TensorSpec] | None = None
    """Where it takes examples as serialised `tf.Example`s, the features it is known to read."""
    fixed_inputs: frozenset[str] = frozenset()
    """The model's inputs that have a stored value, and that a caller cannot set by that name."""
    table: Table | None = None
    """Where the inputs hold the columns of a table."""

    @cached_property
    def by_column(self) -> Table | None:
        """The table, unless it is just one of a graph's inputs, which is called like any other."""
        table = self.table
        is_offered = table and (table.hides_inputs or (table.is_named and len(table.columns) > 1))
        return table if is_offered else None

    @cached_property
    def shown(self) -> "Signature":
        """For describing it. A table model has an input for each column, where they have names."""
        table = self.table
        if not table or not table.hides_inputs or table.whole_name:
            return self
        inputs = (
            Input(name, TensorSpec(name, column.dtype, (None,)), (name,))
            for name, column in zip(table.names, table.columns, strict=True)
        )
        return replace(self, inputs=tuple(inputs))

    @cached_property
    def as_matrix(self) -> "Signature":
        """For a table model, in the forms that have no names. `Table.read_matrix` follows."""
        assert self.table
        spec = TensorSpec("input", np.dtype(np.float64), (None, len(self.table.columns)))
        return replace(self, inputs=(Input(spec.name, spec, ()),), table=None)

    def table_for(self, given: object) -> Table | None:
        """The table, if it is to read this JSON. What a graph's own inputs take goes to them."""
        table, own = self.by_column, self.input_names
        if not table or table.hides_inputs:
            return table
        if type(given) is dict:
            if own >= given.keys() or own <= given.keys():
                return None
            return table if table.is_split(given) or self._names_a_feature(given) else None
        first = next(iter(given), None) if isinstance(given, list | LongList) else None
        if type(first) is dict and not is_b64(first):
            return table if self._names_a_feature(first) else None
        return None if self.bare_input else table

    def _names_a_feature(self, names: Collection[str]) -> bool:
        assert self.table
        return any(name in names and name not in self.input_names for name in self.table.names)

    @cached_property
    def input_names(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.inputs)

    @cached_property
    def bare_input(self) -> Input | None:
        """The input meant by a value that comes with no name."""
        candidates = [entry for entry in self.inputs if entry.default is None] or self.inputs
        return candidates[0] if len(candidates) == 1 else None

    def complete(self, given: Mapping[str, Tensor]) -> list[Tensor]:
        """The inputs in order, with defaults for those left out."""
        if len(given) == len(self.inputs):
            return [given[entry.name] for entry in self.inputs]
        self.require(given, where="The request")
        with_rows = (given.get(entry.name) for entry in self.inputs if entry.spec.has_rows)
        rows = next((len(each) for each in with_rows if each is not None and each.ndim), 1)
        return [
            given[entry.name] if entry.name in given else entry.default_for(rows)
            for entry in self.inputs
        ]

    def stored_defaults(self) -> dict[str, Tensor]:
        """A SavedModel's own defaults, for the protocols that honour them."""
        defaults = self.stored.defaults if self.stored else {}
        return {name: value for name, value in defaults.items() if name in self.input_names}

    def check_ignoring_extras(self, names: Collection[str], *, where: str) -> None:
        """An extra name is refused only if an input is absent, which it may be a misspelling of."""
        self.refuse_fixed_inputs(names, where=where)
        if not self.input_names.issubset(names):
            self.require(names, where=where)
            self.refuse_unknown(names, where=where)

    def require(self, names: Collection[str], *, where: str) -> None:
        for entry in self.inputs:
            if entry.default is None and entry.name not in names:
                raise InvalidRequest(
                    f"{where} lacks the input {entry.name!r} ({entry.spec}) of signature "
                    f"{self.name!r}. It has: {listed(names)}."
                )

    def refuse_fixed_inputs(self, names: Collection[str], *, where: str) -> None:
        """For where unknown names are ignored: the caller would believe that these took effect."""
        if self.fixed_inputs and (named := [name for name in names if name in self.fixed_inputs]):
            raise InvalidRequest(
                f"{where} has {listed(named)}, for which the model stores a value that signature "
                f"{self.name!r} does not let a request replace. Leave it out, or list that node in "
                "a signature's inputs in spec.model.signatures, or as an optional input in "
                "config.pbtxt."
            )

    def refuse_unknown(self, names: Collection[str], *, where: str) -> None:
        self.refuse_fixed_inputs(names, where=where)
        if unknown := [name for name in names if name not in self.input_names]:
            raise InvalidRequest(
                f"{where} has {listed(unknown)}, but the inputs of signature {self.name!r} are "
                f"{listed(entry.name for entry in self.inputs)}."
            )
