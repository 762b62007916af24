"""Finds the model among local files, and checks that they are the expected bytes."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from modelet.errors import DigestMismatch, FetchFailed, InvalidSpec, ModelNotFound, listed
from modelet.formats import (
    FORMATS,
    describe_absence,
    fallbacks,
    format_of,
    hub_paths,
    is_fallback,
    is_model,
    is_one_model,
    markers,
    may_be_table_model,
    table_models,
    translated_files,
    usual_names,
)
from modelet.formats.listing import is_visible, visible_files
from modelet.formats.unsupported import explain_near_miss, explain_unsupported, is_other_weights
from modelet.spec.formats import Format
from modelet.spec.model import Model
from modelet.spec.uri import ARCHIVE_URI, HttpUri, HubUri, archive_stem
from modelet.storage.digest import ARCHIVE_NOTE, digest_of
from modelet.storage.layout import version_number


@dataclass(frozen=True)
class ModelFiles:
    root: Path
    """What the digest covers: a folder, or the model's file alone."""
    model: Path
    """The model's own file or folder."""
    format: Format
    digest: str
    base: Path | None = None
    """For a numbered version, the folder of versions."""
    workspace: object = field(default=None, compare=False)
    """What removes the files once nothing holds it any more, if they are a temporary copy."""
    is_from_hub: bool = False

    @property
    def folder(self) -> Path:
        return self.root if self.root.is_dir() else self.root.parent


def verify(root: Path, spec: Model) -> ModelFiles:
    """One model with no numbered versions. `root` is where `fetch` left `spec.uri`."""
    uri = shown_uri(spec)
    if root.name in markers():
        root = root.parent
    # A URI that names a marker has brought its folder, which may hold an export too.
    named = posixpath.basename(spec.uri)
    is_named = is_fallback(named) and (root / named).is_file()
    with reading(uri):
        if spec.entrypoint:
            _require_module(root, spec, uri)
            return ModelFiles(root, root, "Python", verify_digest(root, spec))
        file, is_from_hub = (
            spec.file or (named if is_named else None),
            isinstance(spec.source, HubUri),
        )
        if is_from_hub and not file:
            # Fetching has chosen, and has left the others out.
            file = _fetched_model(root)
        model = _choose(root, file, uri)
        digest = verify_digest(root, spec)
        return ModelFiles(root, model, format_of(model).name, digest, is_from_hub=is_from_hub)


def likely_format(root: Path, spec: Model) -> Format:
    """A quick guess, which takes no digest. `root` has one model with no numbered versions."""
    with reading(shown_uri(spec)):
        return spec.format or format_of(_choose(root, spec.file, shown_uri(spec))).name


def _fetched_model(root: Path) -> str | None:
    paths = list(visible_files(root))
    names = [each.relative_to(root).as_posix() for each in paths]
    built = fallbacks(names) if any(map(is_other_weights, names)) else []
    own = [each.relative_to(root).as_posix() for each in translated_files(paths)]
    # Weights are fetched only as the model. A table beside them has come for an adapter's code.
    weights = filter(is_other_weights, own)
    return next(
        iter([*filter(is_model, names), *built, *weights, *likeliest_tables(names), *own]), None
    )


def open_version(folder: Path, spec: Model, name: str, *, others: Iterable[str]) -> ModelFiles:
    """`others` names the files of the model's other versions."""
    with reading(name):
        if spec.entrypoint:
            _require_module(folder, spec, name)
            return ModelFiles(folder, folder, "Python", digest_of(folder), folder.parent)
        model, is_from_hub = _choose(folder, spec.file, name), isinstance(spec.source, HubUri)
        found = format_of(model)
        numbers = spec.versions.required(labels_may_wait=False) if spec.versions else ()
        is_named = spec.file or version_number(folder.name) in numbers
        is_declared = spec.format and not FORMATS[spec.format].always_counts
        # It may be what the version's export is yet to be made from, or only its scaler.
        exports = filter(is_model, filter(is_visible, others))
        if not (found.always_counts or is_named or is_declared) and any(exports):
            raise ModelNotFound(
                f"{name} holds only a {found.name} model, where other versions have an ONNX model "
                f"or a SavedModel. Add its export. To serve it as it is, set spec.model.format to "
                f"{found.name}, name its number in spec.model.versions, or remove those versions."
            )
        digest = digest_of(folder)
        return ModelFiles(folder, model, found.name, digest, folder.parent, is_from_hub=is_from_hub)


def verify_digest(root: Path, spec: Model) -> str:
    """An archive's digest is that of its file, which is what its publisher states."""
    note = root.parent / ARCHIVE_NOTE
    is_unpacked = re.match(ARCHIVE_URI, spec.uri) and note.is_file()
    digest = note.read_text() if is_unpacked else digest_of(root)
    check_digest(digest, spec)
    return digest


def has_changed(files: ModelFiles) -> bool:
    """Since its digest was taken. Nothing writes to an archive that was unpacked."""
    return (
        not (files.root.parent / ARCHIVE_NOTE).is_file() and digest_of(files.root) != files.digest
    )


def check_digest(digest: str, spec: Model) -> None:
    if spec.digest not in (None, digest):
        raise DigestMismatch(
            f"{shown_uri(spec)} has the digest {digest}, but spec.model.digest is {spec.digest}. "
            "If you replaced the model on purpose, update spec.model.digest; otherwise restore it."
        )


def is_archive(path: Path) -> bool:
    """Whether it is to be unpacked. Some libraries save one model as a zip."""
    return archive_stem(path.name) is not None and path.is_file() and not is_one_model(path)


