"""Answers a registry's challenge: with the login itself, or with a token that is got for it.

The login is in a pod's pull Secrets, or else where `docker login` left it.
"""

import base64
import json
import os
import re
import subprocess
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from modelet.errors import AccessDenied
from modelet.spec import pod_api
from modelet.spec.uri import OciUri

_Flow = Generator[httpx.Request, httpx.Response, None]

# In place of a user's name, it marks the password as an OAuth refresh token.
REFRESH_TOKEN = "<token>"

_DOCKER_HUB = "https://index.docker.io/v1/"
_HELPER_SECONDS = 60


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


def find_login(registry: str, repository: str) -> Login | None:
    docker = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))  # noqa: PTH111
    secrets = sorted(Path(pod_api.SECRETS_FOLDER).glob("*/.dockerconfigjson"))
    for file in (*secrets, docker / "config.json"):
        try:
            config = json.loads(file.read_bytes())
            login = _stored(config, f"{registry}/{repository}")
            if login := login or (None if file in secrets else _from_helper(config, registry)):
                return login
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError, LookupError, AttributeError, TypeError):
            name = "A pull Secret's .dockerconfigjson" if file in secrets else file
            raise AccessDenied(
                f"{name} cannot be read as Docker's configuration. Make it again, with `kubectl "
                "create secret docker-registry` or `docker login`."
            ) from None
    return None


def _stored(config: dict[str, Any], image: str) -> Login | None:
    """As for the kubelet, an entry may be for a path in the registry, and the longest one wins."""
    entries = {_scope(key): entry for key, entry in config.get("auths", {}).items()}
    for scope in sorted(entries, key=len, reverse=True):
        entry = entries[scope]
        if not f"{image}/".startswith(f"{scope}/"):
            continue
        if token := entry.get("identitytoken"):
            return Login(REFRESH_TOKEN, token)
        if encoded := entry.get("auth"):
            user, password = base64.b64decode(encoded).decode().split(":", 1)
            return Login(user, password)
        if password := entry.get("password"):
            return Login(entry["username"], password)
    return None


def _scope(key: str) -> str:
    scope = key.split("://")[-1].rstrip("/").removesuffix("/v1").removesuffix("/v2")
    return scope.replace("index.docker.io", "docker.io")


def _from_helper(config: dict[str, Any], registry: str) -> Login | None:
    server = _DOCKER_HUB if registry == "docker.io" else registry
    helper = config.get("credHelpers", {}).get(server) or config.get("credsStore")
    if not helper:
        return None
    command = [f"docker-credential-{helper}", "get"]
    try:
        answer = subprocess.run(
            command, input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None  # It has no login for this registry, which may not need one.
    found = json.loads(answer.stdout)
    return Login(found["Username"], found["Secret"])


class RegistryAuth(httpx.Auth):
    """A token that expires during a long download is challenged too, and so renewed."""

    def __init__(self, source: OciUri) -> None:
        self._source = source
        self._header: str | None = None

    @cached_property
    def login(self) -> Login | None:
        return find_login(self._source.registry, self._source.repository)

    def sync_auth_flow(self, request: httpx.Request) -> _Flow:
        if self._header:
            request.headers["Authorization"] = self._header
        response = yield request
        # A host that a layer was redirected to never gets the login.
        if response.status_code != 401 or response.url.netloc != request.url.netloc:
            return
        scheme, _, rest = response.headers.get("WWW-Authenticate", "").partition(" ")
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', rest))
        if scheme.lower() == "bearer" and "realm" in challenge:
            answer = yield self._token_request(challenge, request)
            if answer.status_code != 200:
                return
            self._header = f"Bearer {self._token_in(answer)}"
        elif self.login:
            self._header = _basic(self.login)
        else:
            return
        request.headers["Authorization"] = self._header
        yield request

    def _token_request(self, challenge: dict[str, str], first: httpx.Request) -> httpx.Request:
        realm, login = first.url.join(challenge["realm"]), self.login
        if login and first.url.scheme == "https" and realm.scheme != "https":
            raise AccessDenied(
                f"{self._source.registry} asks for the login over plain HTTP, so it was not sent. "
                "Give the registry's token service an https:// address."
            )
        asked = {
            "service": challenge.get("service", ""),
            "scope": f"repository:{self._source.repository}:pull",
        }
        if login and login.user == REFRESH_TOKEN:
            grant = {"grant_type": "refresh_token", "refresh_token": login.password}
            form = asked | grant | {"client_id": "modelet"}
            return httpx.Request("POST", realm, data=form, extensions=first.extensions)
        headers = {"Authorization": _basic(login)} if login else {}
        url = realm.copy_merge_params(asked)
        return httpx.Request("GET", url, headers=headers, extensions=first.extensions)

    def _token_in(self, answer: httpx.Response) -> str:
        answer.read()
        try:
            granted = answer.json()
            return str(granted.get("token") or granted["access_token"])
        except (ValueError, KeyError, AttributeError):
            raise AccessDenied(
                f"The token service of {self._source.registry} gave no token. Check the registry, "
                "and any proxy."
            ) from None


def _basic(login: Login) -> str:
    return f"Basic {base64.b64encode(f'{login.user}:{login.password}'.encode()).decode()}"
