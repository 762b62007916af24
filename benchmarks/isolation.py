"""Keeps a run to itself: one at a time, with no network but loopback, and no telemetry."""

import fcntl
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable

from benchmarks.errors import SetupError
from benchmarks.paths import CACHE, SCRATCH

_INSIDE = "MODELET_BENCH_ISOLATED"
# Servers are killed, so what they leave in /dev/shm has to go when the namespace does.
_UNSHARE = [
    *("unshare", "--net", "--mount", "--map-root-user"),
    *("sh", "-c", 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', "sh"),
]
_DEBIAN_PACKAGES = {
    "wrk": "wrk",
    "h2load": "nghttp2-client",
    "taskset": "util-linux",
    "unshare": "util-linux",
}
_NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}
_OPEN_FILES = 8192
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1


def enter(set_up: Callable[[], None]) -> None:
    """Calls `set_up` with the network, and starts this program again without. That one returns."""
    turn_telemetry_off()
    if _INSIDE not in os.environ:
        check_machine()
        _take_lock()
        set_up()
        sys.stdout.flush()
        os.execvpe(_UNSHARE[0], [*_UNSHARE, *sys.orig_argv], {**os.environ, _INSIDE: "1"})
    _settle_inside()
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # As exceptions, which stop the servers.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))


def turn_telemetry_off() -> None:
    """For this process and its children. onnxruntime reads its variable when it is imported."""
    os.environ.update(_NO_TELEMETRY)


def check_machine() -> None:
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        raise SetupError("The benchmark needs Linux and two cores.")
    if missing := [tool for tool in _DEBIAN_PACKAGES if not shutil.which(tool)]:
        packages = " ".join(sorted({_DEBIAN_PACKAGES[tool] for tool in missing}))
        raise SetupError(
            f"Not found: {', '.join(missing)}. On Debian or Ubuntu: sudo apt-get install {packages}"
        )
    if subprocess.run([*_UNSHARE, "true"], check=False).returncode:
        raise SetupError("No namespace could be made. Allow user namespaces, or run this as root.")


def _take_lock() -> None:
    """Held until this process ends, through its restart too."""
    CACHE.mkdir(parents=True, exist_ok=True)
    lock = os.open(CACHE / "lock", os.O_CREAT | os.O_WRONLY, 0o644)
    os.set_inheritable(lock, True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Waiting for another run to end", flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)


def _settle_inside() -> None:
    # KServe listens on every address, and has no setting for that.
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            if name != "lo" and _is_up(control, name):
                raise SetupError(f"{name} is up, so this is not a namespace of the run's own.")
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < _OPEN_FILES:
        raise SetupError(f"The benchmark opens {_OPEN_FILES} files. Raise `ulimit -Hn`.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, _OPEN_FILES), hard))


def _is_up(control: socket.socket, interface: str) -> bool:
    reply = fcntl.ioctl(control, _SIOCGIFFLAGS, struct.pack("16s24x", interface.encode()))
    return bool(struct.unpack_from("16xH", reply)[0] & _IFF_UP)
