"""http:// and https://."""

import posixpath
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx

from modelet.errors import AccessDenied, ModelNotFound, StartupError
from modelet.formats import DEFAULT
from modelet.spec.model import Model
from modelet.spec.uri import HttpUri
from modelet.storage.cache import Cache
from modelet.storage.remote import RemoteFile
from modelet.storage.stores.http_client import HttpClient, status_of
from modelet.storage.stores.single_file import fetch_file


def fetch(source: HttpUri, spec: Model, cache: Cache) -> Path:
    name = source.filename if source.filename not in ("", "..") else f"model{DEFAULT.suffixes[0]}"
    with closing(HttpClient(_refusal)) as client:

        def look_up(other: str) -> RemoteFile:
            found = source if other == name else _beside(source, other)
            return client.file(found.url, str(found))

        return fetch_file(name, look_up(name), look_up, spec, cache)


def _beside(source: HttpUri, name: str) -> HttpUri:
    """With the same login and query, which may be a signature for the whole folder."""
    parts = urlsplit(source.url)
    path = posixpath.join(posixpath.dirname(parts.path), quote(name))
    return HttpUri(parts._replace(path=path).geturl())


def _refusal(response: httpx.Response, uri: str) -> StartupError | None:
    answer = f"{uri} answered {status_of(response)}."
    if response.status_code in (404, 410):
        return ModelNotFound(f"{answer} Check the URL, or upload the file there.")
    if response.status_code in (401, 403):
        return AccessDenied(
            f"{answer} Check the login or signature in the URL, and that it has not expired."
        )
    return None
