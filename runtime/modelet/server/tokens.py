"""The bearer tokens that callers must show, and which requests need none."""

from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path

from modelet.errors import SecretInvalid, Unauthenticated
from modelet.forwarding.probes import is_probe
from modelet.logs import WarnOnce
from modelet.protocols.http import HttpCall
from modelet.server import cors

# These count as probes so that they wake nothing, but only the admin port gives them to anyone.
_ADMIN_PATHS = ("/metrics", "/status")


class Tokens:
    def __init__(self, path: Path, *, source: str) -> None:
        """`path` is a file, or a folder of them, and `source` what messages call it."""
        self._path = path
        self._source = source
        self._complaint = WarnOnce()
        self._digests = self._read()

    def refresh(self) -> None:
        """Without its tokens it admits nobody, as deleting them is how all are revoked."""
        try:
            self._digests = self._read()
            self._complaint.clear()
        except SecretInvalid as error:
            # Once more, as a file may have vanished only because the kubelet was swapping them.
            try:
                self._digests = self._read()
            except SecretInvalid:
                self._digests = frozenset()
                self._complaint.warn(f"Every request is refused. {error}")

    def refusal(self, authorization: bytes) -> Unauthenticated | None:
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            return Unauthenticated("This service needs the header `Authorization: Bearer TOKEN`.")
        # Looking up a digest takes no longer for a guess that is nearly right.
        if sha256(token.strip()).digest() not in self._digests:
            return Unauthenticated("The bearer token is not one of this service's. Ask its owner.")
        return None

    def _read(self) -> frozenset[bytes]:
        try:
            files = self._path.glob("[!.]*") if self._path.is_dir() else [self._path]
            lines = [line for each in files for line in each.read_text("utf-8-sig").splitlines()]
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise SecretInvalid(f"Cannot read {self._source}: {cause}.") from None
        if not (tokens := {line.strip() for line in lines} - {""}):
            raise SecretInvalid(
                f"There is no token in {self._source}, or it does not exist. Put one on each line."
            )
        return frozenset(sha256(each.encode()).digest() for each in tokens)


class TokenAuth:
    """Stands before the HTTP port's routes. All need a token, but for those that it names."""

    def __init__(
        self, tokens: Tokens, respond: Callable[[HttpCall], Awaitable[bytes]], *, allows_cors: bool
    ) -> None:
        self._tokens = tokens
        self._respond = respond
        self._allows_cors = allows_cors

    def public(self, call: HttpCall) -> Awaitable[bytes]:
        call.refusal = call.refusal or self.refusal(call)
        return self._respond(call)

    def refusal(self, call: HttpCall) -> Unauthenticated | None:
        if not (refusal := self._tokens.refusal(call.headers.get(b"authorization", b""))):
            return None
        headers = call.headers
        if b"transfer-encoding" in headers or headers.get(b"content-length", b"").strip(b"0"):
            return refusal  # No probe has a body, and one would take room from those with a token.
        if is_probe(call.method, call.path) and call.path not in _ADMIN_PATHS:
            call.headers.pop(b"accept", None)  # Or `/` would be the API page.
            return None
        # A browser sends no token when it asks whether it may send one.
        is_preflight = self._allows_cors and call.method == "OPTIONS" and cors.is_under_v1(call)
        return None if is_preflight else refusal
