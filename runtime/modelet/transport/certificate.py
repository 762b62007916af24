"""The server's certificate. New connections get the newest one that could be loaded."""

import logging
import re
import ssl
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import grpc

from modelet.errors import SecretInvalid
from modelet.logs import WarnOnce

logger = logging.getLogger(__name__)

GrpcCredentials = grpc.ServerCredentials

_LEAF = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


class KeyPair:
    """A certificate and its key. As a client, it accepts only a server that has the same one."""

    def __init__(self, chain_file: Path, key_file: Path) -> None:
        self.content = chain, key = chain_file.read_bytes(), key_file.read_bytes()
        self.http_server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.http_server.load_cert_chain(chain_file, key_file, password="")  # Never a prompt.
        self.grpc_server = grpc.ssl_server_certificate_configuration([(key, chain)])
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


def fixed_grpc_credentials(
    key: bytes, chain: bytes, *, client_ca: bytes | None, verify_clients: bool
) -> GrpcCredentials:
    return grpc.ssl_server_credentials([(key, chain)], client_ca, verify_clients)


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
        def use_newest(connection: ssl.SSLObject, *_: object) -> None:
            connection.context = self.pair.http_server

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = use_newest
        return context

    def grpc_credentials(self) -> GrpcCredentials:
        given = self.pair

        def newer() -> Any:
            """None if the last one stands."""
            nonlocal given
            before, given = given, self.pair
            return None if given is before else given.grpc_server

        return grpc.dynamic_ssl_server_credentials(given.grpc_server, newer)

    def _content(self) -> tuple[bytes, ...]:
        return tuple(each.read_bytes() for each in self._files)

    def _load(self) -> KeyPair:
        try:
            # If the files change meanwhile, gRPC could get one's key with the other's certificate.
            while (pair := KeyPair(*self._files)).content != self._content():
                pass
        except ssl.SSLError as error:
            raise SecretInvalid(
                f"Cannot use {self._source}: it needs a certificate and that one's key, as PEM "
                f"with no password ({error.reason or 'not PEM'})."
            ) from None
        except OSError as error:
            raise SecretInvalid(
                f"Cannot read {Path(error.filename).name} of {self._source}: {error.strerror}. "
                "Create it, or correct its name."
            ) from None
        return pair
