"""When the forked worker process is used. Only a process that has just started can show that."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks one")

SCRIPT = """
import json, os, resource, signal, threading
from pathlib import Path
from modelet.workers.environment import SERVER_ONLY, Environment
from modelet.workers.forked import FirstWorker

def outcome(meanwhile=lambda first: None, environment=Environment()):
    os.environ["LOGIN"] = "secret"
    SERVER_ONLY.clear()
    first = FirstWorker()
    first.fork()
    meanwhile(first)
    if not (taken := first.take(environment)):
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return "gone"
        return "left behind"
    (child, control, ends), _ = taken
    assert first.take(environment) is None
    files = resource.RLIMIT_NOFILE
    assert resource.prlimit(child.pid, files) == resource.getrlimit(files)
    control.sendall(COMMAND.pack(Command.PING, 0))
    assert control.recv(1)
    ends.close()
    child.wait(60)
    return "used"

def kill(first):
    os.kill(pid := first._waiting.child.pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)

def limit_files(first):
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

from modelet.workers.channel import COMMAND, Command

outcomes = {
    "plain": outcome(limit_files),
    "a missing backend": outcome(lambda first: first.import_ahead("absent:Backend")),
    "user's code": outcome(environment=Environment(runs_code=True)),
    "packages": outcome(environment=Environment(packages=Path("packages"))),
    "a variable for the server alone": outcome(lambda first: SERVER_ONLY.add("LOGIN")),
    "a variable that the server took": outcome(lambda first: os.environ.pop("LOGIN")),
    "killed": outcome(kill),
}
thread = threading.Thread(target=(done := threading.Event()).wait)
thread.start()
outcomes["a second thread"] = outcome()
done.set()
print(json.dumps(outcomes))
"""


def test_it_is_used_only_in_place_of_a_spawned_one_that_would_be_the_same_and_is_otherwise_gone():
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, timeout=120)

    outcomes = json.loads(printed)

    used = {name for name, outcome in outcomes.items() if outcome == "used"}
    assert used == {"plain", "a missing backend"}
    assert {outcomes[name] for name in outcomes.keys() - used} == {"gone"}
