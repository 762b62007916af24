"""One client's connections. It never tries again, which would hide a failure."""

import gzip
import http.client
import socket
from urllib.parse import urlsplit

import grpc

from tests.soak.judge import Fault, require

# Longer than the server's own time limit.
TIMEOUT = 60
VERSION = "modelet-model-version"

# Channels would otherwise share one connection.
_OWN_CONNECTION = ("grpc.use_local_subchannel_pool", 1)
_NEVER_AGAIN = ("grpc.enable_retries", 0)
_NO_PROXY = ("grpc.enable_http_proxy", 0)
_GRPC_CODES = {413: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 504: "DEADLINE_EXCEEDED"}


class WrongStatus(Fault):
    def __init__(self, message, status):
        super().__init__(message)
        self.status = status


class Caller:
    """For one thread."""

    def __init__(self, url, grpc_address, alias=None):
        """With an `alias`, the server takes it for another client behind the same proxy."""
        self._headers = {"x-forwarded-for": alias} if alias else {}
        self.metadata = list(self._headers.items())
        self._http = http.client.HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT)
        self._grpc_address = grpc_address
        self.channel = self.new_channel()

    def close(self):
        self._http.close()
        self.channel.close()

    def new_channel(self):
        options = [_OWN_CONNECTION, _NEVER_AGAIN, _NO_PROXY]
        return grpc.insecure_channel(self._grpc_address, options)

    def new_socket(self):
        return socket.create_connection((self._http.host, self._http.port), TIMEOUT)

    def http(self, path, body=None, headers=None, *, compress=False, expect=200):
        """A GET if there is no body. Gives the reply's body and headers."""
        headers = self._headers | (headers or {})
        if compress:
            body = gzip.compress(body, compresslevel=1)
            headers |= {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}
        try:
            self._http.request("GET" if body is None else "POST", path, body, headers)
            reply = self._http.getresponse()
            content = reply.read()
        except Exception:
            self._http.close()  # Or one fault would spoil all later requests.
            raise
        if reply.headers["Content-Encoding"] == "gzip":
            content = gzip.decompress(content)
        if reply.status != expect:
            said = f"{path} gave {reply.status} for {expect}: {content[:300].decode('latin-1')}"
            raise WrongStatus(said, reply.status)
        return content, reply.headers

    def grpc(self, method, request, *, compress=False):
        """Gives the reply's bytes, and the version that it names."""
        compression = grpc.Compression.Gzip if compress else None
        send = self.channel.unary_unary(method).with_call
        content, call = send(
            request, timeout=TIMEOUT, metadata=self.metadata, compression=compression
        )
        return content, dict(call.trailing_metadata()).get(VERSION)


def refusal(status, send, *arguments, **options):
    """What the server said, which must come with that status or with gRPC's code for it."""
    try:
        send(*arguments, **options)
    except WrongStatus as error:
        require(error.status == status, f"Got {error.status} for {status}: {error}")
        return str(error)
    except grpc.RpcError as error:
        code, said = error.code().name, error.details()
        require(code == _GRPC_CODES[status], f"Got {code} for {_GRPC_CODES[status]}: {said}")
        require(said != "Deadline Exceeded", "The server never answered.")
        return said
    raise Fault("It was answered.")
