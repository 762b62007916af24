"""What keeps the node apart from the machine: namespaces, and a cgroup for its pods."""

import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import eventually

CGROUPS = Path("/sys/fs/cgroup")
# Ctrl-C must reach only the tests, which then take the node down in order.
_DETACHED = "setsid"


@dataclass(frozen=True)
class Namespaces:
    owner: int

    @property
    def network(self) -> tuple[str, ...]:
        """A command prefix for clients, which need only the node's addresses."""
        return ("nsenter", f"--net=/proc/{self.owner}/ns/net")

    @property
    def all(self) -> tuple[str, ...]:
        """A command prefix for the node's own programs, which end with it."""
        links = f"/proc/{self.owner}/ns"
        return (_DETACHED, *self.network, f"--mount={links}/mnt", f"--pid={links}/pid_for_children")


@contextmanager
def namespaces(address: str):
    init = Path(__file__).with_name("init.sh")
    fresh = ("--net", "--mount", "--pid", "--fork", "--mount-proc")
    command = (_DETACHED, "unshare", *fresh, "bash", init, address)
    # Leaving this block closes the standard input of init.sh, and waits for the node to end.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n", "the node's namespaces were not set up"
        yield Namespaces(process.pid)


@contextmanager
def cgroup():
    """A new top-level cgroup, by name. Enter it before `namespaces`, so that it is left empty."""
    name = f"modelet-e2e-{secrets.token_hex(4)}"
    if (CGROUPS / "cgroup.controllers").exists():
        groups = [CGROUPS / name]
        for controller in (CGROUPS / "cgroup.controllers").read_text().split():
            (CGROUPS / "cgroup.subtree_control").write_text(f"+{controller}")
    else:
        groups = {hierarchy.resolve() / name for hierarchy in CGROUPS.iterdir()}
    for group in groups:
        group.mkdir()
        # Under cgroup v1, a new cpuset starts with no CPUs and no memory.
        if group.parent.name == "cpuset":
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())
        # All pods together would otherwise get no more CPU than any one program of the node.
        for setting, weight in {"cpu.shares": "2048", "cpu.weight": "200"}.items():
            if (group / setting).exists():
                (group / setting).write_text(weight)
    try:
        yield name
    finally:
        eventually(lambda: all(_remove(group) for group in groups))


def _remove(group: Path) -> bool:
    if group.exists():
        for child in filter(Path.is_dir, group.iterdir()):
            _remove(child)
        group.rmdir()
    return True
