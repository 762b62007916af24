"""Logs in to the API server as the pod's service account."""

import os
import ssl
from collections.abc import Generator
from pathlib import Path

import httpx

from modelet.errors import StartupError


class _Token(httpx.Auth):
    """Read for each request, as the kubelet replaces it."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._file.read_text().strip()}"
        yield request


def api_client(account: Path) -> httpx.AsyncClient:
    """`account` is the folder that holds `token` and `ca.crt`."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise StartupError(
            "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set. The activator runs "
            "in a pod: install the chart."
        )
    try:
        (account / "token").read_bytes()
        trust = ssl.create_default_context(cafile=account / "ca.crt")
    except OSError as error:
        raise StartupError(
            f"Cannot read token and ca.crt in {account}: {error.strerror}. "
            "Set automountServiceAccountToken on the activator's pod."
        ) from error
    # As in Python before 3.13. The authorities of older clusters lack a key identifier.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return httpx.AsyncClient(
        base_url=httpx.URL(scheme="https", host=host, port=int(port)),
        auth=_Token(account / "token"),
        verify=trust,
        trust_env=False,  # A proxy that is injected into every pod is for the world outside.
        limits=httpx.Limits(max_connections=None),  # Each namespace's watch takes one.
    )
