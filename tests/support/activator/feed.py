"""Lists and watches of EndpointSlices from memory, as a real API server refuses loopback ones."""

import copy
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.lax_authority import lax_authority


class Feed(ThreadingHTTPServer):
    def __init__(self, account):
        """It puts a service account's files in the folder `account`, with an old cluster's CA."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.account, self.port = account, self.server_address[1]
        self.slices, self.events, self.queries = {}, [], []
        self.changed = threading.Condition()
        self.oldest = self.era = 0
        self.failure = None
        self.is_silent = False
        authority, tls = lax_authority(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        account.mkdir()
        authority.cert_pem.write_to_path(account / "ca.crt")
        self.rotate_token("first")

    def put(self, *documents):
        self._emit("MODIFIED", documents)

    def delete(self, *documents):
        self._emit("DELETED", documents)

    def bookmark(self):
        self._emit("BOOKMARK", [{"metadata": {}}])

    def rotate_token(self, token):
        self.token = token
        (self.account / "token").write_text(token)

    def hang_up(self, *, failure=None):
        """End the watches. From now on, answer with the status `failure`, if there is one."""
        with self.changed:
            self.era, self.failure = self.era + 1, failure
            self.changed.notify_all()

    def compact(self):
        self.oldest = len(self.events)

    def _emit(self, kind, documents):
        with self.changed:
            for document in copy.deepcopy(documents):
                metadata = document["metadata"]
                metadata["resourceVersion"] = str(len(self.events) + 1)
                self.events.append({"type": kind, "object": document})
                if kind == "MODIFIED":
                    self.slices[metadata["namespace"], metadata["name"]] = document
                elif kind == "DELETED":
                    del self.slices[metadata["namespace"], metadata["name"]]
            self.changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        feed, query = self.server, dict(parse_qsl(urlsplit(self.path).query))
        with feed.changed:
            era, failure, is_silent = feed.era, feed.failure, feed.is_silent
            feed.queries.append(query)
        if self.headers["Authorization"] != f"Bearer {feed.token}":
            failure = 401
        self.send_response(failure or 200)
        self.end_headers()
        if failure:
            self._write({"kind": "Status", "code": failure})
        elif "watch" in query:
            with suppress(OSError):
                self._watch(int(query["resourceVersion"]), era, is_silent)
        else:
            with feed.changed:
                metadata = {"resourceVersion": str(len(feed.events))}
                self._write({"metadata": metadata, "items": list(feed.slices.values())})

    def _watch(self, seen, era, is_silent):
        feed = self.server
        if seen < feed.oldest:
            return self._write({"type": "ERROR", "object": {"kind": "Status", "code": 410}})
        while True:
            with feed.changed:
                while feed.era == era and (is_silent or seen == len(feed.events)):
                    feed.changed.wait()
                if feed.era != era:
                    return None
                news, seen = feed.events[seen:], len(feed.events)
            self._write(*news)

    def _write(self, *documents):
        lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in documents)
        self.wfile.write("".join(lines).encode())

    def log_message(self, *_):
        pass


@contextmanager
def feeding(account):
    with Feed(account) as feed:
        threading.Thread(target=feed.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield feed
        finally:
            feed.hang_up(failure=503)
            feed.shutdown()
