"""A pod's admin port, on a loopback address of its own. The operator connects to no other."""

import json
import secrets
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from modelet.spec.pod_api import ADMIN_PORT


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.answer()
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class AdminPort(ThreadingHTTPServer):
    """`answer` returns a status, headers and a body. If it raises, the connection is dropped."""

    def __init__(self, answer, address=None):
        self.address_family = socket.AF_INET6 if address and ":" in address else socket.AF_INET
        self.address = address or "127." + ".".join(
            str(1 + secrets.randbelow(254)) for _ in range(3)
        )
        self.answer = answer
        self.asked = []
        super().__init__((self.address, ADMIN_PORT), _Handler)

    def handle_error(self, *_):
        pass


@contextmanager
def admin_port(answer, address=None):
    with AdminPort(answer, address) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


def as_json(document):
    return 200, {}, json.dumps(document).encode()


def hang_up():
    raise ConnectionAbortedError


def a_document(revision="r", **models):
    """Each of `models` is a list of `loaded` and `failed` versions."""
    listed = [{"name": name, "versions": versions} for name, versions in models.items()]
    return {"format": 1, "revision": revision, "models": listed}


def loaded(version, **fields):
    return {"version": version, "state": "AVAILABLE", "digest": f"sha256:{version}", **fields}


def failed(version, message="It is cut short."):
    return {"version": version, "state": "END", "reason": "ModelLoadFailed", "message": message}
