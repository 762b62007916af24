"""A running service, over HTTP."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx

from modelet.cli.score.service import Refused, Request, only_model
from modelet.cli.target import is_resource_file, read_target
from modelet.errors import ModeletError
from modelet.storage.remote import CONNECT_SECONDS
from modelet.storage.stores.ca_bundle import tls_context
from modelet.storage.stores.http_client import status_of

TOKEN_VARIABLE = "MODELET_TOKEN"

# The service has a deadline of its own, so this is only for one that has gone silent.
SILENT_SECONDS = 600
_ROUTE = re.compile(r"/(v[12]/models/[^/]+(/infer)?|v1/serving(/[^/]*)?|invocations)?/?$")


def name_on_service(target: str) -> str:
    """The name that `modelet serve` would give a file, or else the word itself."""
    if not (is_resource_file(target) or "/" in target or Path(target).is_file()):
        return target
    wanted = read_target(target)
    return only_model([each.name or wanted.name for each in wanted.models])


def base_url(url: str, flag: str) -> httpx.URL:
    """`url` may end in one of the model's routes, as people have those at hand."""
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host or base.query:
        raise ModeletError(f"{flag} must be the service's address, as in http://localhost:8080.")
    return base.copy_with(path=_ROUTE.sub("", base.path, count=1))


def token_advice(status: int) -> str:
    return f" Give its token in {TOKEN_VARIABLE}, or with --token-file." * (status == 401)


class RemoteService:
    def __init__(
        self, url: str, name: str, token_file: Path | None, concurrency: int, flag: str = "--url"
    ) -> None:
        base, self._flag = base_url(url, flag), flag
        self.name, self._host = name, base.netloc.decode()
        self.answered_by: set[str] = set()
        self._was_reached = False
        self.token = token = _read_token(token_file)
        self._client = httpx.AsyncClient(
            base_url=base,
            headers={"User-Agent": "modelet"}
            | ({"Authorization": f"Bearer {token}"} if token else {}),
            verify=tls_context(),
            timeout=httpx.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=concurrency),
        )

    async def send(self, request: Request) -> bytes:
        method, path, query, content_type, body, more = request
        headers = ({"content-type": content_type.encode()} if content_type else {}) | {**more}
        encoded = {name.encode(): value for name, value in headers.items()}
        url = quote(path, safe="/:") + f"?{query}" * bool(query)
        try:
            reply = await self._client.request(method, url, content=body, headers=encoded)
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            failure = f"Cannot reach {self._host}: {cause}."
            # A pod may be replaced during a long run, but a wrong address should fail at once.
            if self._was_reached:
                raise Refused(503, failure) from error
            raise ModeletError(f"{failure} Check {self._flag}.") from error
        self._was_reached = True
        if reply.status_code != 200:
            raise self._refusal(reply)
        if method == "POST":
            self.answered_by.add(_answerer(reply.headers))
        return reply.content

    async def close(self) -> None:
        await self._client.aclose()

    def _refusal(self, reply: httpx.Response) -> Refused:
        status, message = reply.status_code, f"{self._host} answered {status_of(reply)}."
        with suppress(ValueError, TypeError, KeyError):
            body = reply.json()
            error = (
                body["error"] if "error" in body else body["message"]
            )  # As MLflow's and Cohere's.
            message = str(error["message"] if isinstance(error, dict) else error)
        message += token_advice(status)
        asked = reply.headers.get("retry-after", "")
        return Refused(status, message, int(asked) if asked.isdecimal() else 0)


def _answerer(headers: httpx.Headers) -> str:
    version, revision = headers.get("modelet-model-version"), headers.get("modelet-revision")
    return f"version {version}" + f" of revision {revision}" * bool(revision)


def _read_token(file: Path | None) -> str:
    """A file may have several, as the service's own does."""
    try:
        text = file.read_text("utf-8-sig") if file else os.environ.get(TOKEN_VARIABLE, "")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ModeletError(f"Cannot read {file}: {cause}.") from error
    token = next(filter(None, map(str.strip, text.splitlines())), "")
    if not (token.isascii() and token.isprintable()):  # httpx would quote it in its error.
        raise ModeletError("The token has a character that no HTTP header can carry.")
    return token
