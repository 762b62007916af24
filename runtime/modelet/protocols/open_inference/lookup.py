"""Finds the model that a request names."""

from modelet.errors import InvalidRequest, quoted
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

_MAX_VERSION_DIGITS = 32


def find_model(catalog: Catalog, name: str, version: str | None) -> ServedModel:
    if not version:
        return catalog.find(name)
    if not (version.isascii() and version.isdigit()) or len(version) > _MAX_VERSION_DIGITS:
        raise InvalidRequest(f"The version must be a whole number, but is {quoted(version)}.")
    return catalog.find(name, int(version))
