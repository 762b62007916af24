"""Requests sent from a pod, where every cluster's Services and DNS names can be reached."""

import copy
import json
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.waiting import eventually

_PROGRAM = Path(__file__).with_name("caller_in_pod.py").read_text()
# For polling with `send`, which starts kubectl and a program in the pod each time.
EXEC_INTERVAL = 1


@dataclass(frozen=True)
class Reply:
    # 200 for gRPC's OK too. None when nothing answered; `text` is then the error.
    status: int | str | None
    revision: str | None
    text: str

    def json(self):
        assert self.status == 200, self
        return json.loads(self.text)


@dataclass(frozen=True)
class Outcome:
    """How many requests on one kind of connection got one same reply."""

    connection: str
    reply: Reply
    count: int


class Caller:
    def __init__(self, cluster: Cluster, namespace: str, pod: str):
        self._cluster = cluster
        self._exec = ("exec", "-n", namespace, pod, "--")

    def using(self, *, token: str = "", authority: str = "") -> "Caller":
        """The same, with a bearer token, and with TLS that trusts this PEM."""
        other = copy.copy(self)
        other._exec = (*self._exec, "env", f"TOKEN={token}", f"AUTHORITY={authority}")
        return other

    def _run(self, *command) -> str:
        return self._cluster.kubectl(*self._exec, *command).stdout

    def send(self, url: str, body=None, *, wakes=False) -> Reply:
        """One request, with no retry: a GET, a POST of `body`, or for grpc:// a call with it."""
        action = "patiently" if wakes else "once"
        printed = self._run("python", "-c", _PROGRAM, action, url, json.dumps(body))
        return Reply(*json.loads(printed))

    def first_reply(self, url: str, body=None) -> Reply:
        """For a Service that has just turned ready, which nodes take a moment to route to."""

        def answered():
            reply = self.send(url, body)
            assert reply.status is not None, reply.text
            return reply

        return eventually(answered, interval=EXEC_INTERVAL)

    def series(self, url: str, body, count: int) -> dict[Reply, int]:
        """So many requests from one kept-alive caller, and how often each reply came."""
        printed = self._run("python", "-c", _PROGRAM, "series", url, json.dumps(body), str(count))
        return {Reply(*reply): times for reply, times in json.loads(printed)}

    def give(self, signal: str):
        self._run("touch", f"/data/{signal}")

    @contextmanager
    def load(self, url: str, body, *, on: str | None = None):
        """Send one request over and over during the block. The list is filled when it ends.

        With a signal to wait `on`, it sends nothing before that is given, and is patient.
        """
        if not on:
            self.first_reply(url, body)
        folder, signal = f"/data/{secrets.token_hex(4)}", [f"/data/{on}"] if on else []
        detached = f'mkdir {folder}; python -c "$@" {folder} >{folder}/result 2>&1 </dev/null &'
        self._run("sh", "-c", detached, "sh", _PROGRAM, "load", url, json.dumps(body), *signal)
        self._await(f"{folder}/{'armed' if on else 'started'}", "-e")
        outcomes: list[Outcome] = []
        try:
            yield outcomes
        finally:
            eventually(lambda: self._run("touch", f"{folder}/stop") == "")
        printed = self._await(f"{folder}/result", "-s")
        assert printed.startswith("["), printed
        for connection, reply, count in json.loads(printed):
            outcomes.append(Outcome(connection, Reply(*reply), count))

    def _await(self, file: str, test: str) -> str:
        wait = f"until [ {test} {file} ]; do sleep 0.1; done; cat {file}"
        return self._run("timeout", "90", "sh", "-c", wait)


def assert_all_answered(outcomes, models):
    """Each reply is right for its revision, and each revision answered both kinds of connection."""
    failed = [outcome for outcome in outcomes if outcome.reply.status != 200]
    assert failed == [], failed
    assert {(outcome.connection, outcome.reply.revision) for outcome in outcomes} == {
        (connection, revision) for connection in ("new", "kept alive") for revision in models
    }
    for outcome in outcomes:
        models[outcome.reply.revision].assert_gave(outcome.reply)
    print(f"{sum(outcome.count for outcome in outcomes)} requests were answered correctly.")
