"""Google's workload identity federation, whose `external_account` files obstore does not read."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from modelet.errors import AccessDenied
from modelet.storage.remote import STALL_SECONDS, Transient
from modelet.storage.stores.ca_bundle import tls_context
from modelet.storage.stores.http_client import status_of, unreachable

if TYPE_CHECKING:
    from obstore.store import GCSCredential

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_UNSUPPORTED = ("external_account_authorized_user", "impersonated_service_account")
_INSTEAD = (
    "Use a service account's key, an external account whose token is in a file or at a URL, or "
    "GOOGLE_BEARER_TOKEN."
)
_REMAKE = "Make it again, with `gcloud iam workload-identity-pools create-cred-config`."


def external_account(path: str | None) -> dict[str, Any] | None:
    """None if the application's default credentials are of another kind, or there are none."""
    default = os.path.expanduser("~/.config/gcloud/application_default_credentials.json")  # noqa: PTH111
    try:
        account: dict[str, Any] = json.loads(Path(path or default).read_bytes())
        kind = account["type"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if kind in _UNSUPPORTED:
        raise AccessDenied(f"Modelet cannot use Google credentials of type {kind}. {_INSTEAD}")
    return account if kind == "external_account" else None


def federated_token(account: dict[str, Any]) -> "GCSCredential":
    """No message quotes an answer, which may hold a token."""
    try:
        with httpx.Client(verify=tls_context(), timeout=STALL_SECONDS) as client:
            return _exchange(client, account)
    except (ValueError, LookupError, TypeError, AttributeError, httpx.InvalidURL):
        raise AccessDenied(
            "Google's external_account file lacks a field, or does not fit its token or its token "
            f"service. {_REMAKE}"
        ) from None


def _exchange(client: httpx.Client, account: dict[str, Any]) -> "GCSCredential":
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "audience": account["audience"],
        "scope": _SCOPE,
        "subject_token_type": account["subject_token_type"],
        "subject_token": _subject_token(client, account["credential_source"]),
    }
    if project := account.get("workforce_pool_user_project"):
        form["options"] = json.dumps({"userProject": project})
    granted = _ask(client, "Google's token service", "POST", account["token_url"], data=form).json()
    token, lifetime = granted["access_token"], timedelta(seconds=int(granted["expires_in"]))
    if not (url := account.get("service_account_impersonation_url")):
        return {"token": token, "expires_at": datetime.now(UTC) + lifetime}
    seconds = account.get("service_account_impersonation", {}).get("token_lifetime_seconds", 3600)
    body, login = (
        {"scope": [_SCOPE], "lifetime": f"{seconds}s"},
        {"Authorization": f"Bearer {token}"},
    )
    granted = _ask(client, "Google's IAM service", "POST", url, json=body, headers=login).json()
    expiry = datetime.fromisoformat(granted["expireTime"])
    return {"token": granted["accessToken"], "expires_at": expiry}


def _subject_token(client: httpx.Client, source: dict[str, Any]) -> str:
    if "environment_id" in source or not source.keys() & {"file", "url"}:
        raise AccessDenied(
            "Modelet cannot use a Google external account whose credential_source is AWS, a "
            f"program or a certificate. {_INSTEAD}"
        )
    if "file" in source:
        try:
            text = Path(source["file"]).read_text()  # Anew each time, as the kubelet renews it.
        except OSError as error:
            raise AccessDenied(
                f"Cannot read the token for Google in {source['file']}: {error.strerror}. Mount it "
                "there, with spec.pod.volumes and volumeMounts."
            ) from None
    else:
        headers = source.get("headers")
        text = _ask(client, "The credential source", "GET", source["url"], headers=headers).text
    form = source.get("format", {})
    is_json = form.get("type") == "json"
    return str(json.loads(text)[form["subject_token_field_name"]] if is_json else text).strip()


def _ask(client: httpx.Client, who: str, method: str, url: str, **request: Any) -> httpx.Response:
    try:
        response = client.request(method, url, **request)
    except httpx.LocalProtocolError:
        raise ValueError from None
    except httpx.RequestError as error:
        raise unreachable(error, "a token for Google") from None
    answer = f"{who} answered {status_of(response)} when asked for a token."
    if response.status_code in (408, 429) or response.is_server_error:
        raise Transient(f"{answer} It is down or busy: check it.")
    if not response.is_success:
        raise AccessDenied(
            f"{answer} Check the pool's provider and the token's audience, and that the identity "
            "may act as the service account, if the file names one."
        )
    return response
