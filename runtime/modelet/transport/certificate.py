"""The server's certificate. New connections get the newest one that could be loaded."""

import logging
import os
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from modelet.errors import SecretInvalid
from modelet.logs import WarnOnce
from modelet.memory_files import memory_file

logger = logging.getLogger(__name__)

_LEAF = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


class KeyPair:
    """A certificate and its key. As a client, it accepts only a server that has the same one."""

    def __init__(self, chain_file: Path, key_file: Path) -> None:
        self.content = chain, _ = chain_file.read_bytes(), key_file.read_bytes()
        self.http_server = _server_context(chain_file, key_file)
        self.grpc_server = _server_context(chain_file, key_file, "h2")
        self._leaf = next(iter(_LEAF.findall(chain)), b"")

    @cached_property
    def http_client(self) -> ssl.SSLContext:
        return self._client()

    @cached_property
    def grpc_client(self) -> ssl.SSLContext:
        context = self._client()
        context.set_alpn_protocols(["h2"])
        return context

    def _client(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # Pods are reached by address.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=self._leaf.decode())
        return context


def _server_context(chain_file: Path, key_file: Path, *protocols: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain_file, key_file, password="")  # Never a prompt.
    if protocols:
        context.set_alpn_protocols(protocols)
    return context


def fixed_grpc_context(
    key: str, chain: str, client_ca: str | None, *, source: str
) -> ssl.SSLContext:
    """From PEM. With `client_ca`, a client needs a certificate that it has signed."""
    try:
        with _as_file(chain) as chain_file, _as_file(key) as key_file:
            context = _server_context(chain_file, key_file, "h2")
        if client_ca:
            context.load_verify_locations(cadata=client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        raise _not_a_pair(source, error) from None
    return context


@contextmanager
def _as_file(pem: str) -> Iterator[Path]:
    """Python loads a key only from a file."""
    descriptor = memory_file()
    try:
        os.pwrite(descriptor, pem.encode(), 0)
        yield Path(f"/dev/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _not_a_pair(source: str, error: ssl.SSLError) -> SecretInvalid:
    return SecretInvalid(
        f"Cannot use {source}: it needs a certificate and that one's key, as PEM "
        f"with no password ({error.reason or 'not PEM'})."
    )


class Certificate:
    def __init__(self, chain_file: Path, key_file: Path, *, source: str) -> None:
        """`source` is what messages call the two."""
        self._files = (chain_file, key_file)
        self._source = source
        self._warning = WarnOnce()
        self.pair = self._load()

    def refresh(self) -> None:
        with suppress(OSError):
            if self._content() == self.pair.content:
                return
        try:
            self.pair = self._load()
        except SecretInvalid as error:
            self._warning.warn(f"The last certificate stays in use. {error}")
        else:
            self._warning.clear()
            logger.info("New connections get the new certificate.")

    def http_context(self) -> ssl.SSLContext:
        return _following(lambda: self.pair.http_server)

    def grpc_context(self) -> ssl.SSLContext:
        return _following(lambda: self.pair.grpc_server)

    def _content(self) -> tuple[bytes, ...]:
        return tuple(each.read_bytes() for each in self._files)

    def _load(self) -> KeyPair:
        try:
            # If the files change meanwhile, HTTP and gRPC could get different certificates.
            while (pair := KeyPair(*self._files)).content != self._content():
                pass
        except ssl.SSLError as error:
            raise _not_a_pair(self._source, error) from None
        except OSError as error:
            raise SecretInvalid(
                f"Cannot read {Path(error.filename).name} of {self._source}: {error.strerror}. "
                "Create it, or correct its name."
            ) from None
        return pair


def _following(newest: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    def use_newest(connection: ssl.SSLObject, *_: object) -> None:
        connection.context = newest()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = use_newest
    return context
