"""The half of `caller.py` that runs in the pod: a function's name, then its arguments.

http.client never retries, so a failure cannot hide. It reconnects only when told to close. The gRPC
channel is a stock one with no retry policy: it repeats only a call that no server saw.
"""

import base64
import importlib
import json
import os
import socket
import ssl
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

CONNECTIONS = ("new", "kept alive", "new", "kept alive")
LONGEST_LOAD_SECONDS = 1800
# Each connection sends one request in this time, and they take turns, so a gap of half of it meets
# a new connection. Unpaced, they would take all the CPU of a small node, which has pods to start.
ROUND_SECONDS = 0.05
TIMEOUT_SECONDS = 10
# For a service that may have to start a pod first.
PATIENT_SECONDS = 180
AUTHORITY = os.environ.get("AUTHORITY")
LOGIN = {"authorization": f"Bearer {os.environ['TOKEN']}"} if os.environ.get("TOKEN") else {}


class Http:
    def __init__(self, url, timeout):
        self._path = url.path
        self._connection = HTTPConnection(url.netloc, timeout=timeout)
        if AUTHORITY:
            trust = ssl.create_default_context(cadata=AUTHORITY)
            self._connection = HTTPSConnection(url.netloc, timeout=timeout, context=trust)

    def exchange(self, body):
        try:
            if body == "null":
                self._connection.request("GET", self._path, headers=LOGIN)
            else:
                headers = {"content-type": "application/json", **LOGIN}
                self._connection.request("POST", self._path, body.encode(), headers)
            response = self._connection.getresponse()
            return response.status, response.getheader("modelet-revision"), response.read().decode()
        except (OSError, HTTPException) as error:
            self.close()
            return None, None, repr(error)

    def close(self):
        self._connection.close()


class Grpc:
    """The URL's path names the method. Each message is a JSON string that holds it in base64."""

    def __init__(self, url, timeout):
        self._url = url
        self._timeout = timeout
        self._channel = None

    def exchange(self, body):
        import grpc  # It takes longer to import than a request over HTTP takes in all.

        # Channels to one address would otherwise share a connection.
        options = [("grpc.use_local_subchannel_pool", 1)]
        if AUTHORITY and not self._channel:
            trust = grpc.ssl_channel_credentials(AUTHORITY.encode())
            self._channel = grpc.secure_channel(self._url.netloc, trust, options)
        self._channel = self._channel or grpc.insecure_channel(self._url.netloc, options)
        method = self._channel.unary_unary(self._url.path)
        try:
            reply, call = method.with_call(
                base64.b64decode(json.loads(body)),
                timeout=self._timeout,
                metadata=list(LOGIN.items()),
            )
        except grpc.RpcError as error:
            answered = error.code() is not grpc.StatusCode.UNAVAILABLE
            return error.code().name if answered else None, None, error.details()
        revision = dict(call.initial_metadata()).get("modelet-revision")
        return 200, revision, json.dumps(base64.b64encode(reply).decode())

    def close(self):
        self._channel.close()
        self._channel = None


def connect(url, timeout=TIMEOUT_SECONDS):
    return {"http": Http, "grpc": Grpc}[url.scheme](url, timeout)


def once(url, body):
    return connect(url).exchange(body)


def patiently(url, body):
    return connect(url, PATIENT_SECONDS).exchange(body)


def series(url, body, count):
    """One request after another. A connection is replaced only when the server asks for that."""
    connection = connect(url)
    return list(Counter(connection.exchange(body) for _ in range(int(count))).items())


def resolved(url):
    """A Service keeps its address, and looking it up costs more than the connection to it does."""
    if AUTHORITY:
        return url  # The certificate has the name.
    host = socket.getaddrinfo(url.hostname, None)[0][4][0]
    return url._replace(netloc=f"{f'[{host}]' if ':' in host else host}:{url.port or 80}")


def load(url, body, *files):
    """It is steered through files, as a stream would not outlive the API server.

    Given a signal, it sends nothing until that file exists.
    """
    *signal, folder = map(Path, files)
    url = resolved(url)
    if url.scheme == "grpc":
        importlib.import_module("grpc")  # Not after the signal, whose moment would have passed.
    (folder / "armed").touch()
    while signal and not signal[0].exists():
        time.sleep(0.01)
    timeout = PATIENT_SECONDS if signal else TIMEOUT_SECONDS
    started, stop = threading.Barrier(len(CONNECTIONS) + 1, timeout=timeout + 50), threading.Event()

    def repeat(index, kind):
        turn = index / len(CONNECTIONS) * ROUND_SECONDS
        connection, seen = connect(url, timeout), Counter()
        seen[kind, connection.exchange(body)] += 1
        started.wait()
        while not stop.wait((turn - time.monotonic()) % ROUND_SECONDS):
            if kind == "new":
                connection.close()
            seen[kind, connection.exchange(body)] += 1
        return seen

    with ThreadPoolExecutor(len(CONNECTIONS)) as threads:
        tallies = threads.map(repeat, range(len(CONNECTIONS)), CONNECTIONS)
        started.wait()
        (folder / "started").touch()
        deadline = time.monotonic() + LONGEST_LOAD_SECONDS
        while not (was_told := (folder / "stop").exists()) and time.monotonic() < deadline:
            time.sleep(0.2)
        stop.set()
    assert was_told, "the load reached its time limit"
    return [(kind, reply, count) for (kind, reply), count in sum(tallies, Counter()).items()]


if __name__ == "__main__":
    action, address, *arguments = sys.argv[1:]
    actions = {"once": once, "patiently": patiently, "series": series, "load": load}
    print(json.dumps(actions[action](urlsplit(address), *arguments)))
