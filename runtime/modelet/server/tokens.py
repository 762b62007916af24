"""The bearer tokens that callers must show, and which requests need none."""

from hashlib import sha256
from pathlib import Path

from modelet.errors import SecretInvalid, Unauthenticated
from modelet.logs import WarnOnce
from modelet.protocols.common import PREFLIGHT
from modelet.protocols.routes import Call
from modelet.protocols.table import RouteTable
from modelet.transport.http.call import HttpCall


class Tokens:
    def __init__(self, path: Path, *, source: str) -> None:
        """`path` is a file, or a folder of them, and `source` what messages call it."""
        self._path = path
        self._source = source
        self._warning = WarnOnce()
        self._digests = self._read()

    def refresh(self) -> None:
        """Without its tokens it admits nobody, as deleting them is how all are revoked."""
        try:
            self._digests = self._read()
            self._warning.clear()
        except SecretInvalid as error:
            # Once more, as a file may have vanished only because the kubelet was swapping them.
            try:
                self._digests = self._read()
            except SecretInvalid:
                self._digests = frozenset()
                self._warning.warn(f"Every request is refused. {error}")

    def check(self, authorization: bytes) -> Unauthenticated | None:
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
    """Every route needs a token, but for the probes, which include the pages' files."""

    def __init__(self, tokens: Tokens, table: RouteTable, *, allows_cors: bool) -> None:
        self._tokens = tokens
        self._table = table
        self._allows_cors = allows_cors

    def check(self, call: Call) -> Unauthenticated | None:
        """It needs only the call's head."""
        headers = call.headers
        if not (error := self._tokens.check(headers.get(b"authorization", b""))):
            return None
        if isinstance(call, HttpCall) and (
            b"transfer-encoding" in headers or headers.get(b"content-length", b"").strip(b"0")
        ):
            return error  # No probe has a body, and one would take room from those with a token.
        route = self._table.find(call.method, call.path).route
        if route.kind == "probe":
            return None
        # A browser sends no token when it asks whether it may send one.
        return None if self._allows_cors and route is PREFLIGHT else error
