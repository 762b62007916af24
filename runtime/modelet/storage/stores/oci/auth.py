"""Answers a registry's challenge: with the login itself, or with a token that is got for it."""

import base64
import re
from collections.abc import Generator
from functools import cached_property

import httpx

from modelet.errors import AccessDenied
from modelet.spec.uri import OciUri
from modelet.storage.stores.oci.logins import REFRESH_TOKEN, Login, find_login

_Flow = Generator[httpx.Request, httpx.Response, None]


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
