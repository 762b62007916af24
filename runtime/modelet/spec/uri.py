"""Where a model comes from."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from modelet.spec.base import cel

_OBJECT_NAME = "[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_FORMS = {
    "pvc": f"pvc://{_OBJECT_NAME}(/.*)?",
    "configmap": f"configmap://{_OBJECT_NAME}(/[-._a-zA-Z0-9]*)?",
    "file": "file:///.+",
    "http": "http://[^/?#]+.*",
    "https": "https://[^/?#]+.*",
}
_SHOWN_FORMS = "pvc://CLAIM/PATH, configmap://NAME/KEY, http(s)://HOST/PATH or file:///PATH"

CLUSTER_URI_RULES = cel(
    (
        f"self.matches('^({'|'.join(_FORMS.values())})$')",
        f"must be {_SHOWN_FORMS}; a plain path works only with `modelet serve`",
    ),
    ("!self.matches('/[.][.](/|$)')", "must not hold a '..' segment"),
)


@dataclass(frozen=True)
class LocalPath:
    """A plain path, which only makes sense off the cluster."""

    path: str


@dataclass(frozen=True)
class FileUri:
    path: str


@dataclass(frozen=True)
class ClaimUri:
    name: str
    path: str


@dataclass(frozen=True)
class ConfigMapUri:
    name: str
    path: str


@dataclass(frozen=True)
class HttpUri:
    url: str

    @property
    def filename(self) -> str:
        return PurePosixPath(unquote(urlsplit(self.url).path)).name

    def __str__(self) -> str:
        """The URL without the parts that may hold credentials."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


ModelUri = LocalPath | FileUri | ClaimUri | ConfigMapUri | HttpUri


def parse_uri(uri: str) -> ModelUri:
    """Raises ValueError for a scheme we lack or a malformed URI."""
    scheme, separator, rest = uri.partition("://")
    if not separator:
        return LocalPath(uri)
    if scheme not in _FORMS:
        raise ValueError(f"{scheme}:// is not supported. Use {_SHOWN_FORMS}")
    if not re.fullmatch(_FORMS[scheme], uri):
        raise ValueError(f"this {scheme}:// URI is malformed. Use {_SHOWN_FORMS}")
    if ".." in rest.split("/"):
        raise ValueError("must not hold a '..' segment")
    name, _, path = rest.partition("/")
    match scheme:
        case "pvc":
            return ClaimUri(name, path.strip("/"))
        case "configmap":
            return ConfigMapUri(name, path)
        case "file":
            return FileUri(unquote(rest))
        case _:
            urlsplit(uri)  # Raises on a malformed host.
            return HttpUri(uri)
