"""What each format says about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from modelet.spec.formats import Format


@dataclass(frozen=True, kw_only=True)
class ModelFormat:
    """A model is either one file, known by its suffix, or a folder, known by a marker file in it.

    Which files belong to a model decides its digest, so that never changes after a release.
    """

    name: Format
    backend: str
    """MODULE:FUNCTION, imported only where a model runs. It takes the path."""
    runs_code: bool
    """Whether loading any such model runs code that came with it. A pickle is known by its file."""
    is_table: bool = False
    """Such files also lie beside other models, so they count only where there is no other."""
    has_signatures: bool = False
    """Whether a model stores signatures of its own."""

    suffixes: tuple[str, ...] = ()
    """In lower case."""
    recognises: Callable[[Path], bool] | None = None
    """Whether a file is such a model by its contents, for a format whose suffixes prove nothing."""
    markers: tuple[str, ...] = ()
    inner_file: Callable[[Path], Path] = lambda model: model
    """For a folder that only wraps a model of another format, that model's file."""
    usual_name: str | None = None
    """What Triton calls a version's model, which may be a folder that holds it."""
    hub_paths: tuple[str, ...] = ()
    """Where a Hugging Face repository has its plain model, among the quantised ones."""

    side_files: Callable[[Path, str], list[str]] = lambda model, uri: []
    """The files that a model's file names, relative to its folder. `uri` is for messages."""
    parts: tuple[str, ...] = ()
    """How the paths start of the files beside a marker that the model cannot do without."""
    optional_parts: tuple[str, ...] = ()
    weights: str | None = None
    """A pattern that finds the large files of any such model among a repository's paths."""
