"""A profile in `~/.aws`, which obstore does not read."""

import configparser
import json
import os
import shlex
import subprocess
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from modelet.errors import AccessDenied, quoted

if TYPE_CHECKING:
    from obstore.store import S3Credential

_PROCESS_SECONDS = 120
_NAMING = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
_KEYS = {
    "access_key_id": "aws_access_key_id",
    "secret_access_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
}
# These overrule a profile's keys, and take requests that only AWS's own tools make.
_FOR_THE_CLI = (
    "role_arn",
    "web_identity_token_file",
    "sso_session",
    "sso_start_url",
    "sso_account_id",
    "login_session",
)


class Profile:
    """The one that AWS_PROFILE names, or else `default`, which need not exist."""

    def __init__(self) -> None:
        self._variable = next((e for e in _NAMING if os.environ.get(e, "").strip()), None)
        self._name = name = os.environ[self._variable].strip() if self._variable else "default"
        config = _read("AWS_CONFIG_FILE", "config")
        secrets = _read("AWS_SHARED_CREDENTIALS_FILE", "credentials")
        stated = config.get(f"profile {name}", config.get(name) if name == "default" else None)
        self._exists = stated is not None or name in secrets
        self._settings = (stated or {}) | secrets.get(name, {})
        self._services = config.get(f"services {self._settings.get('services')}", {})
        # Even with keys in variables, a typo would send them to Amazon and not to its endpoint.
        if config or secrets:
            self._require_named()

    def location(self) -> dict[str, str]:
        """As obstore's options."""
        lines = (line.partition("=") for line in self._services.get("s3", "").splitlines())
        own = {key.strip(): value.strip() for key, _, value in lines}
        settings = self._settings | own
        ignore = "ignore_configured_endpoint_urls"
        if (os.environ.get(f"AWS_{ignore.upper()}") or settings.get(ignore, "")).lower() == "true":
            settings.pop("endpoint_url", None)
        found = {"region": settings.get("region"), "endpoint": settings.get("endpoint_url")}
        return {option: value for option, value in found.items() if value}

    @property
    def logs_in(self) -> bool:
        self._require_named()
        return any(map(self._settings.get, (*_FOR_THE_CLI, *_KEYS.values(), "credential_process")))

    def credential(self) -> "S3Credential":
        settings = self._settings
        if any(map(settings.get, _FOR_THE_CLI)):
            export = ["aws", "configure", "export-credentials", "--format=process"]
            return self._ask([*export, f"--profile={self._name}"])
        if not settings.get("aws_access_key_id") and (line := settings.get("credential_process")):
            return self._ask(line)
        key, secret, token = (settings.get(name, "") for name in _KEYS.values())
        if not (key and secret and all(e.isascii() and e.isprintable() for e in (key, token))):
            raise AccessDenied(
                f"The keys of the AWS profile {quoted(self._name)} are incomplete or malformed. "
                "Run `aws configure` again."
            )
        return _credential(key, secret, token, None)

    def _require_named(self) -> None:
        if self._variable and not self._exists:
            raise AccessDenied(
                f"{self._variable} names {quoted(self._name)}, which is in neither ~/.aws/config "
                "nor ~/.aws/credentials. Correct it, or run `aws configure --profile` with that "
                "name."
            )

    def _ask(self, command: list[str] | str) -> "S3Credential":
        """What it prints is never shown, as that may hold the keys."""
        try:
            words = shlex.split(command) if isinstance(command, str) else command
            ran = subprocess.run(words, capture_output=True, timeout=_PROCESS_SECONDS, check=True)
            found = json.loads(ran.stdout)
            keys = found["AccessKeyId"], found["SecretAccessKey"], found.get("SessionToken")
            return _credential(*keys, found.get("Expiration"))
        except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError) as error:
            if isinstance(command, str):
                remedy = "Run its credential_process to see why."
            elif isinstance(error, FileNotFoundError):
                remedy = "A role or single sign-on needs version 2 of the AWS CLI on the PATH."
            else:
                remedy = (
                    f"Log in, as with `aws sso login`, or run `{shlex.join(command)}` to see why."
                )
            raise AccessDenied(
                f"The AWS profile {quoted(self._name)} gave no credentials. {remedy}"
            ) from None


def _credential(key: str, secret: str, token: str | None, expiry: str | None) -> "S3Credential":
    return {
        "access_key_id": key,
        "secret_access_key": secret,
        "token": token or None,
        "expires_at": datetime.fromisoformat(expiry).astimezone() if expiry else None,
    }


def _read(variable: str, name: str) -> dict[str, dict[str, str]]:
    path = Path(os.path.expanduser(os.environ.get(variable) or f"~/.aws/{name}"))  # noqa: PTH111
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        # One that is there may hold the login that was meant, in place of the machine's role.
        if os.path.isfile(path):  # noqa: PTH113 (Path raises if the home is another user's.)
            raise AccessDenied(
                f"Cannot read {path}: {error.strerror}. Let this user read it, or set {variable} "
                "to another file."
            ) from None
    except (configparser.Error, UnicodeError):
        raise AccessDenied(
            f"{path} cannot be read as AWS's configuration. Correct it, or run `aws configure`."
        ) from None
    # The CLI quotes a name that has a space.
    return {
        " ".join(word.strip("'\"") for word in section.split()): dict(parser[section])
        for section in parser.sections()
    }
