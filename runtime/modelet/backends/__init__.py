"""A model's files become something that runs named tensors."""

from pathlib import Path
from pkgutil import resolve_name

from modelet.formats import FORMATS
from modelet.model import Backend
from modelet.spec.formats import Format
from modelet.spec.inference import Inference


def open_backend(found: Format, path: Path, inference: Inference) -> Backend:
    """A backend is imported only when a model needs it, as each is slow to import."""
    backend: Backend = resolve_name(FORMATS[found].backend)(path, inference)
    return backend
