"""Finds the login for a registry: in a pod's pull Secrets, or else where `docker login` left it."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelet.errors import AccessDenied
from modelet.spec import pod_api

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