def shown_uri(spec: Model) -> str:
    return str(spec.source) if isinstance(spec.source, HttpUri) else spec.uri


@contextmanager
def reading(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FetchFailed(
            f"Cannot read {error.filename or uri}: {error.strerror}. "
            "The model's files must be readable by the user that the server runs as."
        ) from error


def holds_module(folder: Path, spec: Model) -> bool:
    return any((folder / name).is_file() for name in spec.module_files)


def _require_module(folder: Path, spec: Model, uri: str) -> None:
    _require_present(folder, uri)
    if not folder.is_dir():
        raise InvalidSpec(
            f"{uri} is one file. With entrypoint, point the URI at the folder that holds "
            f"{spec.module_files[0]}, or at an archive of it."
        )
    if not holds_module(folder, spec):
        names = sorted(path.relative_to(folder).as_posix() for path in visible_files(folder))
        raise ModelNotFound(
            f"{uri} has no {spec.module_files[0]}, which the entrypoint {spec.entrypoint} needs. "
            f"Its files are: {listed(names)}."
        )


def _require_present(root: Path, uri: str) -> None:
    if not root.exists():
        raise ModelNotFound(f"{uri} does not exist.{_neighbours(root)} Check the model's URI.")


def _choose(root: Path, file: str | None, uri: str) -> Path:
    _require_present(root, uri)
    if not root.is_dir():
        if file:
            raise InvalidSpec(f"{uri} is one file, so spec.model.file has no effect. Remove it.")
        return root
    if file and (root / file).exists():
        chosen = root / file
        if is_fallback(file):
            return _fallback(chosen, uri)
        return _choose(chosen.parent if chosen.name in markers() else chosen, None, uri)
    if not file and any((root / name).is_file() for name in filter(is_model, markers())):
        return root

    names = sorted(path.relative_to(root).as_posix() for path in visible_files(root))
    models, built = list(filter(is_model, names)), fallbacks(names)
    if file:
        raise ModelNotFound(
            f"{uri} has no file {file!r}. Set spec.model.file to one of "
            f"{listed(models + built or names)}."
        )
    on_top = [name for name in models if "/" not in name]
    on_top += [name for name in usual_names() if (root / name).is_dir()]
    if len(on_top) == 1:
        return _choose(root / on_top[0], None, uri)
    if not on_top and (usual := [path for path in hub_paths() if path in models]):
        return _choose(root, usual[0], uri)
    if not on_top:
        tables = table_models(root)
        if tables == [root]:  # Its MLmodel says which file is the model.
            return root
        if len(named := _named_model(tables)) == 1:
            return named[0]
        if len(tables) == 1:
            # It may be only the scaler of a model that has another suffix, or that cannot be run.
            others = (root / name for name in names if "/" not in name and root / name != tables[0])
            tables += [each for each in others if format_of(each).is_table]
            own = translated_files(root / name for name in names)
            tables += [each for each in own if format_of(each).rivals_table]
            if len(tables) == 1 and not explain_unsupported(root):
                return tables[0]
        if not tables and built and "/" not in built[0]:
            return root
        own = translated_files(root / name for name in names)
        if not tables and len(top := [each for each in own if each.parent == root]) == 1:
            return top[0]
        nested = [name for name in names if "/" in name and may_be_table_model(name)]
        found = [each.relative_to(root).as_posix() for each in dict.fromkeys([*tables, *own])]
        models += found + ([] if models or tables else nested)
    if models or built:
        explanation = None if built else explain_unsupported(root)
        raise ModelNotFound(
            f"{uri} must hold exactly one model at its top. Point the URI at one of "
            f"{listed(models + built)}, or name it in spec.model.file or with --file. "
            f"{explanation or ''}".rstrip()
        )
    absence = f"{uri} holds {describe_absence()}. Its files are: {listed(names)}."
    if any(name.endswith(".py") for name in names):
        absence += " For a Python model, name its class in spec.model.entrypoint or --entrypoint."
    explanation = explain_unsupported(root) or explain_near_miss(root)
    raise ModelNotFound(f"{absence} {explanation or ''}".rstrip())


def _fallback(marker: Path, uri: str) -> Path:
    """Its folder. A folder is known by one marker, so it must have none of another format."""
    if not (found := format_of(marker.parent)).is_fallback:
        raise InvalidSpec(
            f"In {uri}, {marker.name} lies in the folder of a {found.name} model. Give it a folder "
            "of its own."
        )
    first = next((name for name in found.markers if marker.with_name(name).is_file()), marker.name)
    if first != marker.name:
        raise InvalidSpec(
            f"In {uri}, {marker.name} lies beside {first}, which would be read in its place. "
            "Saving a model over another leaves both, so remove the older."
        )
    return marker.parent


def likeliest_tables(paths: Collection[str]) -> list[str]:
    """Of files that are not here yet, those that their names make out to be the table model."""
    named = sorted(filter(may_be_table_model, paths))
    folders = [path for path in named if Path(path).name in markers()]
    return folders or [each.as_posix() for each in _named_model(list(map(Path, named)))] or named


def _named_model(files: list[Path]) -> list[Path]:
    """KServe and MLServer call it model.joblib or the like, and an encoder may lie beside it."""
    return [each for each in files if each.stem == "model"]


def _neighbours(missing: Path) -> str:
    names = sorted(path.name for path in missing.parent.glob("[!.]*"))
    return f" Its folder holds {listed(names, limit=10)}." if names else ""
