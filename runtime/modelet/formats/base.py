"""What each format says about itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from modelet.spec.formats import Format


@dataclass(frozen=True, kw_only=True)
class Translation:
    """How the models of a format become ONNX graphs or SavedModels, for their backend."""

    function: str
    """MODULE:FUNCTION, imported only in a worker. It takes both paths, and the options."""
    into: Literal["ONNX", "SavedModel"] = "ONNX"
    reads: tuple[str, ...] = ()
    """The fields of `TranslationOptions` that it is given. A change to one builds it again."""
    unpacks: str | None = None
    """A pattern for the entries of its zip that are read, to which the archive limits apply."""
    settings: str | None = None
    """A small file of the model's folder, without which that is no model."""
    refuse_early: Callable[[Path], None] = lambda settings: None
    """Raises ModelLoadFailed where that file alone shows that the translator would."""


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
    is_fallback: bool = False
    """Its marker also lies beside exports, so it counts only if named, or with no other model."""
    is_translated_file: bool = False
    """Its file also lies beside exports, so it counts only if named, or after all of the above."""
    rivals_table: bool = False
    """Whether a lone table model beside such a file is taken for its scaler, unless named."""
    translation: Translation | None = None
    has_signatures: bool = False
    """Whether a model stores signatures of its own."""
    require_normalizer: Callable[[Path], None] | None = None
    """For a format that takes `spec.model.normalizer`. Raises InvalidSpec if a model has none."""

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
    """The files that a model's file or marker names, from its folder. `uri` is for messages."""
    companions: Callable[[Path], list[str]] = lambda model: []
    """The files beside a model's file that are read with it, though it does not name them."""
    usual_companions: Callable[[Path, str], list[str]] = lambda copy, name: []
    """What those are likely to be called, for a store that is not listed."""
    parts: tuple[str, ...] = ()
    """How the paths start of the files beside a marker that the model cannot do without."""
    optional_parts: tuple[str, ...] = ()
    part_pattern: str | None = None
    """For further optional parts, whose whole paths it matches."""
    weights: str | None = None
    """A pattern that finds the large files of any such model among a repository's paths."""

    @property
    def always_counts(self) -> bool:
        return not (self.is_table or self.is_fallback or self.is_translated_file)

    def is_part(self, path: str) -> bool:
        """`path` is relative to the marker's folder."""
        is_matched = bool(self.part_pattern and re.fullmatch(self.part_pattern, path))
        return is_matched or path.startswith((*self.parts, *self.optional_parts))
