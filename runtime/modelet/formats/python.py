"""The user's own class. No file marks such a folder: `spec.model.entrypoint` does."""

from modelet.formats.base import ModelFormat

FORMAT = ModelFormat(name="Python", backend="modelet.python_backend:PythonBackend", runs_code=True)
