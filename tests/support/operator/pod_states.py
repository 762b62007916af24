"""Pod statuses as a kubelet writes them, with the reports that the runtime really sends."""

from modelet.spec.pod_api import Failure, Fetched, Relayed

DIGEST = "sha256:" + "ab" * 32
# So that a pod counts as having stayed ready, with no wait.
LONG_AGO = "2020-01-01T00:00:00Z"


def ready(digest=DIGEST, **fetched):
    """`fetched` has the pin and the contract, if the pod reports them."""
    server = _container("server", running={}, started=True)
    return _status("Running", _fetched(digest, **fetched), server, True)


def relayed(name, contract):
    """Without a contract, the container has failed."""
    ended = _exit(1, "Error", "")
    if contract:
        ended = _exit(0, "Completed", Relayed(contract=contract).encode().decode())
    return {"ephemeralContainerStatuses": [_container(name, terminated=ended)]}


def fetching():
    waiting = _container("server", waiting={"reason": "PodInitializing"})
    return _status("Pending", _container("fetch", running={}), waiting)


def loading():
    return _status("Running", _fetched(), _container("server", running={}))


def fetch_failed(reason, message):
    report = Failure(reason=reason, message=message).encode().decode()
    fetch = _container("fetch", terminated=_exit(1, "Error", report))
    return _status("Pending", fetch, _container("server", waiting={"reason": "PodInitializing"}))


def load_failed(reason, message):
    return crash_looping(1, "Error", Failure(reason=reason, message=message).encode().decode())


def crash_looping(code, reason, output=""):
    server = _container("server", waiting={"reason": "CrashLoopBackOff"})
    server |= {"lastState": {"terminated": _exit(code, reason, output)}, "restartCount": 1}
    return _status("Running", _fetched(), server)


def cannot_start(reason, message):
    fetch = _container("fetch", waiting={"reason": reason, "message": message})
    return _status("Pending", fetch, _container("server", waiting={"reason": "PodInitializing"}))


def _fetched(digest=DIGEST, **fetched):
    report = Fetched(digests=[digest], **fetched).encode().decode()
    return _container("fetch", terminated=_exit(0, "Completed", report))


def _exit(code, reason, message):
    return {"exitCode": code, "reason": reason, "message": message}


def _container(name, *, started=False, **state):
    identity = {"name": name, "image": "runtime", "imageID": ""}
    return {**identity, "state": state, "started": started, "ready": started, "restartCount": 0}


def _status(phase, fetch, server, is_ready=False):
    return {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": LONG_AGO}],
        "initContainerStatuses": [fetch],
        "containerStatuses": [server],
    }
