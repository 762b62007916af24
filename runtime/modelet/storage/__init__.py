"""A model's URI becomes verified local files."""

from modelet.storage.credentials import withheld_variables
from modelet.storage.files import ModelFiles, verify
from modelet.storage.locate import fetch, fetch_into, fetched_root

__all__ = ["ModelFiles", "fetch", "fetch_into", "fetched_root", "verify", "withheld_variables"]
