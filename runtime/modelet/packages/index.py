"""Which package index uv asks, whom it trusts, and how its login stays out of messages."""

import os
import re
import ssl
from pathlib import Path
from urllib.parse import unquote

from modelet.spec.packages import is_index_variable
from modelet.storage.stores.ca_bundle import extra_roots

# uv reads none of pip's. Passing them over would take a private package's name to the public index.
_FROM_PIP = {
    "PIP_INDEX_URL": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "PIP_EXTRA_INDEX_URL": ("UV_INDEX", "UV_EXTRA_INDEX_URL"),
    "PIP_FIND_LINKS": ("UV_FIND_LINKS",),
}
_LOGIN = re.compile(r"(?<=://)\S*@")
_URL = re.compile(r"\b(https?://)(?:\S*@)?([-\w.:\[\]]*)[^\s`'\")]*")


def index_variables() -> frozenset[str]:
    return frozenset(filter(is_index_variable, os.environ))


def index_identity() -> list[str]:
    """Tells indexes apart, and stays the same when a password changes."""
    names = (name for name in index_variables() if not name.endswith(("_USERNAME", "_PASSWORD")))
    return sorted(f"{name}={_LOGIN.sub('', os.environ[name])}" for name in names)


def index_options() -> list[str]:
    """For the one setting that uv has no variable for."""
    is_off = os.environ.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
    return ["--no-index"] if is_off else []


def uv_variables(scratch: Path) -> dict[str, str]:
    variables = dict(os.environ)
    for theirs, ours in _FROM_PIP.items():
        if (words := variables.get(theirs, "").split()) and not any(map(variables.get, ours)):
            variables[ours[0]] = ("," if ours[0] == "UV_FIND_LINKS" else " ").join(words)
    if roots := extra_roots():
        import certifi

        # uv trusts only this file, so it gets the usual authorities too.
        usual = filter(None, (ssl.get_default_verify_paths().cafile, certifi.where()))
        texts = [Path(each).read_text("ascii", errors="ignore") for each in usual]
        (scratch / "roots.pem").write_text("\n".join([*texts, roots]))
        variables["SSL_CERT_FILE"] = str(scratch / "roots.pem")
    return variables


def without_secrets(text: str) -> str:
    """Of a URL only the host stays, as some indexes have their token in the path or the query."""
    text = _URL.sub(r"\1\2", text)
    secrets = set()
    for name in index_variables():
        for word in os.environ[name].split():
            # uv repeats a value that it cannot parse, and part of one that it took for a path.
            if name.endswith("_PASSWORD"):
                secrets.add(word)
            elif "@" in word:
                login = word.rpartition("@")[0].rpartition("//")[2].rpartition(":")[2]
                secrets |= {login, unquote(login)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
