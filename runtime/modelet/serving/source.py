"""Where a served model came from, and the settings that requests read."""

from dataclasses import dataclass
from pathlib import Path

from modelet.packages import Packages
from modelet.packages.index import index_variables
from modelet.serving.triton.config import TritonConfig
from modelet.spec.model import Model
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.spec.versions import Versions
from modelet.storage import withheld_variables
from modelet.workers.environment import Environment


@dataclass(frozen=True)
class SourceInfo:
    name: str
    spec: Model
    root: Path
    versioned: bool
    """Whether `root` holds numbered versions. If not, it is version 1."""
    triton: TritonConfig | None = None
    """The `config.pbtxt` in `root`, whose settings `spec` already has."""
    suggests_adapter: bool = False
    """Whether to work out an adapter from the model's folder, if `spec` has none."""
    truncates: bool = False
    """Whether that adapter cuts a text that is too long."""
    suggests_outputs: bool = False
    """Whether a graph that names no outputs gets the likely ones. It is then shown, not served."""
    packages: Packages | None = None
    cache: Path | None = None
    """Where a graph that is built from it is kept, if not in the user's cache."""

    def environment(self, *, runs_code: bool) -> Environment:
        """For a worker process. A package is the user's code, as much as an adapter is."""
        if not runs_code and not self.packages:
            return Environment()
        withheld = withheld_variables(self.spec) | index_variables()
        return Environment(
            withheld, self.packages.folder if self.packages else None, runs_code=True
        )

    @property
    def is_ensemble(self) -> bool:
        """Whether it is one of Triton's, which has no files to load."""
        return bool(self.triton and self.triton.pipeline)

    @property
    def policy(self) -> Versions:
        return self.spec.versions or Versions()

    @property
    def main_signature(self) -> str:
        """serving_default, unless `config.pbtxt` picks another and the spec does not shape it."""
        spec = self.spec
        if not self.triton or spec.ordered_input_nodes or spec.ordered_output_nodes:
            return DEFAULT_SIGNATURE
        return DEFAULT_SIGNATURE if self._declares(DEFAULT_SIGNATURE) else self.triton.signature

    def config_of(self, signature: str) -> TritonConfig | None:
        """`config.pbtxt` describes the main signature's tensors, unless the spec declares them."""
        if self.triton and signature == self.main_signature and not self._declares(signature):
            return self.triton
        return None

    def _declares(self, signature: str) -> bool:
        return any(each.name == signature for each in self.spec.signatures)
