"""A model's URI becomes verified local files."""

from modelet.storage.files import ModelFiles, verify
from modelet.storage.locate import locate

__all__ = ["ModelFiles", "locate", "verify"]
