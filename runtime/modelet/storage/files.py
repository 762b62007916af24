"""Finds the model among local files, and checks that they are the expected bytes."""

from dataclasses import dataclass
from pathlib import Path

from modelet.errors import DigestMismatch, FetchFailed, InvalidSpec, ModelNotFound, listed
from modelet.spec.model import Model
from modelet.spec.uri import HttpUri
from modelet.storage.digest import digest_of, visible_files


@dataclass(frozen=True)
class ModelFiles:
    root: Path
    """What the URI names, and the digest covers: a folder, or the model's file alone."""
    model: Path
    digest: str

    @property
    def folder(self) -> Path:
        return self.model.parent if self.root == self.model else self.root


def verify(root: Path, spec: Model) -> ModelFiles:
    """`root` is where `locate` left the files of `spec.uri`."""
    uri = str(spec.source) if isinstance(spec.source, HttpUri) else spec.uri
    try:
        model = _choose_file(root, spec.file, uri)
        digest = digest_of(root)
    except OSError as error:
        raise FetchFailed(
            f"Cannot read {error.filename or uri}: {error.strerror}. "
            "The model's files must be readable by the user that the server runs as."
        ) from error
    if spec.digest not in (None, digest):
        raise DigestMismatch(
            f"{uri} has the digest {digest}, but spec.model.digest is {spec.digest}. If you "
            "replaced the model on purpose, update spec.model.digest; otherwise restore the model."
        )
    return ModelFiles(root, model, digest)


def _choose_file(root: Path, file: str | None, uri: str) -> Path:
    if not root.exists():
        raise ModelNotFound(f"{uri} does not exist.{_neighbours(root)} Check spec.model.uri.")
    if not root.is_dir():
        if file:
            raise InvalidSpec(f"{uri} is one file, so spec.model.file has no effect. Remove it.")
        return root
    if file and (root / file).is_file():
        return root / file

    names = sorted(path.relative_to(root).as_posix() for path in visible_files(root))
    models = [name for name in names if name.lower().endswith(".onnx")]
    if file:
        raise ModelNotFound(
            f"{uri} has no file {file!r}. Set spec.model.file to one of {listed(models or names)}."
        )
    on_top = [name for name in models if "/" not in name]
    if len(on_top) == 1:
        return root / on_top[0]
    if models:
        raise ModelNotFound(
            f"{uri} must hold exactly one .onnx file at its top. Point the URI at one of "
            f"{listed(models)}, or name it in spec.model.file."
        )
    raise ModelNotFound(f"{uri} holds no .onnx file. Its files are: {listed(names)}.")


def _neighbours(missing: Path) -> str:
    names = sorted(path.name for path in missing.parent.glob("[!.]*"))
    return f" Its folder holds {listed(names, limit=10)}." if names else ""
